//! `lathe stop`, `resume` and `cancel`.

use lathe_proto::v1;

use crate::{
    args::{Following, Global},
    backend::{Backend, check_detach},
    client::call,
    display,
    failure::{Exit, Result},
    follow::Follower,
    signals::Signals,
};

pub async fn stop(global: &Global, id: String) -> Result<Exit> {
    let run = Backend::existing(global).await?.client.stop(&id, false).await?;
    display::run(global, &run).map(|()| Exit::Done)
}

pub async fn cancel(global: &Global, id: String) -> Result<Exit> {
    let backend = Backend::existing(global).await?;
    let response = call!(backend.client, cancel_run, v1::CancelRunRequest { id }).await?;
    display::run(global, &response.run.unwrap_or_default()).map(|()| Exit::Done)
}

pub async fn resume(global: &Global, id: String, following: &Following) -> Result<Exit> {
    check_detach(global, following)?;
    let backend = Backend::existing(global).await?;
    let signals = Signals::catch()?;
    backend.drive();
    let response = call!(backend.client, resume_run, v1::ResumeRunRequest { id }).await?;
    let mut run = response.run.unwrap_or_default();
    if following.detach {
        return display::run(global, &run).map(|()| Exit::Done);
    }
    // The whole tree has resumed, and leaving when one child ends would abandon the rest.
    while let Some(parent) = &run.parent {
        run = backend.client.run(parent).await?;
    }
    let check = following.check;
    Follower { global, backend: &backend, signals, is_in_charge: true, check }.follow(run).await
}
