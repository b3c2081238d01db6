//! From a job on the wire to a checked one. Ranges and defaults come from the schema, and what depends
//! on several keys is here, so that a job file and any other client get the same.

pub mod applying;
mod fusion;
mod gate;
mod judge;
mod method;
mod model;
mod output;
mod outputs;
mod program;
mod prompt;
pub mod registered;

use std::collections::BTreeMap;

use lathe_domain::{
    dataset::{Expected, split::Shares},
    id::DatasetId,
    invalid::Invalid,
    prompt::template::Template,
    scoring::{
        goal::{Bound, EACH, Goal, Goals, Measure},
        judge::Judge,
        metrics::Metric,
    },
    text::fold,
};
use lathe_workflows::job::{Data, Job, RetrievalSettings, Search, Start};
pub use model::inherit;
use prost::Name;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    schema::{checked, typed},
    v1,
    word::Word,
};

impl TryFrom<v1::Job> for Job {
    type Error = Invalid;

    fn try_from(job: v1::Job) -> Result<Self, Invalid> {
        let job = checked(&job)?;
        let data = within("dataset", data(job.dataset.clone().unwrap_or_default()))?;
        let job = if data.outputs.is_some() { outputs::as_the_judges(job)? } else { job };
        let (fusion, stand_in) = (fusion::setup(&job)?, fusion::stand_in(&job));
        let name =
            Some(job.name).filter(|name| !name.is_empty() && !name.contains(char::is_control));
        let name = name.ok_or_else(|| Invalid::new("name", "give the job a name, on one line"))?;
        let prompt = job.prompt.unwrap_or_default();
        let language = prompt.language.as_deref().map(str::parse).transpose();
        let prompt_files = prompt.files.clone();
        let agent_model =
            job.model.clone().filter(|_| job.agent.is_some()).map(model::model).transpose();
        let agent_model = within("model", agent_model)?;
        let (model, optimizer) = model::target_and_optimizer(
            job.model.clone().or(stand_in.filter(|_| job.agent.is_none())),
            job.agent,
            job.optimizer.clone(),
        )?;
        let rewrite = v1::Rewrite::read("prompt.rewrite", prompt.rewrite)?;
        let retrieval =
            job.retrieval.map(|it| retrieval(it, job.model.clone().unwrap_or_default()));
        let retrieval = within("retrieval", retrieval.transpose())?
            .filter(|it| *it != RetrievalSettings::default());
        let task = job.model.clone().unwrap_or_default();
        let alternatives = model::alternatives(job.alternatives, &task, &model)?;
        let grader =
            model::inherit(job.optimizer.unwrap_or_default(), job.model.unwrap_or_default());
        let judges = judge::judges(job.judges, &grader)?;
        let has_judges = !judges.is_empty();
        let model = judges
            .first()
            .filter(|_| data.outputs.is_some())
            .map_or(model, |judge| judge.model.clone());
        let output = job.output.or(has_judges.then(Default::default));
        let start = match within("prompt", prompt::start(prompt, &data))? {
            // An agent may keep its prompt to itself.
            Start::Dataset if model.program.is_some() => {
                let (system, composition, frozen, dialogue) = Default::default();
                Start::Text {
                    system,
                    template: Template(String::new()),
                    composition,
                    frozen,
                    dialogue,
                }
            }
            start => start,
        };
        let goals = job.goals.into_iter().enumerate();
        let goals = goals.map(|(index, it)| within(&format!("goal[{index}]"), goal(it, &judges)));
        let goals = Goals {
            listed: goals.collect::<Result<_, _>>()?,
            has_judges,
            has_partial_credit: false,
        };
        Ok(Self {
            name,
            fusion,
            description: job.description,
            data,
            language: language.map_err(|error| Invalid::new("prompt.language", error))?,
            start,
            output: within("output", output.map(|it| output::output(it, has_judges)).transpose())?,
            model,
            alternatives,
            optimizer,
            search: within("search", search(job.search.unwrap_or_default()))?,
            goals,
            methods: method::methods(job.methods)?,
            gate: within("gate", job.gate.map(gate::gate).transpose())?,
            judges,
            experiment: within("experiment", plain(&job.experiment.unwrap_or_default()))?,
            budget: job.budget.unwrap_or_default().try_into()?,
            tags: tags(job.tags)?,
            rewrite,
            agent_model,
            prompt_files,
            retrieval,
        })
    }
}

fn data(spec: v1::DatasetSpec) -> Result<Data, Invalid> {
    let spec = checked(&spec)?;
    let dataset = |field: &str, id: &str| {
        id.parse::<DatasetId>()
            .map_err(|_| Invalid::new(field, "give the id of an uploaded dataset"))
    };
    if spec.route.is_some() && spec.folds.is_some() {
        return Err(Invalid::new(
            "route",
            "folds test every row, and feedback is no fair test; remove this or folds",
        ));
    }
    let is_given = spec.selection.is_some() || spec.test.is_some();
    let shares = match spec.split {
        _ if spec.folds.is_some() && (is_given || spec.split.is_some()) => {
            let message = "the folds divide all rows themselves; remove this, or split and any \
                           selection or test file";
            return Err(Invalid::new("folds", message));
        }
        None => spec.folds.is_none().then(Shares::default),
        Some(v1::Split { none: true, .. }) if is_given => {
            let message = "\"none\" leaves no use for a selection or test file; remove it or them";
            return Err(Invalid::new("split", message));
        }
        Some(v1::Split { none: true, .. }) => None,
        Some(split) => Some(shares(split, &spec)?),
    };
    if spec.expected.is_some() && !spec.expected_columns.is_empty() {
        return Err(Invalid::new("expected", "give one column or a list, not both"));
    }
    let expected = Expected {
        paths: spec.expected.iter().chain(&spec.expected_columns).cloned().collect(),
        label_names: spec.label_names.clone(),
        list_separator: spec.list_separator.clone().filter(|separator| !separator.is_empty()),
    };
    let others = json!({
        "expected": Some(expected).filter(|expected| *expected != Expected::default()),
        "main": (!spec.id.is_empty()).then(|| dataset("id", &spec.id)).transpose()?,
        "selection": spec.selection.as_ref().map(|id| dataset("selection", id)).transpose()?,
        "test": spec.test.as_ref().map(|id| dataset("test", id)).transpose()?,
        "classes": Vec::from_iter(spec.classes.iter().map(|class| fold(class))),
        "shares": shares,
        "outputs": outputs::outputs(&spec)?,
    });
    typed(&spec, others)
}

fn shares(split: v1::Split, spec: &v1::DatasetSpec) -> Result<Shares, Invalid> {
    let v1::Split { train, selection, test, .. } = within("split", checked(&split))?;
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

fn tags(tags: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, Invalid> {
    let is_short = |text: &String| text.chars().count() <= 200;
    if tags.keys().chain(tags.values()).all(is_short) {
        return Ok(tags);
    }
    Err(Invalid::new("tags", "keep each to 200 characters"))
}

fn retrieval(spec: v1::RetrievalSpec, task: v1::Model) -> Result<RetrievalSettings, Invalid> {
    let embedder = spec.embedder.clone().map(|own| model::embedder(own, task)).transpose();
    Ok(RetrievalSettings { k: checked(&spec)?.k, embedder: within("embedder", embedder)? })
}

fn search(spec: v1::Search) -> Result<Search, Invalid> {
    let is_analysed = matches!(spec.strategy(), v1::Strategy::Reflect | v1::Strategy::Fusion);
    if spec.analysis != 0 && !is_analysed {
        return Err(Invalid::new(
            "analysis",
            "this goes with strategy = \"reflect\" or \"fusion\"",
        ));
    }
    plain(&spec)
}

fn goal(goal: v1::Goal, judges: &[Judge]) -> Result<Goal, Invalid> {
    let goal = checked(&goal)?;
    let usual =
        if judges.is_empty() || goal.field.is_some() { Metric::Accuracy } else { Metric::Score };
    let metric = v1::Metric::read("metric", goal.metric)?.unwrap_or(usual);
    let figure = judge::figure(&goal, metric, judges)?;
    if matches!(metric, Metric::Accuracy | Metric::Score) && goal.class.is_some() {
        let message =
            format!("{metric} is over all rows; for one class use precision, recall or f1");
        return Err(Invalid::new("class", message));
    }
    if goal.field.is_some() && metric != Metric::Accuracy {
        return Err(Invalid::new("metric", "a field has an \"accuracy\"; use that"));
    }
    let (bound, target) = match goal.bound {
        Some(v1::goal::Bound::AtLeast(target)) => (Bound::AtLeast, target),
        Some(v1::goal::Bound::Above(target)) => (Bound::Above, target),
        Some(v1::goal::Bound::AtMost(target)) => (Bound::AtMost, target),
        None => return Err(Invalid::new("at_least", "a goal needs at_least, above or at_most")),
    };
    let is_for_each = [&goal.class, &goal.field].iter().any(|it| it.as_deref() == Some(EACH));
    let part = goal.field.or(goal.class.as_deref().map(fold)).filter(|_| !is_for_each);
    Ok(Goal { measure: Measure { metric, class: figure.or(part) }, bound, target, is_for_each })
}

fn within<T>(table: &str, result: Result<T, Invalid>) -> Result<T, Invalid> {
    result.map_err(|invalid| invalid.within(table))
}

/// For a table that needs nothing but its ranges and defaults.
fn plain<T: DeserializeOwned>(spec: &(impl Name + Default)) -> Result<T, Invalid> {
    typed(&checked(spec)?, Value::Null)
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
        assert_eq!(to_json(&model)["settings"].get("caller"), None);
        model.settings = Default::default();
        assert_eq!(to_json(&model).get("settings"), None);
    }
}
