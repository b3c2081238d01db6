//! Taking tasks back from workers that have fallen silent.

use std::{sync::Mutex, time::Duration};

use lathe_domain::{
    Timestamp,
    id::{Lease, RunId},
    run::{Cause, Reason},
};
use lathe_store::{EventKind, LeaseEnd};
use lathe_telemetry::metrics::METRICS;
use lathe_workflows::task::{Exit, Task};

use crate::{
    engine::{Engine, transition::Transition},
    error::Result,
};

/// A task that has outlived this many workers in a row is taken to be what kills them.
const MAX_LOSSES: u32 = 8;

impl Engine {
    pub(super) async fn reap(&self, grace: &Mutex<ReaperGrace>) -> Result<()> {
        let mut db = self.store.read().await?;
        let now = db.now().await?;
        if !grace.lock().is_ok_and(|mut grace| grace.has_lasted(self.lease, now)) {
            return Ok(());
        }
        let expired = db.expired_leases(&self.locks.scope()).await?;
        drop(db);
        for lease in expired {
            self.lose(lease, LeaseEnd::Lost).await?;
        }
        Ok(())
    }

    /// Frees the tasks of a tree whose process has died, and fails those that keep killing it.
    pub async fn take_over(&self, root: RunId) -> Result<()> {
        let suspects = self.store.read().await?.leases_lost(root, MAX_LOSSES - 1).await?;
        for lease in suspects {
            self.lose(lease, LeaseEnd::Orphaned).await?;
        }
        let mut tx = self.store.begin().await?;
        tx.lock(root).await?;
        tx.void_leases(root).await?;
        Ok(tx.commit().await?)
    }

    async fn lose(&self, lease: Lease, how: LeaseEnd) -> Result<()> {
        let Some((mut transition, task)) = Transition::of_lease(self, lease).await? else {
            return Ok(());
        };
        if !transition.tx.release(lease, how).await? {
            return Ok(());
        }
        transition.tx.forfeit(task.root, Some(task.id)).await?;
        METRICS.lease_expiries.inc();
        tracing::warn!(run = %task.run, task = %task.id, "a worker fell silent; its task is free");
        transition.log(task.run, EventKind::LeaseExpired, &task.key).await?;
        // A batch that is out has replies to collect, however long that takes.
        let is_out = matches!(&task.task, Task::Batch(purchase) if purchase.is_out());
        if task.losses + 1 >= MAX_LOSSES && !is_out {
            let message = format!("{MAX_LOSSES} workers in a row fell silent on this task");
            transition.conclude(&task, Exit::Failed(Cause::new(Reason::Lost, message))).await?;
        }
        transition.tx.drop_needless_tasks(task.root).await?;
        transition.commit(self).await
    }
}

/// For how long this coordinator has been able to hear heartbeats. After a start, a lost database
/// or a suspended machine, an expired lease says nothing about its worker.
#[derive(Default)]
pub struct ReaperGrace {
    since: Timestamp,
    last: Timestamp,
}

impl ReaperGrace {
    fn has_lasted(&mut self, lease: Duration, now: Timestamp) -> bool {
        let lease = lease.as_millis() as Timestamp;
        if now - self.last > lease / 2 {
            self.since = now;
        }
        self.last = now;
        now - self.since >= lease
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_reaped_for_one_lease_after_a_start_or_a_gap() {
        let mut grace = ReaperGrace::default();
        let mut at =
            |seconds: i64| grace.has_lasted(Duration::from_secs(8), 1_000_000 + seconds * 1000);
        assert_eq!([0, 4, 7, 8, 9].map(&mut at), [false, false, false, true, true]);
        assert_eq!([60, 64, 68].map(&mut at), [false, false, true]);
    }
}
