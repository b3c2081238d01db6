//! `lathe export`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use clap::builder::ArgPredicate;
use futures::TryStreamExt;
use lathe_proto::v1::{self, run::Details};
use serde_json::json;
use tonic::Code;

use super::{artifacts, cells};
use crate::{
    args::Global,
    backend::Backend,
    client::{Client, pages},
    display::{self, line, log::note},
    failure::{Exit, Failure, Result},
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id; for prompt, messages and version, also a prompt version's
    id: String,
    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Prompt)]
    #[arg(default_value_if("out", ArgPredicate::IsPresent, "artifacts"))]
    format: Format,
    /// Write a fusion's artifacts as files, in this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// The user message's template alone, without worked examples; or a fusion's answer
    Prompt,
    /// Exactly the messages that were measured, as JSON, with the placeholders left in
    Messages,
    /// The whole version as JSON: messages, response schema, judgment and parent
    Version,
    /// Each row's inputs, reply and grade
    Csv,
    /// The same, a JSON object a line
    Jsonl,
    /// A search's rounds with their findings, a JSON object a line
    Rounds,
    /// A search's hash-chained log, a JSON object a line
    Log,
    /// Every paid call of the run's tree, with its tokens and cost, a JSON object a line
    Calls,
    /// A fusion's manifest, prompts, responses and tool logs, a JSON object a line
    Artifacts,
}

pub async fn export(global: &Global, Args { id, format, out }: Args) -> Result<Exit> {
    let client = &Backend::existing(global).await?.client;
    let fusion = match client.run(&id).await.map(|run| run.details) {
        Ok(Some(Details::Fusion(fusion))) => Some(fusion),
        _ => None,
    };
    let format = match (format, fusion, &out) {
        (Format::Artifacts, ..) | (Format::Jsonl, Some(_), None) => Format::Artifacts,
        (_, _, Some(_)) => {
            return Err(Failure::input(
                "--out goes with --format artifacts; save any other with `> FILE`",
            ));
        }
        (Format::Prompt, Some(v1::Fusion { answer, .. }), _) => {
            let unanswered = "the run has no answer yet; `--format artifacts` gives what it has";
            return text(global, &answer.ok_or_else(|| Failure::input(unanswered))?)
                .map(|()| Exit::Done);
        }
        (Format::Calls, ..) | (_, None, _) => format,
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
        Format::Csv | Format::Jsonl => {
            cells::export(client, &client.run(&id).await?, format).await?
        }
        Format::Calls => calls(client, id).await?,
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

pub fn best(run: &v1::Run) -> Result<&v1::Contender> {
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
    let request = v1::ListRoundsRequest { run, ..Default::default() };
    let mut pages = pages!(client, list_rounds, request);
    while let Some(page) = pages.try_next().await? {
        page.rounds
            .iter()
            .try_for_each(|round| line(&mut io::stdout(), &json!(round).to_string()))?;
    }
    Ok(())
}

async fn calls(client: &Client, run: String) -> Result<()> {
    let request = v1::ListCallsRequest { run, page_size: 1000, ..Default::default() };
    let mut out = BufWriter::new(io::stdout());
    let mut pages = pages!(client, list_calls, request);
    while let Some(page) = pages.try_next().await? {
        for call in page.calls {
            let mut call = json!(call);
            call["tags"] = json!(page.tags);
            line(&mut out, &call.to_string())?;
        }
    }
    Ok(out.flush()?)
}
