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
    seen_file,
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id; for prompt, messages, version and seen, also a prompt version's
    id: String,
    /// What to write [default: prompt, unless that would leave out part of what a search found]
    #[arg(long, value_enum, default_value_if("out", ArgPredicate::IsPresent, "artifacts"))]
    format: Option<Format>,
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
    /// Digests of the rows that the version was tuned on, as lines of a lathe.seen file
    Seen,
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
    let is_chosen = format.is_some();
    let format = match (format.unwrap_or(Format::Prompt), fusion, &out) {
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
        (format @ Format::Calls, ..) | (format, None, _) => format,
        _ => return Err(Failure::input("this is a fusion; use --format artifacts")),
    };
    match format {
        Format::Artifacts => {
            artifacts::export(client, &client.run(&id).await?, out.as_deref()).await?
        }
        Format::Prompt => {
            let version = version(client, &id).await?;
            if !is_chosen {
                ensure_template_is_enough(client, &version).await?;
            }
            prompt(global, &version)?
        }
        Format::Seen => {
            let text = seen_file::export(client, &version(client, &id).await?.id).await?;
            text.lines().try_for_each(|text| line(&mut io::stdout(), text))?
        }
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

/// A run's result, or the version with this id.
pub async fn version(client: &Client, id: &str) -> Result<v1::Version> {
    let version = match client.run(id).await {
        Ok(run) => run.result_version.ok_or_else(no_result)?,
        Err(status) if status.code() == Code::NotFound => {
            let version = client.version(id).await;
            return Ok(version.map_err(|it| if it.code() == Code::NotFound { status } else { it })?);
        }
        Err(status) => return Err(status.into()),
    };
    Ok(client.version(&version).await?)
}

pub fn no_result() -> Failure {
    Failure::input("the run has no result yet; resume it first")
}

/// Refuses a version of which more than the template has changed since its first ancestor.
async fn ensure_template_is_enough(client: &Client, version: &v1::Version) -> Result<()> {
    let mut first = version.clone();
    while let Some(parent) = &first.parent {
        match client.version(parent).await {
            Err(deleted) if deleted.code() == Code::NotFound => break,
            parent => first = parent?,
        }
    }
    let (part, format) = if version.output_schema != first.output_schema {
        ("its response schema", "version")
    } else if !version.examples.is_empty() {
        ("its worked examples", "messages")
    } else if version.system != first.system {
        ("its system message", "messages")
    } else if version.components != first.components && version.prompt == first.prompt {
        ("its components", "version")
    } else {
        return Ok(());
    };
    Err(Failure::input(format!(
        "this version's score rests on {part}, which the template alone would leave out; give \
         --format {format} for all of it"
    )))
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
