//! Which column plays which part, and the guard that keeps answers out of prompts.

use lathe_domain::{
    dataset::{Dataset, Expected, groups::Likeness, path, split::Part},
    invalid::{Invalid, listed, nearest},
    prompt::{
        Prompt,
        template::{can_name, placeholder},
    },
    run::Kind,
    scoring::{
        Scoring,
        judgment::{self, Classes, Judgment},
    },
    text::fold,
    version::Version,
};
use serde::{Deserialize, Serialize};

use super::provisional_judgment;
use crate::job::{Job, Start};

pub const DEFAULT_EXPECTED: &str = "expected_output";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fields {
    pub expected: Option<Expected>,
    /// All that a prompt may use.
    pub inputs: Vec<String>,
    /// Shown to the optimizer, never to the task model.
    pub analysis_only: Vec<String>,
    /// Rows that agree in these are duplicates.
    pub identifying: Vec<String>,
}

impl Fields {
    pub fn likeness(&self) -> Likeness {
        Likeness::new(&self.identifying, self.expected.as_ref())
    }

    /// `files` starts with the main one. `start` is the starting prompt, if there is one yet.
    pub fn resolve(
        kind: Kind,
        job: &Job,
        files: &[(Part, Dataset)],
        start: Option<&Version>,
    ) -> Result<Self, Invalid> {
        let columns = files.first().map_or(&[][..], |(_, main)| &main.columns);
        let expected = expected_column(kind, job, columns, start)?;
        let start = start.map(|version| &version.prompt);
        let is_expected = |name: &str| shows_answer(expected.as_ref(), columns, name);
        check_dialogue(job, start, columns)?;
        let listed_columns = |field, names: &[String]| {
            names.iter().try_for_each(|name| has_column(field, columns, name))?;
            Ok(names.iter().filter(|name| !is_expected(name)).cloned().collect::<Vec<_>>())
        };
        let mut analysis_only = listed_columns("dataset.analysis_only", &job.data.analysis_only)?;
        if let Some(outputs) = &job.data.outputs {
            outputs
                .columns
                .iter()
                .try_for_each(|name| has_column("dataset.outputs", columns, name))?;
            outputs.grade.iter().try_for_each(|name| has_column("dataset.grade", columns, name))?;
            analysis_only.extend(outputs.all_columns().cloned());
        }
        let mut inputs = listed_columns("dataset.inputs", &job.data.inputs)?;

        let variables = start.map(Prompt::variables).unwrap_or_default();
        // An agent or a judge reads a row's fields itself, whichever of them its prompt names.
        let is_agent = job.reads_whole_rows();
        if job.data.inputs.is_empty() {
            let others = columns.iter().filter(|name| !is_expected(name) && can_name(name));
            inputs = match start.filter(|_| !is_agent) {
                Some(_) if !variables.is_empty() => variables.iter().map(|&it| it.into()).collect(),
                _ => others.cloned().collect(),
            };
        }
        let spoken = start.iter().flat_map(|prompt| prompt.dialogue.fields());
        inputs.extend(Vec::from_iter(
            spoken.filter(|path| !inputs.iter().any(|it| it == path)).map(Into::into),
        ));
        inputs.retain(|name| !analysis_only.contains(name));

        let identifying = match start.filter(|_| !is_agent) {
            Some(_) => variables.iter().map(|&name| name.into()).collect(),
            None if inputs.iter().all(|name| is_bookkeeping(name)) => inputs.clone(),
            None => inputs.iter().filter(|name| !is_bookkeeping(name)).cloned().collect(),
        };
        let fields = Self { expected, inputs, analysis_only, identifying };
        if let Some(prompt) = start {
            fields.check_prompt(job, prompt, columns)?;
        }
        if fields.inputs.is_empty() {
            let message = "no column is left for the prompt to read; name one here";
            return Err(Invalid::new("dataset.inputs", message));
        }

        for (index, judge) in job.judges.iter().enumerate() {
            let field = format!("judge[{index}].only");
            judge.only.keys().try_for_each(|name| has_column(&field, columns, name))?;
        }
        if let Some(name) = &job.data.group {
            has_column("dataset.group", columns, name)?;
        }
        if let Some(name) = &job.experiment.seed_group {
            has_column("experiment.seed_group", columns, name)?;
        }
        for (part, file) in files.iter().skip(1) {
            let field = format!("dataset.{part}");
            let mut used = fields
                .inputs
                .iter()
                .chain(fields.expected.iter().flat_map(|it| &it.paths))
                .chain(&job.data.group);
            used.try_for_each(|name| has_column(&field, &file.columns, name))?;
        }
        Ok(fields)
    }

    fn check_prompt(&self, job: &Job, prompt: &Prompt, columns: &[String]) -> Result<(), Invalid> {
        for name in prompt.variables() {
            let is = |names: &[String]| names.iter().any(|it| it == name);
            let open = placeholder(name);
            let message = if shows_answer(self.expected.as_ref(), columns, name) {
                format!("{open} is the expected answer, which the model must not see; remove it")
            } else if path::column(columns, name).is_none() && job.data.is_unlabelled {
                format!(
                    "the version reads a column \"{name}\", and the file has only {}; rename one",
                    listed(columns)
                )
            } else if path::column(columns, name).is_none() {
                let usable =
                    columns.iter().filter(|it| !shows_answer(self.expected.as_ref(), columns, it));
                let near = nearest(name, usable.map(String::as_str)).map(placeholder);
                format!(
                    "{open} names no column; the columns are {}. {}For literal braces write \\{open}",
                    listed(columns),
                    near.map(|near| format!("Did you mean {near}? ")).unwrap_or_default(),
                )
            } else if is(&self.analysis_only) {
                format!("{open} is listed in dataset.analysis_only; remove it here or there")
            } else if !is(&self.inputs) {
                format!("{open} is not listed in dataset.inputs; add it there")
            } else {
                continue;
            };
            let in_template = prompt.template.variables().contains(&name);
            let field = if in_template { job.start.field() } else { "prompt.system" };
            return Err(Invalid::new(field, message));
        }
        if prompt.variables().is_empty() && !job.reads_whole_rows() {
            let likeliest = self.inputs.iter().min_by_key(|name| {
                (!prompt.template.0.contains(&format!("{{{name}}}")), is_bookkeeping(name))
            });
            let example = placeholder(likeliest.map_or("column", String::as_str));
            let message = format!(
                "the prompt has no placeholder, so the model would never see a row; add {example}"
            );
            return Err(Invalid::new(job.start.field(), message));
        }
        Ok(())
    }
}

/// Whether a column's name says that it only tells rows apart, and so would hide duplicates.
pub fn is_bookkeeping(column: &str) -> bool {
    let name = fold(column).replace([' ', '-'], "_");
    const NAMES: [&str; 15] = [
        "id",
        "uuid",
        "uid",
        "guid",
        "qid",
        "index",
        "idx",
        "row",
        "#",
        "split",
        "canary",
        "timestamp",
        "ts",
        "created",
        "updated",
    ];
    NAMES.contains(&name.as_str())
    // What pandas calls an index that was saved with the rows.
    || name.starts_with("unnamed:") || name.starts_with("__index_level")
    || column.ends_with("Id") || name.ends_with("_idx") || name.ends_with("_index")
        || name.ends_with("_id")
        || name.ends_with("_at")
        || name.ends_with("_#")
}

impl Start {
    /// The key of the job file that gave it.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Text { .. } => "prompt.text",
            Self::Version(_) => "prompt.version",
            Self::Series(_) => "prompt.name",
            Self::Experiment(_) => "prompt.experiment",
            Self::Route(_) => "prompt.route",
            Self::Dataset => "prompt",
        }
    }
}

/// Only judges, a threshold, or an experiment that just records outputs, can do without one.
fn expected_column(
    kind: Kind,
    job: &Job,
    columns: &[String],
    start: Option<&Version>,
) -> Result<Option<Expected>, Invalid> {
    if job.data.is_unlabelled {
        return Ok(None);
    }
    let (mut expected, judgment) =
        (job.data.expected.clone().unwrap_or_default(), provisional_judgment(job, start)?);
    let history = start.and_then(|version| version.prompt.dialogue.history.as_ref());
    let conversation = history.and_then(|history| history.path.strip_suffix(".prompt"));
    if expected.paths.is_empty() {
        expected
            .paths
            .extend(path::column(columns, DEFAULT_EXPECTED).or(conversation).map(Into::into));
    }
    for path in &mut expected.paths {
        has_column("dataset.expected", columns, path)?;
        if conversation == Some(path) {
            *path += if judgment.kind() == Some(judgment::Kind::ToolCall) {
                ".tool_calls"
            } else {
                ".completion"
            };
        }
    }
    let wants_scores = kind.searches()
        || !job.goals.listed.is_empty()
        || job.output.as_ref().is_some_and(|output| output.judge.is_some());
    // This is the evaluation that the expected answers are to come from.
    let is_labelling = kind == Kind::Experiment && job.data.labelled_by.is_some();
    if expected.paths.is_empty() && judgment.uses_expected() && wants_scores && !is_labelling {
        let all = listed(columns);
        let message = format!(
            "there is no column \"{DEFAULT_EXPECTED}\"; set this to the one with the right \
             answers, among {all}"
        );
        return Err(Invalid::new("dataset.expected", message));
    }
    Ok(Some(expected).filter(|expected| !expected.paths.is_empty()))
}

fn shows_answer(expected: Option<&Expected>, columns: &[String], name: &str) -> bool {
    expected.iter().flat_map(|it| &it.paths).any(|answer| path::overlap(columns, answer, name))
}

/// A stored version brings its own history and tools, which the job may not contradict.
fn check_dialogue(job: &Job, start: Option<&Prompt>, columns: &[String]) -> Result<(), Invalid> {
    let dialogue = start.map(|prompt| prompt.dialogue.clone()).unwrap_or_default();
    let history = dialogue.history.map(|history| history.path);
    for (key, given, own) in [
        ("dataset.history", &job.data.history, history),
        ("dataset.tools", &job.data.tools, dialogue.tools_field),
    ] {
        given.iter().chain(&own).try_for_each(|name| has_column(key, columns, name))?;
        if given
            .as_ref()
            .is_some_and(|given| own.is_none_or(|own| !path::overlap(columns, given, &own)))
        {
            return Err(Invalid::new(
                key,
                "the starting version does not read this; remove it, or give the prompt's text",
            ));
        }
    }
    Ok(())
}

fn has_column(field: &str, columns: &[String], name: &str) -> Result<(), Invalid> {
    if path::column(columns, name).is_some() {
        return Ok(());
    }
    let near = nearest(name, columns.iter().map(String::as_str)).unwrap_or_default();
    let all = listed(columns);
    let message = format!("there is no column \"{name}\" among {all}; did you mean \"{near}\"?");
    Err(Invalid::new(field, message))
}

impl Fields {
    pub fn scoring(&self, job: &Job, judgment: Judgment, classes: Classes) -> Scoring {
        let is_given = |name: &String| {
            job.data.outputs.iter().flat_map(|it| it.all_columns()).any(|it| it == name)
        };
        let named = job.experiment.seed_group.as_ref().or(job.data.group.as_ref());
        Scoring {
            judgment,
            expected: self.expected.clone(),
            classes,
            inputs: self.inputs.clone(),
            analysis_only: self
                .analysis_only
                .iter()
                .filter(|name| !is_given(name))
                .cloned()
                .collect(),
            outputs: job.data.outputs.clone(),
            seed_group: named
                .map_or_else(|| self.identifying.clone(), |column| vec![column.clone()]),
            seed: job.data.seed,
            repetitions: job.experiment.repetitions,
            judges: job.judges.iter().filter(|judge| !judge.confirms).count() as u32,
            abort_on_error: job.experiment.abort_on_error,
        }
    }
}
