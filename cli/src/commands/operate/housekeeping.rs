//! `lathe history`, `delete`, `version` and `dataset`.

use futures::TryStreamExt;
use lathe_client::{call, pages};
use lathe_domain::{invalid::listed, text::clip};
use lathe_proto::v1;
use serde_json::json;

use super::{listing, or_dash, show, when};
use crate::{
    backend::Backend,
    display::text::{inline, number, short},
    failure::{Failure, Result},
    global::Global,
};

#[derive(clap::Subcommand)]
pub enum Dataset {
    /// List datasets, newest first
    List,
    /// Delete a dataset's rows; finished runs keep their scores and replies
    Delete {
        /// The id, or enough of its start to tell it apart
        id: String,
    },
}

#[derive(clap::Subcommand)]
pub enum Version {
    /// Delete a version with its worked examples, unless a run uses it
    Delete {
        /// The id, or enough of its start to tell it apart
        id: String,
    },
}

pub async fn history(global: &Global, run: String) -> Result<()> {
    let client = Backend::of_run(global, &run).await?.client;
    let request = v1::ListEventsRequest { run, page_size: 1_000, ..Default::default() };
    let events =
        pages!(client, list_events, request).map_ok(|page| page.events).try_concat().await?;
    let row = |it: &v1::Event| {
        let (time, by) = (when(it.time.map(|it| it.seconds)), or_dash(it.actor.as_ref()));
        vec![time, short(&it.run).into(), by, it.kind.clone(), inline(&it.detail)]
    };
    show(
        global,
        &events,
        &listing("<<<<<", "TIME (UTC),RUN,BY,EVENT,DETAIL", events.iter().map(row)),
    )
}

pub async fn delete(global: &Global, id: String) -> Result<()> {
    let client = Backend::of_run(global, &id).await?.client;
    let id = call!(client, delete_run, v1::DeleteRunRequest { id }).await?.id;
    // A server does not know of the report that was written here.
    let removed = global.folder().remove_report(&id);
    removed.map_err(|error| Failure::other(format!("cannot delete the run's report: {error}")))?;
    show(global, &json!({"id": id}), &format!("Deleted the run {id}."))
}

pub async fn version(global: &Global, Version::Delete { id }: Version) -> Result<()> {
    let client = Backend::existing(global).await?.client;
    let id = call!(client, delete_version, v1::DeleteVersionRequest { id }).await?.id;
    show(global, &json!({"id": id}), &format!("Deleted the version {id}."))
}

pub async fn dataset(global: &Global, command: Dataset) -> Result<()> {
    let client = Backend::existing(global).await?.client;
    if let Dataset::Delete { id } = command {
        let id = call!(client, delete_dataset, v1::DeleteDatasetRequest { id }).await?.id;
        return show(global, &json!({"id": id}), &format!("Deleted the dataset {id}."));
    }
    let request = v1::ListDatasetsRequest { page_size: 100, ..Default::default() };
    let datasets =
        pages!(client, list_datasets, request).map_ok(|page| page.datasets).try_concat().await?;
    let row = |it: &v1::DatasetSummary| {
        let (time, columns) = (when(it.upload_time.map(|it| it.seconds)), listed(&it.columns));
        vec![
            short(&it.id).into(),
            number(it.rows),
            number(it.runs),
            time,
            inline(&clip(&columns, 60)),
        ]
    };
    let heading = "ID,ROWS,RUNS,UPLOADED (UTC),COLUMNS";
    show(global, &datasets, &listing("<>><<", heading, datasets.iter().map(row)))
}
