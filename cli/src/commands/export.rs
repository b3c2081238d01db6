//! `lathe export`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use lathe_domain::{dataset::Row, text::shown};
use lathe_proto::{
    v1::{self, run::Details},
    word::Word,
};
use serde_json::{Value, json};
use tonic::Code;

use super::artifacts;
use crate::{
    args::{Format, Global},
    backend::Backend,
    client::{Client, call},
    display::{self, line, log::note},
    failure::{Exit, Failure, Result},
};

pub async fn export(
    global: &Global,
    id: String,
    format: Format,
    out: Option<PathBuf>,
) -> Result<Exit> {
    let client = &Backend::existing(global).await?.client;
    let fusion = match client.run(&id).await.map(|run| run.details) {
        Ok(Some(Details::Fusion(fusion))) => Some(fusion),
        _ => None,
    };
    let format = match (format, fusion, &out) {
        (Format::Prompt | Format::Artifacts, _, Some(_)) | (Format::Jsonl, Some(_), _) => {
            Format::Artifacts
        }
        (_, _, Some(_)) => return Err(Failure::input("--out goes with --format artifacts")),
        (Format::Prompt, Some(v1::Fusion { answer, .. }), _) => {
            let unanswered = "the run has no answer yet; `--format artifacts` gives what it has";
            return text(global, &answer.ok_or_else(|| Failure::input(unanswered))?)
                .map(|()| Exit::Done);
        }
        (Format::Artifacts, ..) | (_, None, _) => format,
        _ => return Err(Failure::input("this is a fusion; use --format artifacts")),
    };
    match format {
        Format::Artifacts => {
            artifacts::export(client, &client.run(&id).await?, out.as_deref()).await?
        }
        Format::Prompt => prompt(global, &version(client, &id).await?)?,
        Format::Messages => {
            let version = version(client, &id).await?;
            display::json(&version.messages)?;
            if version.output_schema.is_some() {
                note("These were sent with a response schema, which `--format version` includes.");
            }
        }
        Format::Version => display::json(&version(client, &id).await?)?,
        Format::Csv | Format::Jsonl => cells(client, &client.run(&id).await?, format).await?,
        Format::Log => {
            let entries = super::verify::entries(client, &id).await?;
            entries.iter().try_for_each(|entry| line(&mut io::stdout(), entry))?;
        }
        Format::Rounds => rounds(client, id).await?,
    }
    Ok(Exit::Done)
}

/// A search's best version, a comparison's winner, an experiment's, or the one with this id.
async fn version(client: &Client, id: &str) -> Result<v1::Version> {
    let unchosen = || Failure::input("the run has no result yet; resume it first");
    let version = match client.run(id).await {
        Ok(run) => match run.details {
            Some(Details::Experiment(experiment)) => experiment.version,
            Some(Details::Comparison(it)) => {
                let winner = it.methods.into_iter().find(|method| method.rank == Some(1));
                winner.and_then(|method| method.version).ok_or_else(unchosen)?
            }
            Some(Details::External(search)) => search.best_version.ok_or_else(unchosen)?,
            _ => best(&run)?.version.clone(),
        },
        Err(status) if status.code() == Code::NotFound => {
            let version = client.version(id).await;
            return Ok(version.map_err(|it| if it.code() == Code::NotFound { status } else { it })?);
        }
        Err(status) => return Err(status.into()),
    };
    Ok(client.version(&version).await?)
}

fn best(run: &v1::Run) -> Result<&v1::Contender> {
    match &run.details {
        Some(Details::Optimization(v1::Optimization { best: Some(best), .. })) => Ok(best),
        _ => Err(Failure::input("the run has not measured its baseline yet; resume it first")),
    }
}

fn prompt(global: &Global, version: &v1::Version) -> Result<()> {
    if version.system.is_some() || !version.examples.is_empty() || version.output_schema.is_some() {
        note("This is only the template. `--format messages` gives all that was measured.");
    }
    text(global, &version.prompt)
}

fn text(global: &Global, text: &str) -> Result<()> {
    match global.json {
        true => display::json(&text),
        false => line(&mut io::stdout(), text),
    }
}

async fn rounds(client: &Client, run: String) -> Result<()> {
    let mut request = v1::ListRoundsRequest { run, ..Default::default() };
    loop {
        let page = call!(client, list_rounds, request.clone()).await?;
        page.rounds
            .iter()
            .try_for_each(|round| line(&mut io::stdout(), &json!(round).to_string()))?;
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(());
        }
    }
}

/// For an optimisation, those of its best version: on selection, then on test.
async fn cells(client: &Client, run: &v1::Run, format: Format) -> Result<()> {
    let experiments = match &run.details {
        Some(Details::Optimization(search)) => {
            let test = search.test.iter().map(|test| &test.best_experiment);
            [&best(run)?.experiment].into_iter().chain(test).collect()
        }
        _ => vec![&run.id],
    };
    let (mut out, mut needs_header) = (BufWriter::new(io::stdout()), format == Format::Csv);
    for id in experiments {
        let Some(Details::Experiment(v1::Experiment { split, .. })) = client.run(id).await?.details
        else {
            continue;
        };
        let mut request =
            v1::ListCellsRequest { run: id.clone(), page_size: 1000, ..Default::default() };
        loop {
            let page = call!(client, list_cells, request.clone()).await?;
            for cell in page.cells {
                let record = record(cell, &split);
                if format == Format::Jsonl {
                    line(&mut out, &Value::Object(record).to_string())?;
                    continue;
                }
                let (names, values): (Vec<_>, Vec<_>) = flattened(&record, &page.inputs).unzip();
                if std::mem::take(&mut needs_header) {
                    line(&mut out, &csv_line(names)?)?;
                }
                line(&mut out, &csv_line(values)?)?;
            }
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
    }
    Ok(out.flush()?)
}

fn record(cell: v1::Cell, split: &str) -> Row {
    let embedded = |json: &str| serde_json::from_str::<Value>(json).unwrap_or_default();
    let members = [
        ("row", json!(cell.row)),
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
    ];
    members.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// A column for each input, under its own name unless that is one of ours.
fn flattened<'a>(
    record: &'a Row,
    inputs: &'a [String],
) -> impl Iterator<Item = (String, String)> + 'a {
    record.iter().flat_map(move |(name, value)| {
        let input = |input: &String| {
            let name =
                if record.contains_key(input) { format!("input.{input}") } else { input.clone() };
            (name, shown(&value[input]).into_owned())
        };
        match name.as_str() {
            "inputs" => inputs.iter().map(input).collect(),
            _ => vec![(name.clone(), shown(value).into_owned())],
        }
    })
}

fn csv_line(fields: Vec<String>) -> Result<String> {
    // A spreadsheet would run these as formulas. An apostrophe keeps them text.
    let as_text = |field: String| {
        let is_formula =
            field.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']);
        if is_formula && !field.parse().is_ok_and(f64::is_finite) {
            format!("'{field}")
        } else {
            field
        }
    };
    let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    writer.write_record(fields.into_iter().map(as_text)).map_err(Failure::other)?;
    let mut bytes = writer.into_inner().map_err(Failure::other)?;
    bytes.pop();
    String::from_utf8(bytes).map_err(Failure::other)
}
