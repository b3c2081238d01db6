//! A job whose rows have their outputs already. Its first judge takes the place of the task model, and
//! that judge's rubric the place of the prompt.

use lathe_domain::{invalid::Invalid, prompt::template::literal, scoring::outputs::Outputs};

use crate::v1;

pub fn outputs(spec: &v1::DatasetSpec) -> Result<Option<Outputs>, Invalid> {
    let (key, message) = match (&spec.outputs[..], &spec.grade, spec.passing_grade) {
        ([], None, None) => return Ok(None),
        ([], ..) => ("outputs", "name the column with the outputs that people graded"),
        ([_, _], None, _) | (_, None, Some(_)) => {
            ("grade", "name the column with people's verdicts")
        }
        ([_, _], _, Some(_)) => {
            ("passing_grade", "a pair has a better one, and no pass; remove this")
        }
        ([first, second], ..) if first == second => ("outputs", "name two different columns"),
        (columns, grade, passing_grade) => {
            return Ok(Some(Outputs {
                columns: columns.into(),
                grade: grade.clone(),
                passing_grade,
                asks_twice: false,
            }));
        }
    };
    Err(Invalid::new(key, message))
}

/// The job's own prompt, output and alternatives take no part, so that one file can serve both to
/// measure a judge and to use it.
pub fn as_the_judges(mut job: v1::Job) -> Result<v1::Job, Invalid> {
    job.judges.iter_mut().for_each(|judge| judge.confirms = false);
    let first = job
        .judges
        .first()
        .ok_or_else(|| Invalid::new("judge", "add a [[judge]] to score dataset.outputs"))?;
    let own = job.prompt.take().unwrap_or_default();
    job.prompt = Some(v1::PromptSpec {
        source: Some(v1::prompt_spec::Source::Text(literal(
            first.rubric.as_deref().unwrap_or(&first.name),
        ))),
        files: own
            .files
            .get("rubric")
            .map(|path| ("text".into(), path.clone()))
            .into_iter()
            .collect(),
        language: own.language,
        ..Default::default()
    });
    // Only the optimizer and the judges inherit from this.
    job.model = job.model.or(job.optimizer.clone()).or(first.model.clone());
    job.agent = first.program.clone().filter(|_| job.model.is_none());
    (job.output, job.retrieval, job.alternatives) = Default::default();
    Ok(job)
}
