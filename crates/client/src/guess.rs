//! A first job file, guessed from a dataset's columns.

use std::{
    collections::{BTreeMap, HashMap},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use lathe_domain::{
    dataset::{Dataset, Row},
    invalid::listed,
    model::catalog::{LARGE, SMALL, Suggestion},
    prompt::template::{can_name, placeholder},
    text::{fold, shown},
};
use lathe_ingest::Options;
use lathe_workflows::design::{is_bookkeeping, leaks::LeakFinder};
use minijinja::{Environment, context};
use toml_edit::Value;

use crate::{
    Error, Notice, Notify, Result,
    job_file::{self, DatasetHints},
    upload::report,
};

const TEMPLATE: &str = include_str!("guess.toml.jinja");
/// Usual names for the column with the answers, the likeliest first.
const ANSWER_NAMES: [&str; 11] = [
    "expected_output",
    "expected",
    "label",
    "category",
    "intent",
    "class",
    "target",
    "answer",
    "output",
    "sentiment",
    "topic",
];
/// With more different answers than this, they are not taken for labels.
const MAX_LABELS: usize = 200;
/// Up to this many are named in the prompt.
const NAMED_LABELS: usize = 20;

/// Each column's different values by their folded form, up to just over [`MAX_LABELS`].
type Values = HashMap<String, BTreeMap<String, String>>;

pub struct Guess {
    /// The job file.
    pub text: String,
    pub rows: u32,
    pub expected: String,
    pub inputs: Vec<String>,
}

/// For a job file that is to lie at `out`. `overrides` are `dataset.KEY=VALUE`.
pub fn guess(data: &Path, out: &Path, overrides: &[String], notify: Notify) -> Result<Guess> {
    let mut values = Values::new();
    let DatasetHints { layout, layout_lines, expected, inputs } = job_file::hints(overrides)?;
    let columns = Vec::from_iter(expected.iter().chain(&inputs).cloned());
    let options = Options { layout, columns: columns.clone(), ..Options::default() };
    let go_on = |_| ControlFlow::Continue(());
    let (dataset, remarks) =
        lathe_ingest::read(data, &options, |row| note_values(&mut values, row), go_on)
            .map_err(Error::input)?;
    report(&remarks, data, notify);
    if let Some(missing) = columns.iter().find(|it| !dataset.columns.contains(it)) {
        let known = listed(&dataset.columns);
        return Err(Error::input(format!("--set: there is no column \"{missing}\"; use {known}")));
    }
    // A run refuses a column that gives the answer away, unless its job lists it.
    let vouched = match &inputs[..] {
        [] => String::new(),
        given => format!("inputs = {}\n", Value::from_iter(given)),
    };
    let expected = expected.as_deref().or_else(|| expected_column(&dataset, &values, &inputs));
    let inputs = match &inputs[..] {
        [] => {
            let mut leaks = LeakFinder::new(expected);
            lathe_ingest::read(data, &options, |row| leaks.push(row), go_on)
                .map_err(Error::input)?;
            without_leaks(input_columns(&dataset, expected), &leaks, notify)
        }
        given => given.iter().map(String::as_str).collect(),
    };
    let (Some(expected), [_, ..]) = (expected, &inputs[..]) else {
        return Err(Error::input(format!(
            "{} has the columns {}; a job needs one for the model to read and one with the right answers",
            data.display(),
            listed(&dataset.columns),
        )));
    };

    let answers: Vec<_> = values.remove(expected).unwrap_or_default().into_values().collect();
    let are_labels = answers.len() <= MAX_LABELS
        && (answers.len() <= NAMED_LABELS.min(dataset.rows as usize - 1)
            || 2 * answers.len() <= dataset.rows as usize);
    let text = job_text(
        data,
        out,
        &(layout_lines + &vouched),
        expected,
        &inputs,
        are_labels.then_some(&answers),
    )?;
    let inputs = inputs.into_iter().map(String::from).collect();
    Ok(Guess { text, rows: dataset.rows, expected: expected.into(), inputs })
}

fn note_values(values: &mut Values, row: &Row) {
    for (column, value) in row {
        let (seen, text) = (values.entry(column.clone()).or_default(), shown(value));
        if seen.len() <= MAX_LABELS && !text.trim().is_empty() {
            seen.entry(fold(&text)).or_insert_with(|| text.trim().into());
        }
    }
}

/// One with a usual name, else the one with the fewest different values, else the last.
fn expected_column<'a>(
    dataset: &'a Dataset,
    values: &Values,
    inputs: &[String],
) -> Option<&'a str> {
    let columns = || dataset.columns.iter().filter(|it| !inputs.contains(it));
    let named = |name: &&str| columns().find(|column| fold(column) == *name);
    let variety = |column: &&String| values.get(*column).map(BTreeMap::len).filter(|&it| it > 1);
    let least_varied = || columns().rev().min_by_key(|it| variety(it).unwrap_or(usize::MAX));
    ANSWER_NAMES.iter().find_map(named).or_else(least_varied).map(String::as_str)
}

fn input_columns<'a>(dataset: &'a Dataset, expected: Option<&str>) -> Vec<&'a str> {
    // A column such as `label_text` beside `label` would give the answer away.
    let is_answer = |name: &str| {
        expected.is_some_and(|expected| name.split(['_', ' ']).any(|it| it == fold(expected)))
    };
    let columns = dataset.columns.iter().map(String::as_str);
    columns
        .filter(|&it| {
            Some(it) != expected && can_name(it) && !is_bookkeeping(it) && !is_answer(&fold(it))
        })
        .collect()
}

/// Where the rows hold nothing else to go by, finding the answer in them is the task.
fn without_leaks<'a>(columns: Vec<&'a str>, leaks: &LeakFinder, notify: Notify) -> Vec<&'a str> {
    if !leaks.has_sound_input() {
        return columns;
    }
    let (leaking, sound): (Vec<_>, Vec<_>) =
        columns.into_iter().partition(|column| leaks.is_leak(column));
    if !leaking.is_empty() {
        notify(Notice::Note(format!(
            "Left out {}, which would give the answer away.",
            listed(&leaking)
        )));
    }
    sound
}

fn job_text(
    data: &Path,
    out: &Path,
    layout: &str,
    expected: &str,
    inputs: &[&str],
    labels: Option<&Vec<String>>,
) -> Result<String> {
    // Labels are data, so braces in them must not become placeholders.
    let literal = |text: &str| text.replace("{{", "{ {");
    let instruction = match labels {
        Some(labels) if labels.len() <= NAMED_LABELS => {
            format!("Classify the following as one of: {}.", literal(&labels.join(", ")))
        }
        Some(_) => format!("Choose the {} that best fits the following.", literal(expected)),
        None => format!("Give the {} for the following.", literal(expected)),
    };
    let fields = inputs.iter().map(|name| match inputs.len() {
        1 => placeholder(name),
        _ => format!("{name}: {}", placeholder(name)),
    });
    let prompt = format!("{instruction}\n\n{}", fields.collect::<Vec<_>>().join("\n"));
    let quoted = |text: &str| Value::from(text).to_string();
    let model = |model: &Suggestion| {
        let [input_price, output_price] =
            [model.input_price, model.output_price].map(|price| format!("{price:.2}"));
        context! { name => quoted(model.name), input_price, output_price }
    };
    let values = context! {
        name => quoted(&data.file_stem().unwrap_or_default().to_string_lossy()),
        path => quoted(&relative(data, out).to_string_lossy()),
        layout,
        expected => quoted(expected),
        prompt => quoted(&prompt),
        has_labels => labels.is_some(),
        small => model(&SMALL),
        large => model(&LARGE),
    };
    Ok(Environment::new().render_str(TEMPLATE, values).map_err(Error::other)? + "\n")
}

/// The dataset's path as seen from the job file's folder.
fn relative(data: &Path, job: &Path) -> PathBuf {
    let Some(folder) = job.parent().filter(|folder| !folder.as_os_str().is_empty()) else {
        return data.into();
    };
    match (data.canonicalize(), folder.canonicalize()) {
        (Ok(data), Ok(folder)) => data.strip_prefix(folder).unwrap_or(&data).into(),
        _ => data.into(),
    }
}
