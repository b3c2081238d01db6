//! A first job file, guessed from a dataset.

mod columns;
mod preview;
mod task;
mod text;

use std::{collections::HashSet, ops::ControlFlow, path::Path};

use lathe_domain::{
    dataset::{Dataset, Expected, Row, chat, field, path},
    invalid::listed,
    scoring::judgment::Judgment,
    text::shown,
};
use lathe_ingest::Options;
use lathe_workflows::design::{
    leaks::LeakFinder,
    survey::{Answers, Labels},
};
use serde_json::Value;

use self::{
    columns::{Columns, is_of_labels},
    task::Sample,
    text::{Tables, line, path_line},
};
pub use self::{preview::Preview, task::Task};
use crate::{
    error::{Error, Notice, Notify, Result},
    job_file::{self, DatasetHints},
    upload::report,
};

pub struct Request<'a> {
    pub data: &'a Path,
    /// Where the job file is to lie.
    pub out: &'a Path,
    /// The user's own prompt, and the functions that it may call.
    pub prompt: Option<&'a Path>,
    pub tools: Option<&'a Path>,
    /// Each `dataset.KEY=VALUE`.
    pub overrides: &'a [String],
}

pub struct Guess {
    /// The job file.
    pub text: String,
    pub rows: u32,
    pub task: Task,
    /// A path, or a list of them.
    pub expected: Value,
    pub inputs: Vec<String>,
    pub preview: Preview,
}

pub fn guess(request: &Request, notify: Notify) -> Result<Guess> {
    let DatasetHints { layout, layout_lines: mut lines, spec } =
        job_file::hints(request.overrides)?;
    let mut paths = Vec::from_iter(spec.expected.into_iter().chain(spec.expected_columns));
    let named = paths.iter().chain(&spec.inputs).chain(&spec.history).cloned().collect();
    let source = Source {
        path: request.data,
        options: Options { layout, columns: named, ..Options::default() },
    };
    let (dataset, columns) = source.columns(notify)?;
    let names = &columns.names(&dataset);

    if paths.is_empty() {
        let others =
            Vec::from_iter(names.iter().filter(|name| !spec.inputs.contains(name)).cloned());
        paths.push(columns.expected(&others).map_err(|question| source.refuse(&question))?);
    }
    let history = spec.history.as_ref().or(columns.conversation(names));
    let tools = spec
        .tools
        .as_ref()
        .or(names.iter().find(|name| ["tools", "functions"].contains(&name.as_str())));
    lines.extend(history.filter(|_| spec.history.is_none()).map(|name| line("history", &**name)));
    lines.extend(tools.filter(|_| spec.tools.is_none()).map(|name| line("tools", &**name)));

    let mut expected = Expected {
        paths: paths.clone(),
        label_names: spec.label_names,
        list_separator: spec.list_separator,
    };
    if let ([column], true) = (&paths[..], expected.label_names.is_empty()) {
        expected.label_names = lathe_ingest::label_names(source.path, &source.options, column)
            .map_err(Error::input)?;
    }
    let has_tools = tools.is_some() || request.tools.is_some();
    if history == Some(&paths[0]) {
        expected.paths[0] += if has_tools { ".tool_calls" } else { ".completion" };
    }
    let mut study = source.study(&expected, history)?;
    if let Some(separator) = study.sample.separator().filter(|_| expected.list_separator.is_none())
    {
        lines += &line("list_separator", separator);
        study = source.study(
            &Expected { list_separator: Some(separator.into()), ..expected.clone() },
            history,
        )?;
    }
    if spec.classes.is_empty()
        && let Some(codes) = study.drop_withheld()
    {
        notify(Notice::Note(
            "Left out the rows labelled -1, which marks those that have no label.".into(),
        ));
        lines += &line("classes", codes);
    }
    let is_named_labels = is_of_labels(&paths[0]) || !expected.label_names.is_empty();
    let task =
        if has_tools { Task::ToolCall } else { study.sample.task(&study.labels, is_named_labels) };
    if task == Task::ToolCall && !has_tools {
        return Err(source.refuse(
            "the answers are tool calls; give the functions as a JSON file, with --tools FILE",
        ));
    }

    let is_free = |name: &&String| {
        ![history, tools].contains(&Some(name))
            && !paths.iter().any(|it| path::overlap(&dataset.columns, it, name))
    };
    let mut inputs = columns.inputs(&Vec::from_iter(names.iter().filter(is_free)), &paths);
    match &spec.inputs[..] {
        // A conversation is all that its model was given.
        [] if history.is_some() => inputs.clear(),
        [] => study.drop_leaks(&mut inputs, notify),
        // A run refuses a column that gives the answer away, unless its job lists it.
        given => (inputs, lines) = (given.into(), lines + &line("inputs", given)),
    }
    if inputs.is_empty() && history.is_none() {
        let needs = "a job needs one for the model to read and one with the right answers";
        return Err(Error::input(format!(
            "{} has the columns {}; {needs}",
            source.path.display(),
            listed(names)
        )));
    }

    let mut prompt = match (request.prompt, &study.system) {
        (Some(file), _) => text::own_prompt(file, request.out, &inputs, history.is_some())?,
        (None, Some(system)) => text::prompt(&system.replace("{{", "\\{{"), &inputs, true),
        (None, None) => {
            let mut instruction = task.instruction(&paths[0], is_named_labels, &study.labels);
            if columns.has_options(&inputs) && study.labels.check("0").is_ok() {
                instruction += " The options are numbered from 0.";
            }
            text::prompt(&instruction, &inputs, history.is_some())
        }
    };
    prompt.extend(request.tools.map(|file| path_line("tools_file", file, request.out)));
    let expected =
        if let [only] = &paths[..] { only.as_str().into() } else { Value::from(paths.clone()) };
    let output = task.output(request.prompt.is_some() || study.system.is_some());
    let text =
        text::job(request, Tables { dataset: lines, expected: expected.clone(), prompt, output })?;

    let first = study.first.ok_or_else(|| {
        source.refuse("no row has an answer there; give --set dataset.expected=COLUMN")
    })?;
    let images = lathe_ingest::image_columns(source.path, &source.options).map_err(Error::input)?;
    let preview = preview::preview(request.out, &text, &dataset, &study.labels, &first, &images)?;
    inputs.splice(..0, history.cloned());
    Ok(Guess { text, rows: dataset.rows, task, expected, inputs, preview })
}

struct Source<'a> {
    path: &'a Path,
    options: Options,
}

/// What the rows show once it is known where their answers are.
struct Study {
    labels: Labels,
    sample: Sample,
    /// The columns that give the answer away, unless the rows hold nothing else to go by.
    leaks: Vec<String>,
    /// The first row that has an answer, with its number and that answer.
    first: Option<(u32, Row, Value)>,
    /// The system message that every conversation starts with, if there is one.
    system: Option<String>,
}

impl Source<'_> {
    fn read(&self, visit: impl FnMut(&Row)) -> Result<(Dataset, lathe_ingest::Remarks)> {
        lathe_ingest::read(self.path, &self.options, visit, |_| ControlFlow::Continue(()))
            .map_err(Error::input)
    }

    fn refuse(&self, why: &str) -> Error {
        Error::input(format!("{}: {why}", self.path.display()))
    }

    fn columns(&self, notify: Notify) -> Result<(Dataset, Columns)> {
        let mut columns = Columns::default();
        let (dataset, remarks) = self.read(|row| columns.push(row))?;
        report(&remarks, self.path, notify);
        match self
            .options
            .columns
            .iter()
            .find(|name| path::column(&dataset.columns, name).is_none())
        {
            Some(missing) => Err(Error::input(format!(
                "--set: there is no column \"{missing}\"; use {}",
                listed(&dataset.columns)
            ))),
            None => Ok((dataset, columns)),
        }
    }

    fn study(&self, expected: &Expected, history: Option<&String>) -> Result<Study> {
        let (mut answers, mut sample, mut leaks) =
            (Answers::default(), Sample::default(), LeakFinder::new(Some(expected)));
        let (mut number, mut first, mut systems) = (0, None, HashSet::new());
        let (dataset, _) = self.read(|row| {
            number += 1;
            let Some(answer) = expected.of(row) else { return };
            answers.push(&answer, &Judgment::default(), &[]);
            sample.push(&answer);
            leaks.push(row);
            first.get_or_insert_with(|| (number, row.clone(), answer));
            if systems.len() < 2 {
                let messages = history
                    .and_then(|name| chat::messages(&*field(row, name)?))
                    .unwrap_or_default();
                systems.insert(
                    messages.first().filter(|it| chat::role(it) == Some("system")).map(chat::text),
                );
            }
        })?;
        if let Some(label) = answers.placeholder() {
            return Err(self.refuse(&format!(
                "every row's answer is \"{label}\", so they are withheld or still to come; use \
                 labelled rows"
            )));
        }
        let is_leak = |column: &String| {
            leaks.is_transcript(column) || leaks.is_leak(column) && leaks.has_sound_input()
        };
        Ok(Study {
            labels: answers.labels(&HashSet::new()),
            sample,
            leaks: dataset.columns.into_iter().filter(is_leak).collect(),

            first,
            system: Some(systems)
                .filter(|all| all.len() == 1)
                .and_then(|all| all.into_iter().next()?),
        })
    }
}

impl Study {
    /// If the labels are -1 and the codes 0, 1, 2 and so on, returns the codes and keeps only those.
    fn drop_withheld(&mut self) -> Option<Vec<String>> {
        let all = self.labels.all.as_mut()?;
        let codes = Vec::from_iter((0..all.len().checked_sub(1)?).map(|code| code.to_string()));
        let is_code = |label: &Value| codes.contains(&shown(label).into());
        let others = Vec::from_iter(all.iter().filter(|label| !is_code(label)).map(shown));
        // -1, 0 and 1 alone are a scale.
        (others == ["-1"] && codes.len() > 2).then_some(())?;
        all.retain(is_code);
        Some(codes)
    }

    fn drop_leaks(&self, inputs: &mut Vec<String>, notify: Notify) {
        let leaking: Vec<_> = inputs.extract_if(.., |input| self.leaks.contains(input)).collect();
        if !leaking.is_empty() {
            notify(Notice::Note(format!(
                "Left out {}, which would give the answer away.",
                listed(&leaking)
            )));
        }
    }
}
