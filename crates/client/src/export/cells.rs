//! A run's cells, as CSV or JSON Lines.

use futures::TryStreamExt;
use lathe_domain::{dataset::Row, text::shown};
use lathe_proto::{
    v1::{self, run::Details},
    word::Word,
};
use serde_json::{Value, json};

use super::{EmitError, no_result};
use crate::{Client, Error, Result, pages};

/// CSV's columns after the inputs. A later one is to be named `cell.NAME`, so that it renames no
/// column of a user's.
const RESULTS: [&str; 8] =
    ["expected", "decision", "grade", "cause", "reply", "reasoning", "latency_ms", "reused"];

/// The experiments of a run's result. A search's are on selection, and then on test.
pub fn experiments(run: &v1::Run) -> Result<Vec<&String>> {
    let result = run.result_version.as_ref().ok_or_else(no_result)?;
    let found = match &run.details {
        Some(Details::Optimization(search)) => {
            let best = search.best.as_ref().filter(|best| best.version == *result);
            let test = search.test.as_ref().map(|test| match best {
                Some(_) => &test.best_experiment,
                None => &test.baseline_experiment,
            });
            best.or(search.baseline.as_ref())
                .map(|chosen| &chosen.experiment)
                .into_iter()
                .chain(test)
                .collect()
        }
        Some(Details::Comparison(comparison)) => {
            let winner = comparison.methods.first().filter(|first| first.version() == result);
            let baseline = comparison.test.as_ref().map(|test| &test.baseline_experiment);
            Vec::from_iter(winner.and_then(|winner| winner.test_experiment.as_ref()).or(baseline))
        }
        Some(Details::Experiment(_)) => vec![&run.id],
        _ => {
            return Err(Error::input(
                "a method's search has no rows of its own; export its comparison, or one of the \
                 experiments that `lathe show` lists",
            ));
        }
    };
    Ok(found)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Csv,
    JsonLines,
}

pub async fn cells<E: EmitError>(
    client: &Client,
    run: &v1::Run,
    format: Table,
    mut emit: impl FnMut(&str) -> Result<(), E>,
) -> Result<(), E> {
    let experiments = experiments(run)?;
    let mut needs_header = format == Table::Csv;
    // Those of the first experiment, since CSV has one header.
    let mut shape = None;
    for id in experiments {
        let Some(Details::Experiment(experiment)) = client.run(id).await?.details else { continue };
        let (figures, has_parts) = shape.get_or_insert_with(|| {
            let metrics = experiment.metrics.clone().unwrap_or_default();
            (
                Vec::from_iter(metrics.judges.into_keys()),
                metrics.partial_credit || !metrics.fields.is_empty(),
            )
        });
        let request =
            v1::ListCellsRequest { run: id.clone(), page_size: 1000, ..Default::default() };
        let mut pages = pages!(client, list_cells, request);
        while let Some(page) = pages.try_next().await? {
            for cell in page.cells {
                let record = record(&cell, &experiment.split);
                if format == Table::JsonLines {
                    emit(&Value::Object(record).to_string())?;
                    continue;
                }
                let columns = flattened(&record, &page.inputs, experiment.repetitions > 1);
                let others = page.columns.iter().filter(|column| !page.inputs.contains(column));
                let others = others.map(|column| {
                    (unambiguous(column), shown(&record["columns"][column]).into_owned())
                });
                let columns = columns.into_iter().chain(judged(&cell, figures)).chain(others);
                let (names, values): (Vec<_>, Vec<_>) =
                    columns.chain(credit(&cell).into_iter().filter(|_| *has_parts)).unzip();
                if std::mem::take(&mut needs_header) {
                    emit(&csv_line(names)?)?;
                }
                emit(&csv_line(values)?)?;
            }
        }
    }
    Ok(())
}

fn record(cell: &v1::Cell, split: &str) -> Row {
    let embedded = |json: &str| serde_json::from_str::<Value>(json).unwrap_or_default();
    let members = [
        ("row", json!(cell.row)),
        ("repetition", json!(cell.repetition)),
        ("split", json!(split)),
        ("inputs", embedded(&cell.inputs)),
        ("expected", json!(cell.expected.as_deref().map(embedded))),
        ("decision", json!(cell.decision)),
        ("grade", json!(cell.grade().word())),
        ("cause", json!(cell.cause)),
        ("reply", json!(cell.reply)),
        ("reasoning", json!(cell.reasoning)),
        ("latency_ms", json!(cell.latency_ms)),
        ("reused", json!(cell.reused)),
        ("pass_rate", json!(cell.pass_rate)),
        ("score", json!(cell.score)),
        ("scores", json!(cell.scores)),
        ("receipts", json!(cell.receipts)),
        ("failure", json!(cell.failure)),
        ("faults", json!(cell.faults)),
        ("trace", json!(cell.trace)),
        ("columns", embedded(&cell.columns)),
    ];
    members.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// A column of the user's has its own name, unless that could be one of ours.
fn unambiguous(column: &str) -> String {
    let mut ours =
        ["row", "repetition", "split", "pass_rate", "score", "notes"].iter().chain(&RESULTS);
    let is_ours = ours.any(|name| *name == column)
        || ["cell.", "input.", "score."].iter().any(|it| column.starts_with(it));
    if is_ours { format!("input.{column}") } else { column.into() }
}

/// For answers of several parts.
fn credit(cell: &v1::Cell) -> [(String, String); 2] {
    let faults = Vec::from_iter(cell.faults.iter().map(|(name, fault)| format!("{name}: {fault}")));
    [
        ("cell.score".into(), cell.score.map(|it| it.to_string()).unwrap_or_default()),
        ("cell.faults".into(), faults.join("; ")),
    ]
}

/// The inputs, and the results.
fn flattened(record: &Row, inputs: &[String], is_repeated: bool) -> Vec<(String, String)> {
    let own = |name: &str| (name.to_owned(), shown(&record[name]).into_owned());
    let input = |input: &String| (unambiguous(input), shown(&record["inputs"][input]).into_owned());
    let mut columns = vec![own("row")];
    columns.extend(is_repeated.then(|| own("repetition")));
    columns.push(own("split"));
    columns.extend(inputs.iter().map(input).chain(RESULTS.map(own)));
    columns.extend(is_repeated.then(|| own("pass_rate")));
    columns
}

/// The score, a column for each of the judges' figures, and their notes. None without judges.
fn judged(cell: &v1::Cell, figures: &[String]) -> Vec<(String, String)> {
    if figures.is_empty() {
        return Vec::new();
    }
    let text = |value: Option<f64>| value.map(|it| it.to_string()).unwrap_or_default();
    let column = |figure: &String| {
        let (judge, key) = figure.split_once('.').map_or((&**figure, None), |(a, b)| (a, Some(b)));
        let score = cell.scores.iter().find(|score| score.judge == judge);
        let value =
            score.and_then(|it| key.map_or(Some(&it.composite), |key| it.dimensions.get(key)));
        (format!("score.{figure}"), text(value.copied()))
    };
    let noted = cell.scores.iter().filter(|score| !score.notes.is_empty());
    let notes: Vec<_> = noted.map(|it| format!("{}: {}", it.judge, it.notes)).collect();
    let columns =
        [("score".into(), text(cell.score))].into_iter().chain(figures.iter().map(column));
    columns.chain([("notes".into(), notes.join("\n"))]).collect()
}

/// A spreadsheet would run some fields as formulas. An apostrophe keeps them text.
pub(crate) fn as_text(field: String) -> String {
    let is_formula = field.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']);
    if is_formula && !field.parse().is_ok_and(f64::is_finite) { format!("'{field}") } else { field }
}

pub(super) fn csv_line(fields: Vec<String>) -> Result<String> {
    let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    writer.write_record(fields.into_iter().map(as_text)).map_err(Error::other)?;
    let mut bytes = writer.into_inner().map_err(Error::other)?;
    bytes.pop();
    String::from_utf8(bytes).map_err(Error::other)
}

#[test]
fn no_input_is_mistaken_for_a_column_of_ours() {
    let inputs = ["text", "notes", "score.tone", "input.notes", "receipts"].map(String::from);
    let columns = flattened(&record(&v1::Cell::default(), "all"), &inputs, false);
    let names: Vec<_> = columns[2..7].iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["text", "input.notes", "input.score.tone", "input.input.notes", "receipts"]);
}
