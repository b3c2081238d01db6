//! Where a command's runs live: at a server, or in this process. Past this point it is one client.

use std::time::Duration;

use lathe_client::{Client, administer};
use lathe_coordinator::Rules;
use lathe_domain::access::Project;
use lathe_llm::Keys;
use lathe_proto::v1;
use lathe_worker::{Shutdown, Worker};
use tokio_util::sync::CancellationToken;

use crate::{
    embedded::Embedded,
    failure::{Failure, Result},
    global::{Global, master_key},
};

pub struct Backend {
    pub client: Client,
    embedded: Option<Embedded>,
    worker: Option<Worker>,
    shutdown: Shutdown,
    drained: CancellationToken,
}

impl Backend {
    /// For a command about runs that exist. It makes no data folder, and drives no run.
    pub async fn existing(global: &Global) -> Result<Self> {
        if global.server().is_none() && !global.folder().has_database() {
            let folder = global.data_dir.display();
            return Err(Failure::input(format!("there are no runs in {folder}; see --data-dir")));
        }
        Self::open(global).await
    }

    /// For a command about one run, which an operator finds in any project.
    pub async fn of_run(global: &Global, id: &str) -> Result<Self> {
        let mut this = Self::existing(global).await?;
        if global.project.is_some() {
            return Ok(this);
        }
        let caller = administer!(this.client, get_caller, v1::GetCallerRequest {}).await?.token;
        let is_operator = |it: v1::Token| {
            it.role() == v1::Role::Admin && it.project == Project::default().to_string()
        };
        let request = v1::FindRunRequest { id: id.into() };
        if caller.is_some_and(is_operator)
            && let Ok(found) = administer!(this.client, find_run, request).await
            && let Ok(project) = found.project.parse()
        {
            this.client.0.transport = this.client.0.transport.within(&project);
        }
        Ok(this)
    }

    /// For a command about a version, which may be stored or in a bundle's file.
    pub async fn with_version(global: &Global, id: &str) -> Result<Self> {
        if lathe_client::bundle::is_path(id) {
            Self::open(global).await
        } else {
            Self::of_run(global, id).await
        }
    }

    pub async fn open(global: &Global) -> Result<Self> {
        let (transport, embedded) = match global.server() {
            Some(urls) => (global.trust.connect(urls)?, None),
            None => {
                let rules = Rules { master_key: master_key()?, ..Rules::default() };
                let embedded = Embedded::open(global, false, rules).await?;
                (embedded.transport.clone(), Some(embedded))
            }
        };
        // A second Ctrl-C is the deadline.
        let shutdown = Shutdown { deadline: Duration::MAX, ..Shutdown::default() };
        let client = global.client(transport);
        Ok(Self { client, embedded, worker: None, shutdown, drained: CancellationToken::new() })
    }

    /// Without a server, does the work of whichever run this process starts or resumes.
    pub fn drive(&mut self, keys: Keys) {
        if let Some(embedded) = self.embedded.clone() {
            let (coordinator, shutdown) = (embedded.coordinator.clone(), self.shutdown.clone());
            tokio::spawn(async move { coordinator.run().await });
            let (worker, drained) =
                (self.worker.insert(embedded.worker(keys)).clone(), self.drained.clone());
            tokio::spawn(async move {
                embedded.work(&worker, shutdown).await;
                drained.cancel();
            });
        }
    }

    /// Starts no further call in this process.
    pub fn drain(&self) {
        self.shutdown.drain.cancel();
    }

    /// Resolves if this process has a worker, once that has kept its last call.
    pub async fn drained(&self) {
        self.drained.cancelled().await;
    }

    /// Resolves if this process cannot store its work. A server would wait for a full disk to get
    /// room, but a command has a user to tell.
    pub async fn fault(&self) -> Failure {
        let Some((embedded, worker)) = self.embedded.as_ref().zip(self.worker.as_ref()) else {
            return std::future::pending().await;
        };
        tokio::select! {
            trouble = embedded.coordinator.trouble(|_| true) => Failure::other(trouble),
            status = worker.fault() => Failure::other(status.message()),
        }
    }
}
