//! `lathe export`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use clap::builder::ArgPredicate;
use lathe_client::{
    Client, bundle,
    export::{self, Table, ensure_template_is_enough, version},
    seen_file, verify,
};
use lathe_proto::v1::{self, run::Details};

use crate::{
    backend::Backend,
    display,
    display::{
        line,
        log::{note, notice},
    },
    failure::{Exit, Failure, Result},
    global::Global,
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id; for prompt, messages, version, bundle and seen, also a prompt version's
    id: String,
    /// What to write [default: prompt, which is refused if it would leave out part of the result]
    #[arg(long, value_enum, default_value_if("out", ArgPredicate::IsPresent, "artifacts"))]
    #[arg(default_value_if("row", ArgPredicate::IsPresent, "messages"))]
    format: Option<Format>,
    /// Write a fusion's artifacts as files, in this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Give the messages for this row: its number in the run's dataset, or its fields as a JSON object
    #[arg(long, conflicts_with = "out")]
    row: Option<String>,
    /// Write a search's best texts back to the files that its job read them from
    #[arg(long, conflicts_with_all = ["format", "out", "row"])]
    write: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// The user message's template alone, without worked examples; or a fusion's answer
    Prompt,
    /// Exactly the messages that were measured, as JSON, with the placeholders left in
    Messages,
    /// The whole version as JSON: messages, response schema, judgment and parent
    Version,
    /// One file with all that the version needs, its pool included, and no key
    Bundle,
    /// Digests of the rows that the version was tuned on, as lines of a lathe.seen file
    Seen,
    /// Each row's inputs, reply and grade
    Csv,
    /// The same, a JSON object a line
    Jsonl,
    /// The rows whose label looks wrong, the likeliest first, as CSV
    Suspects,
    /// A search's rounds with their findings, a JSON object a line
    Rounds,
    /// A search's hash-chained log, a JSON object a line
    Log,
    /// Every paid call of the run's tree, with its tokens and cost, a JSON object a line
    Calls,
    /// A fusion's manifest, prompts, responses and tool logs, a JSON object a line
    Artifacts,
}

pub async fn export(global: &Global, Args { id, format, out, row, write }: Args) -> Result<Exit> {
    if row.is_some() && format != Some(Format::Messages) {
        return Err(Failure::input("--row goes with --format messages"));
    }
    let client = &Backend::of_run(global, &id).await?.client;
    if write {
        return write_back(global, client, &id).await.map(|()| Exit::Done);
    }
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
    let mut lines = BufWriter::new(io::stdout());
    let mut emit = |text: &str| line(&mut lines, text);
    match format {
        Format::Artifacts => match (client.run(&id).await?, &out) {
            (run, Some(folder)) => export::save_artifacts(client, &run, folder, &notice).await?,
            (run, None) => export::artifacts(client, &run, emit).await?,
        },
        Format::Prompt => {
            let version = version(client, &id).await?;
            if !is_chosen {
                ensure_template_is_enough(client, &version).await?;
            }
            prompt(global, &version)?
        }
        Format::Bundle => emit(&bundle::export(client, &version(client, &id).await?.id).await?)?,
        Format::Seen => {
            let text = seen_file::export(client, &version(client, &id).await?.id).await?;
            text.lines().try_for_each(emit)?
        }
        Format::Messages => {
            let version = version(client, &id).await?;
            display::json(&export::messages(client, &id, &version, row).await?)?;
            if version.output_schema.is_some() || version.tools.is_some() {
                note(
                    "These were sent with a response schema or tools, which `--format version` \
                     includes.",
                );
            }
        }
        Format::Version => display::json(&version(client, &id).await?)?,
        Format::Csv => export::cells(client, &client.run(&id).await?, Table::Csv, emit).await?,
        Format::Jsonl => {
            export::cells(client, &client.run(&id).await?, Table::JsonLines, emit).await?
        }
        Format::Calls => export::calls(client, id, emit).await?,
        Format::Log => {
            verify::entries(client, &id).await?.iter().try_for_each(|entry| emit(entry))?
        }
        Format::Suspects => export::suspects(client, id, emit).await?,
        Format::Rounds => export::rounds(client, id, emit).await?,
    }
    lines.flush()?;
    Ok(Exit::Done)
}

async fn write_back(global: &Global, client: &Client, id: &str) -> Result<()> {
    // On a server, anybody in the project may have named the files.
    let within =
        global.server().map(|_| std::fs::canonicalize(".")).transpose().map_err(Failure::other)?;
    let written = export::write_back(client, &client.run(id).await?, within.as_deref()).await?;
    if global.json {
        return display::json(&serde_json::json!({"written": written}));
    } else if written.is_empty() {
        note("The files hold the result already.");
    }
    written
        .iter()
        .try_for_each(|path| line(&mut io::stdout(), &format!("Wrote {}.", path.display())))
}

fn prompt(global: &Global, version: &v1::Version) -> Result<()> {
    if version.system.is_some()
        || version.retrieval.is_some()
        || !version.examples.is_empty()
        || version.output_schema.is_some()
    {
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
