//! `lathe list`, `show` and `watch`.

use futures::TryStreamExt;
use lathe_client::{call, export, pages};
use lathe_proto::v1;

use crate::{
    backend::Backend,
    display,
    failure::{Exit, Result},
    follow,
    follow::Follower,
    global::Global,
    signals::Signals,
};

pub async fn list(global: &Global, limit: Option<usize>) -> Result<Exit> {
    let (mut runs, limit) = (Vec::new(), limit.unwrap_or(usize::MAX));
    if global.server().is_some() || global.folder().has_database() {
        let backend = Backend::open(global).await?;
        let request = v1::ListRunsRequest {
            page_size: limit.min(100) as i32,
            all_projects: global.project.is_none(),
            ..Default::default()
        };
        let mut pages = pages!(backend.client, list_runs, request);
        while runs.len() < limit
            && let Some(page) = pages.try_next().await?
        {
            runs.extend(page.runs);
        }
    }
    runs.truncate(limit);
    display::runs(global, &runs).map(|()| Exit::Done)
}

pub async fn show(global: &Global, id: String) -> Result<Exit> {
    let run = Backend::of_run(global, &id).await?.client.run(&id).await?;
    display::run_in_full(global, &run).map(|()| Exit::Done)
}

pub async fn split(global: &Global, id: String, by: String) -> Result<Exit> {
    let client = &Backend::of_run(global, &id).await?.client;
    let run = client.run(&id).await?;
    let experiment = export::experiments(&run)?.pop().ok_or_else(export::no_result)?;
    let request =
        v1::GetBreakdownRequest { run: experiment.clone(), baseline: None, by: Some(by.clone()) };
    let segments = call!(client, get_breakdown, request).await?.segments;
    display::segments(global, &by, &segments).map(|()| Exit::Done)
}

pub async fn watch(global: &Global, id: String, check: bool) -> Result<Exit> {
    let backend = Backend::of_run(global, &id).await?;
    let run = backend.client.run(&id).await?;
    follow::ensure_checkable(check, &run)?;
    let signals = Signals::catch()?;
    Follower { global, backend: &backend, signals, is_in_charge: false, check, seen_file: None }
        .follow(run)
        .await
}
