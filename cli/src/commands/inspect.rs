//! `lathe list`, `show` and `watch`.

use lathe_proto::v1;

use crate::{
    args::Global,
    backend::Backend,
    client::call,
    display,
    embedded::Embedded,
    failure::{Exit, Result},
    follow::Follower,
    signals::Signals,
};

pub async fn list(global: &Global, limit: Option<usize>) -> Result<Exit> {
    let (mut runs, limit) = (Vec::new(), limit.unwrap_or(usize::MAX));
    if global.server().is_some() || Embedded::exists(&global.data_dir) {
        let backend = Backend::open(global).await?;
        let mut request =
            v1::ListRunsRequest { page_size: limit.min(100) as i32, ..Default::default() };
        while runs.len() < limit {
            let page = call!(backend.client, list_runs, request.clone()).await?;
            runs.extend(page.runs);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
    }
    runs.truncate(limit);
    display::runs(global, &runs).map(|()| Exit::Done)
}

pub async fn show(global: &Global, id: String) -> Result<Exit> {
    let run = Backend::existing(global).await?.client.run(&id).await?;
    display::run_in_full(global, &run).map(|()| Exit::Done)
}

pub async fn watch(global: &Global, id: String, check: bool) -> Result<Exit> {
    let backend = Backend::existing(global).await?;
    let run = backend.client.run(&id).await?;
    let signals = Signals::catch()?;
    Follower { global, backend: &backend, signals, is_in_charge: false, check }.follow(run).await
}
