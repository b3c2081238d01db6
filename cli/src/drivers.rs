//! For a process that sets runs going and does not wait for them: `lathe ui` and `lathe mcp`.

use lathe_client::{Client, call, follow::watch};
use lathe_coordinator::Rules;
use lathe_llm::Keys;
use lathe_proto::v1;
use lathe_worker::Shutdown;
use tokio_util::task::TaskTracker;
use tonic::Status;

use crate::{
    backend::Backend,
    embedded::Embedded,
    env_file,
    global::{Global, master_key},
};

#[derive(Clone)]
pub struct Drivers {
    global: Global,
    shutdown: Shutdown,
    tasks: TaskTracker,
}

impl Drivers {
    pub fn new(global: &Global, shutdown: Shutdown) -> Self {
        Self { global: global.clone(), shutdown, tasks: TaskTracker::new() }
    }

    pub async fn create(
        &self,
        keys: Keys,
        request: v1::CreateRunRequest,
    ) -> Result<v1::Run, Status> {
        let create = |client: Client| async move {
            Ok(call!(client, create_run, request).await?.run.unwrap_or_default())
        };
        self.drive(keys, create).await
    }

    /// Gives a command to a run's tree. Resuming takes a worker, and so does calling off a batch.
    pub async fn command<F>(
        &self,
        client: &Client,
        id: &str,
        resumes: bool,
        give: impl FnOnce(Client) -> F,
    ) -> Result<v1::Run, Status>
    where
        F: Future<Output = Result<v1::Run, Status>>,
    {
        let root = client.root(id).await?;
        if !resumes && root.open_batches == 0 {
            return give(client.clone()).await;
        }
        let keys = env_file::read(&self.global, &env_file::of_run(&self.global, &root.id))?;
        self.drive(keys, give).await
    }

    /// Gives a command and, with no server, does its run's work until that is at rest. Each run
    /// gets a worker of its own, since each may have its own `.env` file.
    async fn drive<F>(
        &self,
        keys: Keys,
        command: impl FnOnce(Client) -> F,
    ) -> Result<v1::Run, Status>
    where
        F: Future<Output = Result<v1::Run, Status>>,
    {
        let global = &self.global;
        if global.server().is_some() {
            return command(Backend::open(global).await?.client).await;
        }
        let rules = Rules { master_key: master_key()?, ..Rules::default() };
        let embedded = Embedded::open(global, false, rules).await?;
        let client = global.client(embedded.transport.clone());
        let run = command(client.clone()).await?;
        let (id, worker, shutdown) = (run.id.clone(), embedded.worker(keys), self.shutdown.clone());
        self.tasks.spawn(async move {
            tokio::select! {
                () = embedded.coordinator.run() => {}
                () = embedded.work(&worker, shutdown) => {}
                _ = watch(&client, &id, drop) => {}
            }
        });
        Ok(run)
    }

    /// Starts no further call, and returns once those in flight are kept.
    pub async fn drain(&self) {
        self.shutdown.drain.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
