//! The cluster's coordinator and worker in one process: SQLite in place of PostgreSQL, a queue in
//! memory in place of RabbitMQ, and a local limiter in place of Redis.

use std::sync::Arc;

use lathe_client::disk;
use lathe_coordinator::{Coordinator, Rules, RunLocks};
use lathe_domain::{
    access::{Principal, Role},
    id::RunId,
    ticket::TaskKind,
};
use lathe_gateway::{Counting, Gateway};
use lathe_llm::{Keys, limiter::LocalLimiter};
use lathe_proto::transport::Transport;
use lathe_queue::MemoryQueue;
use lathe_store::Store;
use lathe_worker::{Shutdown, Worker};

use crate::{
    data_folder::LOCKS,
    failure::{Failure, Result},
    global::Global,
    telemetry,
};

#[derive(Clone)]
pub struct Embedded {
    pub coordinator: Coordinator,
    pub transport: Transport,
    queue: MemoryQueue,
    /// Its worker and its gateway share their limits.
    limiter: Arc<LocalLimiter>,
}

impl Embedded {
    /// With `adopts_orphans` it also goes on with the runs of processes that have died.
    pub async fn open(global: &Global, adopts_orphans: bool, rules: Rules) -> Result<Self> {
        let folder = global.folder();
        let unusable = |error: &dyn std::fmt::Display| {
            let folder = global.data_dir.display();
            Failure::other(format!("cannot use the data folder {folder}: {error}"))
        };
        let unwritable = |error| unusable(&format!("{}, or see --data-dir", disk::explain(&error)));
        let locks = folder.make_within(LOCKS).map_err(unwritable)?;
        let locks = RunLocks::by_lock_files(locks, adopts_orphans).map_err(unwritable)?;
        let store = Store::sqlite(&folder.database()).await;
        let store = store.map_err(|error| unusable(&error))?;

        let remove_report = move |run: RunId| folder.remove_report(&run.to_string());
        let rules = Rules { remove_copies: Some(Box::new(remove_report)), ..rules };
        let queue = MemoryQueue::new();
        let coordinator =
            Coordinator::new(store, Arc::new(queue.clone()), locks, global.lease(), rules);
        let transport = Transport::in_process(telemetry::observed(coordinator.routes()));
        Ok(Self { coordinator, transport, queue, limiter: Arc::new(LocalLimiter::new()) })
    }

    pub fn worker(&self, keys: Keys) -> Worker {
        Worker::new(&self.workers_transport(), self.limiter.clone(), keys)
    }

    pub fn gateway(&self) -> Gateway {
        let counting = Counting::Alone(self.limiter.clone());
        Gateway::new(
            &self.workers_transport(),
            counting,
            Keys::default(),
            self.coordinator.requires_tokens(),
        )
    }

    fn workers_transport(&self) -> Transport {
        let routes = self.coordinator.routes_for(&Principal::built_in("worker", Role::Worker));
        Transport::in_process(telemetry::observed(routes))
    }

    /// Returns once the worker has drained.
    pub async fn work(&self, worker: &Worker, shutdown: Shutdown) {
        worker.run(&self.queue, TaskKind::ALL, shutdown).await;
    }
}
