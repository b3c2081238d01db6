//! `lathe ui`: the pages of a data folder. It drives only the runs that are started or resumed from them.

use std::{net::SocketAddr, path::Path};

use lathe_client::Client;
use lathe_domain::access::{Principal, Role};
use lathe_pages::site::{self, Host, Visitor};
use lathe_proto::{error::invalid, v1, word::Word};
use lathe_workflows::job::Job;
use serde_json::json;
use tonic::Status;

use super::{
    args::Draining,
    on_signal, pages,
    port::{Port, Routes},
};
use crate::{
    backend::Backend,
    commands::start::check_keys,
    display,
    drivers::Drivers,
    env_file,
    failure::{Exit, Failure, Result},
    global::Global,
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
    client: Client,
    drivers: Drivers,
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
    let shutdown = on_signal(args.draining.drain_seconds)?;
    let port = Port::http(args.http, USUAL_PORT).await?;
    let client = Backend::open(global).await?.client;
    let url = port.url();
    if global.json {
        display::json(&json!({"url": url}))?
    } else {
        display::print(&url)?
    }

    let (drain, drivers) = (shutdown.drain.clone(), Drivers::new(global, shutdown));
    let folder = Folder { global: global.clone(), client, drivers: drivers.clone() };
    let routes = Routes { usual: site::router(folder), for_others: Some(pages::refusal()) };
    drain.run_until_cancelled(port.serve(routes, std::future::pending())).await;
    drivers.drain().await;
    Ok(Exit::Done)
}

#[async_trait::async_trait]
impl Host for Folder {
    fn requires_tokens(&self) -> bool {
        false
    }

    async fn admit(&self, _: Option<&str>) -> std::result::Result<Visitor, Status> {
        let caller = Principal::built_in("local", Role::Admin);
        Ok(Visitor { client: self.client.clone(), caller, has_token: false })
    }

    async fn start(
        &self,
        _: &Visitor,
        request: v1::CreateRunRequest,
    ) -> std::result::Result<v1::Run, Status> {
        let env_file = Path::new(".env");
        let keys = env_file::read(&self.global, env_file)?;
        // A job that is at fault otherwise is left for the coordinator to refuse.
        if let Ok(job) = Job::try_from(request.job.clone().unwrap_or_default())
            && let Ok(Some(kind)) = v1::Kind::read("kind", request.kind)
        {
            check_keys(&self.global, kind, &job, &keys).map_err(|it| invalid(&it))?;
        }
        let run = self.drivers.create(keys, request).await?;
        env_file::remember(&self.global, &run.id, env_file);
        Ok(run)
    }

    async fn command(
        &self,
        visitor: &Visitor,
        id: &str,
        command: site::Command,
    ) -> std::result::Result<(), Status> {
        let resumes = matches!(command, site::Command::Resume(_));
        let give = |client: Client| async move {
            command.give(client.0.transport.control(), id).await?;
            client.run(id).await
        };
        self.drivers.command(&visitor.client, id, resumes, give).await.map(drop)
    }
}
