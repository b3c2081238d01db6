//! `lathe ui`: the pages of a data folder. It drives only the runs that are resumed from them.

use std::net::SocketAddr;

use lathe_coordinator::Rules;
use lathe_pages::site::{self, Host, Visitor};
use lathe_proto::{transport::Transport, v1};
use lathe_worker::Shutdown;
use serde_json::json;
use tokio_util::task::TaskTracker;
use tonic::Status;

use super::{
    args::Draining,
    on_signal, pages,
    port::{Port, Routes},
};
use crate::{
    display,
    embedded::Embedded,
    env_file,
    failure::{Exit, Failure, Result},
    global::{Global, master_key},
};

const USUAL_PORT: u16 = 7601;

#[derive(clap::Args)]
pub struct Args {
    /// The address of the pages, on loopback [default: 127.0.0.1:7601, if it is free]
    #[arg(long, env = "LATHE_HTTP", value_name = "ADDRESS")]
    http: Option<SocketAddr>,
    #[command(flatten)]
    draining: Draining,
}

struct Folder {
    global: Global,
    transport: Transport,
    shutdown: Shutdown,
    drivers: TaskTracker,
}

pub async fn ui(global: &Global, args: &Args) -> Result<Exit> {
    if global.server().is_some() {
        return Err(Failure::input("a server has its own pages; open its --http address"));
    }
    if args.http.is_some_and(|address| !address.ip().is_loopback()) {
        let message =
            "`lathe ui` takes no tokens, so --http must be on loopback; see `lathe serve`";
        return Err(Failure::input(message));
    }
    let (shutdown, drivers) = (on_signal(args.draining.drain_seconds)?, TaskTracker::new());
    let port = Port::http(args.http, USUAL_PORT).await?;
    let transport = open(global).await?.transport;
    let url = port.url();
    if global.json {
        display::json(&json!({"url": url}))?
    } else {
        display::print(&url)?
    }

    let drain = shutdown.drain.clone();
    let folder = Folder { global: global.clone(), transport, shutdown, drivers: drivers.clone() };
    let routes = Routes { usual: site::router(folder), for_others: Some(pages::refusal()) };
    drain.run_until_cancelled(port.serve(routes, std::future::pending())).await;
    drivers.close();
    drivers.wait().await;
    Ok(Exit::Done)
}

async fn open(global: &Global) -> Result<Embedded> {
    Embedded::open(global, false, Rules { master_key: master_key()?, ..Rules::default() }).await
}

#[async_trait::async_trait]
impl Host for Folder {
    fn requires_tokens(&self) -> bool {
        false
    }

    async fn admit(&self, _: Option<&str>) -> std::result::Result<Visitor, Status> {
        Ok(Visitor {
            control: self.transport.control(),
            routes: self.transport.routes(),
            name: None,
            may_control: true,
        })
    }

    /// Each run gets a worker of its own, since each may have its own `.env` file.
    async fn command(
        &self,
        visitor: &Visitor,
        id: &str,
        command: site::Command,
    ) -> std::result::Result<(), Status> {
        let run = visitor
            .control
            .clone()
            .get_run(v1::GetRunRequest { id: id.into() })
            .await?
            .into_inner()
            .run;
        if !matches!(command, site::Command::Resume(_))
            && run.is_none_or(|run| run.open_batches == 0)
        {
            return command.give(visitor.control.clone(), id).await;
        }
        let refused = |failure: Failure| Status::failed_precondition(failure.message);
        let keys = env_file::read(&self.global, &env_file::of_run(&self.global, id));
        let embedded = open(&self.global).await.map_err(refused)?;
        let (worker, shutdown) = (embedded.worker(keys.map_err(refused)?), self.shutdown.clone());
        let mut control = embedded.transport.control();
        command.give(control.clone(), id).await?;
        let watch = v1::WatchRunRequest { id: id.into(), cursor: String::new() };
        let mut updates = control.watch_run(watch).await?.into_inner();
        self.drivers.spawn(async move {
            tokio::select! {
                () = embedded.coordinator.run() => {}
                () = embedded.work(&worker, shutdown) => {}
                () = async { while let Ok(Some(_)) = updates.message().await {} } => {}
            }
        });
        Ok(())
    }
}
