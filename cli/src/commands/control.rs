//! `lathe stop`, `resume` and `cancel`.

use lathe_client::{Client, call, request_id, seen_file};
use lathe_proto::v1;

use super::start::Following;
use crate::{
    backend::Backend,
    display, env_file,
    failure::{Exit, Result},
    follow,
    follow::Follower,
    global::Global,
    signals::Signals,
};

pub async fn stop(global: &Global, id: String) -> Result<Exit> {
    halt(global, &id, async |client: &Client| client.stop(&id, false).await).await
}

pub async fn cancel(global: &Global, id: String) -> Result<Exit> {
    let request = v1::CancelRunRequest { id: id.clone(), request_id: request_id() };
    halt(global, &id, async |client: &Client| {
        Ok(call!(client, cancel_run, request).await?.run.unwrap_or_default())
    })
    .await
}

/// Returns at once, unless the run has a batch out. It then sees that the provider is told.
async fn halt(
    global: &Global,
    id: &str,
    command: impl AsyncFnOnce(&Client) -> std::result::Result<v1::Run, tonic::Status>,
) -> Result<Exit> {
    let mut backend = Backend::of_run(global, id).await?;
    let mut run = command(&backend.client).await?;
    if run.open_batches > 0 {
        display::log::note("Waiting until a worker has cancelled the batch at its provider.");
        let root = backend.client.root(id).await?;
        backend.drive(env_file::read(global, &env_file::of_run(global, &root.id))?);
        lathe_client::follow::watch(&backend.client, id, |latest| run = latest).await?;
    }
    display::run(global, &run).map(|()| Exit::Done)
}

pub async fn resume(
    global: &Global,
    id: String,
    budget: v1::Budget,
    following: &Following,
) -> Result<Exit> {
    following.check_detach(global)?;
    let mut backend = Backend::of_run(global, &id).await?;
    // The whole tree resumes, and leaving when one child ends would abandon the rest.
    let root = backend.client.root(&id).await?;
    follow::ensure_checkable(following.check, &root)?;
    backend.drive(env_file::read(global, &env_file::of_run(global, &root.id))?);
    let signals = Signals::catch()?;
    let budget = Some(budget).filter(|it| *it != Default::default());
    let request = v1::ResumeRunRequest { id, budget, request_id: request_id() };
    let response = call!(backend.client, resume_run, request).await?;
    let run = match response.run.unwrap_or_default() {
        run if following.detach => return display::run(global, &run).map(|()| Exit::Done),
        run if run.id == root.id => run,
        _ => backend.client.run(&root.id).await?,
    };
    let check = following.check;
    let seen_file = Some(seen_file::beside(&env_file::noted(global, &root.id)));
    Follower { global, backend: &backend, signals, is_in_charge: true, check, seen_file }
        .follow(run)
        .await
}
