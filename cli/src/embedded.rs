//! The cluster's coordinator and worker in one process: SQLite in place of PostgreSQL, a queue in
//! memory in place of RabbitMQ, and a local limiter in place of Redis.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use lathe_coordinator::{Coordinator, Custody, Rules};
use lathe_domain::{
    access::{Principal, Role},
    task::ticket::TaskKind,
};
use lathe_llm::{Keys, limiter::LocalLimiter};
use lathe_proto::transport::Transport;
use lathe_queue::MemoryQueue;
use lathe_store::{Durability, Store};
use lathe_worker::{Shutdown, Worker};

use crate::{
    args::Global,
    disk,
    failure::{Failure, Result},
    telemetry,
};

const DATABASE: &str = "lathe.db";

#[derive(Clone)]
pub struct Embedded {
    pub coordinator: Coordinator,
    pub transport: Transport,
    queue: MemoryQueue,
}

impl Embedded {
    pub fn exists(data_dir: &Path) -> bool {
        Self::database(data_dir).exists()
    }

    pub fn database(data_dir: &Path) -> PathBuf {
        data_dir.join(DATABASE)
    }

    pub fn make_folder(data_dir: &Path) -> io::Result<()> {
        if !data_dir.exists() {
            fs::create_dir_all(data_dir)?;
            // It holds a copy of every dataset, which nobody means to commit.
            let ignored = disk::write(&data_dir.join(".gitignore"), b"*\n");
            // So that the next try writes it, as it would not in a folder that exists.
            ignored.inspect_err(|_| drop(fs::remove_dir(data_dir)))?;
        }
        Ok(())
    }

    /// With `adopts_orphans` it also goes on with the runs of processes that have died.
    pub async fn open(global: &Global, adopts_orphans: bool, rules: Rules) -> Result<Self> {
        let folder = &global.data_dir;
        let unusable = |error: &dyn std::fmt::Display| {
            let folder = folder.display();
            Failure::other(format!("cannot use the data folder {folder}: {error}"))
        };
        let unwritable = |error| unusable(&format!("{}, or see --data-dir", disk::explain(&error)));
        Self::make_folder(folder).map_err(unwritable)?;
        let custody = Custody::by_lock_files(folder.join("locks"), adopts_orphans);
        let custody = custody.map_err(unwritable)?;
        let durability = if global.full_sync { Durability::Full } else { Durability::Normal };
        let store = Store::sqlite(&Self::database(folder), durability).await;
        let store = store.map_err(|error| unusable(&error))?;

        let queue = MemoryQueue::new();
        let coordinator =
            Coordinator::new(store, Arc::new(queue.clone()), custody, global.lease(), rules);
        let transport = Transport::in_process(telemetry::observed(coordinator.routes()));
        Ok(Self { coordinator, transport, queue })
    }

    pub fn worker(&self, keys: Keys) -> Worker {
        let routes = self.coordinator.routes_for(&Principal::built_in("worker", Role::Worker));
        let transport = Transport::in_process(telemetry::observed(routes));
        Worker::new(&transport, Arc::new(LocalLimiter::new()), keys)
    }

    /// Returns once the worker has drained.
    pub async fn work(&self, worker: &Worker, shutdown: Shutdown) {
        worker.run(&self.queue, TaskKind::ALL, shutdown).await;
    }
}
