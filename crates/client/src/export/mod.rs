//! A run's results, to take away. Those of many lines are handed to `emit` a line at a time.

mod artifacts;
mod cells;
mod suspects;
mod write_back;

use futures::TryStreamExt;
use lathe_proto::{v1, v1::render_version_request::Row};
use serde_json::json;
use tonic::{Code, Status};

pub(crate) use self::cells::as_text;
pub use self::{
    artifacts::{artifacts, save_artifacts},
    cells::{Table, cells, experiments},
    suspects::suspects,
    write_back::write_back,
};
use crate::{Client, Error, Result, call, pages};

/// The error of an export's `emit`, which can stand for the export's own too.
pub trait EmitError: From<Error> + From<Status> {}

impl<E: From<Error> + From<Status>> EmitError for E {}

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

/// The messages that a version sends: for a `row`, which is a number or a JSON object, or else with
/// the placeholders left in.
pub async fn messages(
    client: &Client,
    id: &str,
    version: &v1::Version,
    row: Option<String>,
) -> Result<Vec<v1::ChatMessage>> {
    let row = match row {
        Some(row) => row.trim().parse().map_or(Row::Fields(row), Row::Number),
        None if version.retrieval.is_none() => return Ok(version.messages.clone()),
        None => {
            return Err(Error::input(
                "this version retrieves other examples for each row, so no one list of messages \
                 was measured; give --row N for one row's, or --format bundle for all of it",
            ));
        }
    };
    let run = client.run(id).await.ok().map(|run| run.id);
    let request = v1::RenderVersionRequest { version: version.id.clone(), run, row: Some(row) };
    Ok(call!(client, render_version, request).await?.dispatch.unwrap_or_default().messages)
}

pub fn no_result() -> Error {
    Error::input("the run has no result yet; resume it first")
}

/// Refuses a version of which more than the template has changed since its first ancestor.
pub async fn ensure_template_is_enough(client: &Client, version: &v1::Version) -> Result<()> {
    let mut first = version.clone();
    while let Some(parent) = &first.parent {
        match client.version(parent).await {
            Err(deleted) if deleted.code() == Code::NotFound => break,
            parent => first = parent?,
        }
    }
    let (part, format) = if version.retrieval.is_some() {
        ("the examples that it retrieves", "bundle")
    } else if version.output_schema != first.output_schema {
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
    Err(Error::input(format!(
        "this version's score rests on {part}, which the template alone would leave out; give \
         --format {format} for all of it"
    )))
}

pub async fn rounds<E: EmitError>(
    client: &Client,
    run: String,
    mut emit: impl FnMut(&str) -> Result<(), E>,
) -> Result<(), E> {
    let mut pages =
        pages!(client, list_rounds, v1::ListRoundsRequest { run, ..Default::default() });
    while let Some(page) = pages.try_next().await? {
        page.rounds.iter().try_for_each(|round| emit(&json!(round).to_string()))?;
    }
    Ok(())
}

pub async fn calls<E: EmitError>(
    client: &Client,
    run: String,
    mut emit: impl FnMut(&str) -> Result<(), E>,
) -> Result<(), E> {
    let request = v1::ListCallsRequest { run, page_size: 1000, ..Default::default() };
    let mut pages = pages!(client, list_calls, request);
    while let Some(page) = pages.try_next().await? {
        for call in page.calls {
            let mut call = json!(call);
            call["tags"] = json!(page.tags);
            emit(&call.to_string())?;
        }
    }
    Ok(())
}
