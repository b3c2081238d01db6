//! From a job on the wire to a checked one. All defaults and ranges are here, so that a job file
//! and any other client get the same.

mod fusion;
mod gate;
mod judge;
mod method;
mod model;
mod program;
mod prompt;
pub mod registered;

use std::{collections::BTreeMap, ops::RangeInclusive};

use lathe_domain::{
    dataset::split::Shares,
    id::DatasetId,
    invalid::{Invalid, in_range},
    job::{BuiltIn, Data, Design, Job, Output, Overlap, Search, Start, Strategy, Values},
    prompt::{output::MAX_VALUES, template::Template},
    scoring::{
        goal::{Bound, Goal, Goals, Measure},
        judge::Judge,
        judgment::{Judgment, Operator},
        metrics::Metric,
    },
    text::fold,
};

use crate::{v1, word::Word};

const MAX_GOALS: usize = 10;
const MAX_TAGS: usize = 20;

impl TryFrom<v1::Job> for Job {
    type Error = Invalid;

    fn try_from(job: v1::Job) -> Result<Self, Invalid> {
        let (fusion, stand_in) = (fusion::setup(&job)?, fusion::stand_in(&job));
        let name = text("name", Some(job.name), 160)?.filter(|it| !it.contains(char::is_control));
        let name = name.ok_or_else(|| Invalid::new("name", "give the job a name, on one line"))?;
        let prompt = job.prompt.unwrap_or_default();
        let language = prompt.language.as_deref().map(str::parse).transpose();
        let (model, optimizer) = model::target_and_optimizer(
            job.model.clone().or(stand_in),
            job.agent,
            job.optimizer.clone(),
        )?;
        let grader =
            model::inherit(job.optimizer.unwrap_or_default(), job.model.unwrap_or_default());
        let judges = judge::judges(job.judges, &grader)?;
        let has_judges = !judges.is_empty();
        let output = job.output.or(has_judges.then(Default::default));
        let start = match within("prompt", prompt::start(prompt))? {
            // An agent may keep its prompt to itself.
            Start::Dataset if model.program.is_some() => {
                let (system, composition, frozen) = Default::default();
                Start::Text { system, template: Template(String::new()), composition, frozen }
            }
            start => start,
        };
        if job.goals.len() > MAX_GOALS {
            return Err(Invalid::new("goal", format!("keep at most {MAX_GOALS} goals")));
        }
        let goals = job.goals.into_iter().enumerate();
        let goals = goals.map(|(index, it)| within(&format!("goal[{index}]"), goal(it, &judges)));
        let goals = Goals { listed: goals.collect::<Result<_, _>>()?, has_judges };
        Ok(Self {
            name,
            fusion,
            description: text("description", job.description, 1_000)?,
            data: within("dataset", data(job.dataset.unwrap_or_default()))?,
            language: language.map_err(|error| Invalid::new("prompt.language", error))?,
            start,
            output: within("output", output.map(|it| self::output(it, has_judges)).transpose())?,
            model,
            optimizer,
            search: within("search", search(job.search.unwrap_or_default()))?,
            goals,
            methods: method::methods(job.methods)?,
            gate: within("gate", job.gate.map(gate::gate).transpose())?,
            judges,
            experiment: within("experiment", design(job.experiment.unwrap_or_default()))?,
            budget: job.budget.unwrap_or_default().try_into()?,
            tags: tags(job.tags)?,
        })
    }
}

fn data(spec: v1::DatasetSpec) -> Result<Data, Invalid> {
    let dataset = |field: &str, id: &str| {
        id.parse::<DatasetId>()
            .map_err(|_| Invalid::new(field, "give the id of an uploaded dataset"))
    };
    let is_given = spec.selection.is_some() || spec.test.is_some();
    let shares = match spec.split {
        None => Some(Shares::default()),
        Some(v1::Split { none: true, .. }) if is_given => {
            let message = "\"none\" leaves no use for a selection or test file; remove it or them";
            return Err(Invalid::new("split", message));
        }
        Some(v1::Split { none: true, .. }) => None,
        Some(split) => Some(shares(split, &spec)?),
    };
    Ok(Data {
        main: (!spec.id.is_empty()).then(|| dataset("id", &spec.id)).transpose()?,
        selection: spec.selection.map(|id| dataset("selection", &id)).transpose()?,
        test: spec.test.map(|id| dataset("test", &id)).transpose()?,
        expected: spec.expected,
        inputs: spec.inputs,
        analysis_only: spec.analysis_only,
        images: spec.images,
        classes: spec.classes.iter().map(|class| fold(class)).collect(),
        group: spec.group,
        shares,
        overlap: v1::Overlap::read("overlap", spec.overlap)?.unwrap_or(Overlap::Refuse),
        seed: spec.seed,
    })
}

fn shares(split: v1::Split, spec: &v1::DatasetSpec) -> Result<Shares, Invalid> {
    let train = in_range("split.train", split.train, 0.0..=1.0)?;
    let selection = in_range("split.selection", split.selection, 0.0..=1.0)?;
    let test = in_range("split.test", split.test, 0.0..=1.0)?;
    let sum = train + selection + test;
    let message = if (sum - 1.0).abs() > 0.011 {
        format!("the shares add up to {sum:.2}; make that 1")
    } else if train == 0.0 || (selection == 0.0 && spec.selection.is_none()) {
        "train and selection each need a share above 0".into()
    } else {
        return Ok(Shares { train, selection, test });
    };
    Err(Invalid::new("split", message))
}

fn design(spec: v1::ExperimentSpec) -> Result<Design, Invalid> {
    let repetitions = number("repetitions", spec.repetitions, 1..=100)?.unwrap_or(1);
    Ok(Design { repetitions, abort_on_error: spec.abort_on_error, seed_group: spec.seed_group })
}

fn tags(tags: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, Invalid> {
    let is_short = |text: &String| text.chars().count() <= 200;
    if tags.len() <= MAX_TAGS && tags.keys().chain(tags.values()).all(is_short) {
        return Ok(tags);
    }
    Err(Invalid::new("tags", format!("keep to {MAX_TAGS} tags of up to 200 characters")))
}

fn output(spec: v1::OutputSpec, has_judges: bool) -> Result<Output, Invalid> {
    let judge = v1::Judgment::read("judge", spec.judge)?;
    let rule = rule(judge, &spec)?.or((has_judges && judge.is_none()).then_some(Judgment::Judges));
    let values = match (spec.values_from_dataset, spec.values.len()) {
        (false, 0) => None,
        (true, 0) => Some(Values::Dataset),
        (false, ..=MAX_VALUES) => Some(Values::List(spec.values)),
        _ => {
            let message = format!("give \"dataset\", or a list of at most {MAX_VALUES} answers");
            return Err(Invalid::new("values", message));
        }
    };
    if judge == Some(BuiltIn::EnumMatch) && values.is_none() {
        return Err(Invalid::new("judge", "this judge needs the allowed answers in output.values"));
    }
    let kind = v1::FieldType::read("type", spec.r#type)?;
    Ok(Output { field: spec.field, kind, values, judge, rule })
}

/// The judges that have settings of their own, none of which may be given in vain.
fn rule(judge: Option<BuiltIn>, spec: &v1::OutputSpec) -> Result<Option<Judgment>, Invalid> {
    let operator = v1::ThresholdOperator::read("operator", spec.operator)?;
    let settings = [
        ("threshold", spec.threshold.is_some(), BuiltIn::Threshold),
        ("operator", operator.is_some(), BuiltIn::Threshold),
        ("tolerance", spec.tolerance.is_some(), BuiltIn::Numeric),
        ("pattern", spec.pattern.is_some(), BuiltIn::Regex),
    ];
    if let Some((field, _, owner)) =
        settings.iter().find(|(_, is_set, owner)| *is_set && judge != Some(*owner))
    {
        return Err(Invalid::new(
            *field,
            format!("this has no effect without judge = \"{owner}\""),
        ));
    }
    let needs = |what| Invalid::new("judge", format!("this judge needs {what}"));
    Ok(Some(match judge {
        Some(BuiltIn::Threshold) => Judgment::Threshold {
            operator: operator.unwrap_or(Operator::Gte),
            threshold: spec
                .threshold
                .filter(|it| it.is_finite())
                .ok_or_else(|| needs("a number in output.threshold"))?,
        },
        Some(BuiltIn::Numeric) => Judgment::Numeric {
            tolerance: number("tolerance", spec.tolerance, 0.0..=1e15)?.unwrap_or(0.0),
        },
        Some(BuiltIn::Regex) => {
            let pattern = text("pattern", spec.pattern.clone(), 10_000)?
                .ok_or_else(|| needs("output.pattern"))?;
            Judgment::Regex {
                pattern: pattern.try_into().map_err(|it| Invalid::new("pattern", it))?,
            }
        }
        _ => return Ok(None),
    }))
}

fn search(spec: v1::Search) -> Result<Search, Invalid> {
    Ok(Search {
        strategy: v1::Strategy::read("strategy", spec.strategy)?.unwrap_or(Strategy::Auto),
        analysis: fusion::analysis(&spec)?,
        racing: spec.racing,
        max_rounds: number("max_rounds", spec.max_rounds, 1..=50)?.unwrap_or(10),
        patience: number("patience", spec.patience, 0..=20)?.unwrap_or(3),
        hint: text("hint", spec.hint, 4_000)?,
        max_prompt_chars: number("max_prompt_chars", spec.max_prompt_chars, 1..=2_000_000)?,
        max_examples: number("max_examples", spec.max_examples, 1..=1_000)?,
        first_version_rows: number("first_version_rows", spec.first_version_rows, 1..=2_000)?
            .unwrap_or(20),
        max_evaluations: number("max_evaluations", spec.max_evaluations, 1..=1_000_000_000)?,
    })
}

fn goal(goal: v1::Goal, judges: &[Judge]) -> Result<Goal, Invalid> {
    let usual = if judges.is_empty() { Metric::Accuracy } else { Metric::Score };
    let metric = v1::Metric::read("metric", goal.metric)?.unwrap_or(usual);
    let figure = judge::figure(&goal, metric, judges)?;
    if matches!(metric, Metric::Accuracy | Metric::Score) && goal.class.is_some() {
        let message =
            format!("{metric} is over all rows; for one class use precision, recall or f1");
        return Err(Invalid::new("class", message));
    }
    let (bound, target) = match goal.bound {
        Some(v1::goal::Bound::AtLeast(target)) => (Bound::AtLeast, target),
        Some(v1::goal::Bound::Above(target)) => (Bound::Above, target),
        Some(v1::goal::Bound::AtMost(target)) => (Bound::AtMost, target),
        None => return Err(Invalid::new("at_least", "a goal needs at_least, above or at_most")),
    };
    let measure = Measure { metric, class: figure.or(goal.class.as_deref().map(fold)) };
    Ok(Goal { measure, bound, target: in_range(bound.as_str(), target, 0.0..=1.0)? })
}

fn within<T>(table: &str, result: Result<T, Invalid>) -> Result<T, Invalid> {
    result.map_err(|invalid| invalid.within(table))
}

/// Blank means none.
fn text(field: &str, text: Option<String>, limit: usize) -> Result<Option<String>, Invalid> {
    match text.as_deref().map_or(0, |text| text.chars().count()) {
        chars if chars > limit => {
            Err(Invalid::new(field, format!("this has {chars} characters; keep it to {limit}")))
        }
        _ => Ok(text.filter(|text| !text.trim().is_empty())),
    }
}

fn number<T: PartialOrd + std::fmt::Display>(
    field: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<Option<T>, Invalid> {
    value.map(|value| in_range(field, value, range)).transpose()
}

#[cfg(test)]
mod tests {
    use lathe_domain::digest::to_json;

    use super::*;

    /// Stored runs are found by a digest of the one, and stored keys are sealed for the other.
    #[test]
    fn a_new_setting_can_change_no_identity_and_no_destination() {
        let spec = v1::Model { name: Some("m".into()), ..Default::default() };
        let mut model = model::model(spec).unwrap();
        let destination = r#"["https://api.openai.com/v1/chat/completions",null,null]"#;
        assert_eq!(model.destination(), destination);
        assert_eq!(to_json(&model)["settings"].get("warrant"), None);
        model.settings = Default::default();
        assert_eq!(to_json(&model).get("settings"), None);
    }
}
