//! `lathe init`: a first job file, guessed from a dataset's columns.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use lathe_domain::{
    dataset::{Dataset, Row, leaks::LeakFinder},
    design::is_bookkeeping,
    invalid::listed,
    model::catalog::{LARGE, SMALL},
    prompt::template::{can_name, placeholder},
    text::{count, fold, shown},
};
use serde_json::json;
use toml_edit::Value;

use crate::{
    args::Global,
    dataset::{self, Options},
    display,
    failure::{Exit, Failure, Result},
    job_file::{self, Givens},
};

const TEMPLATE: &str = include_str!("init.toml");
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

#[derive(clap::Args)]
pub struct Args {
    /// A CSV, TSV, JSON, JSON Lines, Excel or Parquet file
    data: PathBuf,
    /// The job file to write
    #[arg(long, default_value = "lathe.toml", value_name = "FILE")]
    out: PathBuf,
    /// Replace the job file if there is one
    #[arg(long)]
    force: bool,
    /// Overrule a guess, as in dataset.expected=Team, 'dataset.inputs=["Text"]' or dataset.sheet=Data
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub fn init(global: &Global, args: &Args) -> Result<Exit> {
    let out = args.out.display();
    if args.out.exists() && !args.force {
        return Err(Failure::input(format!(
            "{out} exists; give --force to replace it, or --out FILE"
        )));
    }
    let mut values = Values::new();
    let Givens { layout, layout_lines, expected, inputs } = job_file::givens(&args.set)?;
    let columns = Vec::from_iter(expected.iter().chain(&inputs).cloned());
    let options = Options { layout, columns: columns.clone(), ..Options::default() };
    let go_on = |_| ControlFlow::Continue(());
    let (dataset, remarks) =
        dataset::read(&args.data, &options, |row| note_values(&mut values, row), go_on)?;
    remarks.report(&args.data);
    if let Some(missing) = columns.iter().find(|it| !dataset.columns.contains(it)) {
        let known = listed(&dataset.columns);
        return Err(Failure::input(format!(
            "--set: there is no column \"{missing}\"; use {known}"
        )));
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
            dataset::read(&args.data, &options, |row| leaks.push(row), go_on)?;
            without_leaks(input_columns(&dataset, expected), &leaks)
        }
        given => given.iter().map(String::as_str).collect(),
    };
    let (Some(expected), [_, ..]) = (expected, &inputs[..]) else {
        return Err(Failure::input(format!(
            "{} has the columns {}; a job needs one for the model to read and one with the right answers",
            args.data.display(),
            listed(&dataset.columns),
        )));
    };

    let answers: Vec<_> = values.remove(expected).unwrap_or_default().into_values().collect();
    let are_labels = answers.len() <= MAX_LABELS
        && (answers.len() <= NAMED_LABELS.min(dataset.rows as usize - 1)
            || 2 * answers.len() <= dataset.rows as usize);
    let text = job_text(
        args,
        &(layout_lines + &vouched),
        expected,
        &inputs,
        are_labels.then_some(&answers),
    );
    fs::write(&args.out, text)
        .map_err(|error| Failure::other(format!("cannot write {out}: {error}")))?;

    if global.json {
        let (path, rows) = (out.to_string(), dataset.rows);
        display::json(
            &json!({"path": path, "rows": rows, "expected": expected, "inputs": inputs}),
        )?;
    } else {
        let is_usual = args.out == Path::new("lathe.toml");
        let job = if is_usual { String::new() } else { format!(" {out}") };
        display::print(&display::text::safe(&format!(
            "Wrote {out} for {}: the model reads {} and must answer \"{expected}\".\n\
             If that is wrong, init again with --force and --set dataset.expected=COLUMN or \
             --set 'dataset.inputs=[\"COLUMN\"]'.\n\
             Choose a [model] in it. Then `lathe plan{job}` forecasts the cost, and \
             `lathe run{job}` starts.",
            count(dataset.rows, "row"),
            listed(&inputs),
        )))?;
    }
    Ok(Exit::Done)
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
fn without_leaks<'a>(columns: Vec<&'a str>, leaks: &LeakFinder) -> Vec<&'a str> {
    if !leaks.has_sound_input() {
        return columns;
    }
    let (leaking, sound): (Vec<_>, Vec<_>) =
        columns.into_iter().partition(|column| leaks.is_leak(column));
    if !leaking.is_empty() {
        display::log::note(&format!(
            "Left out {}, which would give the answer away.",
            listed(&leaking)
        ));
    }
    sound
}

fn job_text(
    args: &Args,
    layout: &str,
    expected: &str,
    inputs: &[&str],
    labels: Option<&Vec<String>>,
) -> String {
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
    let name = args.data.file_stem().unwrap_or_default().to_string_lossy();
    let filling = |key: &str| match key {
        "name" => Value::from(name.as_ref()).to_string(),
        "path" => {
            Value::from(relative(&args.data, &args.out).to_string_lossy().as_ref()).to_string()
        }
        "layout" => layout.into(),
        "expected" => Value::from(expected).to_string(),
        "prompt" => Value::from(&prompt).to_string(),
        "field" => Value::from(if labels.is_some() { "label" } else { "answer" }).to_string(),
        "small.name" => Value::from(SMALL.name).to_string(),
        "small.input_price" => format!("{:.2}", SMALL.input_price),
        "small.output_price" => format!("{:.2}", SMALL.output_price),
        "large.name" => Value::from(LARGE.name).to_string(),
        "large.input_price" => format!("{:.2}", LARGE.input_price),
        "large.output_price" => format!("{:.2}", LARGE.output_price),
        _ => (if labels.is_some() { "" } else { "# " }).into(),
    };
    // The template alternates between its own text and `@key@`.
    let pieces = TEMPLATE.split('@').enumerate();
    pieces.map(|(at, piece)| if at % 2 == 0 { piece.into() } else { filling(piece) }).collect()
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
