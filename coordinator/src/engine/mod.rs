//! The engine: it stores runs, drives their workflows, and hands their tasks to workers. It knows
//! no caller. Whoever acts for a project passes that project's [`Store`] in.

pub mod adaptations;
mod assign;
mod background;
mod committer;
pub mod create;
pub mod deletion;
mod finish;
mod gauges;
pub mod labelled;
pub mod lifecycle;
mod orders;
mod outbox;
pub mod prepare;
pub mod query;
mod reaper;
mod records;
mod resolve;
pub mod routes;
pub mod routing;
pub mod rows;
pub mod run_locks;
pub mod seen;
pub mod transition;

use std::{sync::Arc, time::Duration};

use lathe_domain::id::RunId;
use lathe_proto::v1;
use lathe_queue::Queue;
use lathe_store::{Db, Store};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use self::{committer::Committer, run_locks::RunLocks};
use crate::{
    error::{Error, Result},
    rules::Rules,
};

/// How soon one process learns what another has stored.
pub const POLL: Duration = Duration::from_millis(100);

pub struct Engine {
    /// The fleet's view of the store, which has the runs and tasks of every project.
    pub store: Store,
    pub rules: Rules,
    pub queue: Arc<dyn Queue>,
    pub locks: RunLocks,
    /// How long a silent worker keeps its task.
    pub lease: Duration,
    committer: Committer,
    /// The orders in force, for every listening worker.
    pub orders: watch::Sender<Vec<v1::Order>>,
    pub wakers: Wakers,
    /// Ends the streams that would otherwise keep a server from shutting down.
    pub closing: CancellationToken,
}

/// A waker only saves waiting for the next poll, which is how other replicas learn of a change.
#[derive(Default)]
pub struct Wakers {
    relay: Notify,
    orders: Notify,
    locks: Notify,
    pub trials: Notify,
    pub watchers: Notify,
}

impl Engine {
    pub fn new(
        store: &Store,
        queue: Arc<dyn Queue>,
        locks: RunLocks,
        lease: Duration,
        rules: Rules,
    ) -> Self {
        Self {
            store: store.fleet(),
            rules,
            queue,
            locks,
            lease,
            committer: Committer::default(),
            orders: watch::Sender::default(),
            wakers: Wakers::default(),
            closing: CancellationToken::new(),
        }
    }

    /// A connection within the project of a run, for a worker's request about that run.
    pub async fn read_for(&self, run: RunId) -> Result<Db> {
        let mut db = self.store.read().await?;
        db.enter(run).await?;
        Ok(db)
    }

    /// Waits until a run has ended for good, and so on through a stop.
    pub async fn end_of(&self, run: RunId) -> Result<()> {
        loop {
            let woken = self.wakers.watchers.notified();
            if !self.read_for(run).await?.run(run).await?.state.is_open() {
                return Ok(());
            }
            tokio::select! {
                () = woken => {}
                () = tokio::time::sleep(POLL) => {}
                () = self.closing.cancelled() => return Err(Error::ShuttingDown),
            }
        }
    }
}
