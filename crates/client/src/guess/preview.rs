//! One row as the model will get it, and how it will be scored.

use std::path::Path;

use lathe_domain::{
    dataset::{Dataset, Row, split::Part},
    invalid::Invalid,
    run::Kind,
};
use lathe_proto::v1;
use lathe_workflows::{
    design::{Fields, RowCheck, survey::Labels},
    job::Job,
    start::{answer_format, with_answer, written_version},
};
use serde::Serialize;
use serde_json::Value;

use crate::{error::Result, job_file::JobFile};

#[derive(Serialize)]
pub struct Preview {
    pub messages: Vec<v1::ChatMessage>,
    /// The names of the functions that the model may call.
    pub tools: Vec<String>,
    pub expected: Value,
    /// The judgment, in a sentence.
    pub rule: String,
}

/// It takes the steps that a run would, so a job that a run would refuse is refused here.
pub fn preview(
    out: &Path,
    text: &str,
    dataset: &Dataset,
    labels: &Labels,
    (number, row, expected): &(u32, Row, Value),
    images: &[String],
) -> Result<Preview> {
    let (file, mut job, _) = JobFile::parse(out, text.into(), &[])?;
    job.dataset.get_or_insert_default().id = dataset.id.to_string();
    let steps = || -> std::result::Result<_, Invalid> {
        let job = Job::try_from(job)?;
        let written = written_version(&job).ok_or_else(|| Invalid::new("prompt", "write one"))?;
        let fields = Fields::resolve(
            Kind::Experiment,
            &job,
            &[(Part::Train, dataset.clone())],
            Some(&written),
        )?;
        RowCheck::new(&job, &fields, Some(&written))?.check(*number, row)?;
        let answer = answer_format(&job, labels, Some(&written))?;
        Ok(with_answer(&job, written, answer))
    };
    let version = steps().map_err(|invalid| file.refuse(&invalid))?;

    let mut shown = row.clone();
    shown.extend(images.iter().map(|column| (column.clone(), "(an image)".into())));
    let request = version.prompt.request(&shown);
    let judgment = &version.default_judgment;
    Ok(Preview {
        messages: request.messages.into_iter().map(Into::into).collect(),
        tools: request.tooling.offered.into_iter().map(|tool| tool.name).collect(),
        expected: expected.clone(),
        rule: judgment.describe(version.prompt.language),
    })
}
