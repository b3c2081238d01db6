//! What a coordinator does unasked: publish due tasks, pass on stops, and reap silent leases.

use std::{sync::Mutex, time::Duration};

use lathe_domain::{
    Timestamp,
    id::RunId,
    run::{Cause, Reason},
    task::{Exit, Lease, ticket::Ticket},
};
use lathe_store::{EventKind, Release};
use lathe_telemetry::{metrics::METRICS, spans::trace_of};
use tokio::sync::Notify;
use tracing::Span;

use crate::{Coordinator, error::Result, transition::Transition, work::order};

/// How soon one process learns what another has stored.
pub const POLL: Duration = Duration::from_millis(100);
const SWEEP: Duration = Duration::from_secs(600);
const TICKETS_A_BATCH: u32 = 512;
/// A task that has outlived this many workers in a row is taken to be what kills them.
const MAX_LOSSES: u32 = 8;

impl Coordinator {
    /// Never returns. A duty that fails is tried again.
    pub async fn run(&self) {
        let (wakers, vigil) = (&self.wakers, Mutex::new(Vigil::default()));
        let unwoken = Notify::new();
        tokio::join!(
            repeat("publish tasks", 3 * POLL, &wakers.relay, || self.relay()),
            repeat("pass on stops", POLL, &wakers.orders, || self.post_orders()),
            repeat("take over runs", POLL, &wakers.custody, || self.tend_locks()),
            repeat("reap leases", self.lease / 8, &unwoken, || self.reap(&vigil)),
            repeat("delete what has expired", SWEEP, &unwoken, || self.sweep()),
        );
    }

    async fn relay(&self) -> Result<()> {
        let scope = self.custody.scope();
        loop {
            let mut tx = self.store.begin().await?;
            let mut tickets = tx.take_due(&scope, TICKETS_A_BATCH).await?;
            tx.commit().await?;
            if tickets.is_empty() {
                return Ok(());
            }
            let _spans = Vec::from_iter(tickets.iter_mut().map(publishing));
            if let Err(error) = self.queue.publish(&tickets).await {
                // Whatever the queue held may be gone too, so all is due as soon as it is back.
                let mut tx = self.store.begin().await?;
                tx.make_due(&scope).await?;
                tx.commit().await?;
                return Err(error.into());
            }
            if tickets.len() < TICKETS_A_BATCH as usize {
                return Ok(());
            }
        }
    }

    async fn post_orders(&self) -> Result<()> {
        // Whoever has held a task for longer than a lease since has had its order with a heartbeat.
        let scope = self.custody.scope();
        let leases = self.store.read().await?.leases_to_end(&scope, self.lease).await?;
        let orders: Vec<_> =
            leases.into_iter().filter_map(|(lease, state)| order(lease, Some(state))).collect();
        self.orders.send_if_modified(|posted| std::mem::replace(posted, orders) != *posted);
        Ok(())
    }

    async fn reap(&self, vigil: &Mutex<Vigil>) -> Result<()> {
        let mut db = self.store.read().await?;
        let now = db.now().await?;
        if !vigil.lock().is_ok_and(|mut vigil| vigil.has_lasted(self.lease, now)) {
            return Ok(());
        }
        let expired = db.expired_leases(&self.custody.scope()).await?;
        drop(db);
        for lease in expired {
            self.lose(lease, Release::Lost).await?;
        }
        Ok(())
    }

    /// Frees the tasks of a tree whose process has died, and fails those that keep killing it.
    pub(crate) async fn take_over(&self, root: RunId) -> Result<()> {
        let suspects = self.store.read().await?.leases_lost(root, MAX_LOSSES - 1).await?;
        for lease in suspects {
            self.lose(lease, Release::Orphaned).await?;
        }
        let mut tx = self.store.begin().await?;
        tx.lock(root).await?;
        tx.void_leases(root).await?;
        Ok(tx.commit().await?)
    }

    async fn lose(&self, lease: Lease, how: Release) -> Result<()> {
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
        if task.losses + 1 >= MAX_LOSSES {
            let message = format!("{MAX_LOSSES} workers in a row fell silent on this task");
            transition.conclude(&task, Exit::Failed(Cause::new(Reason::Lost, message))).await?;
        }
        transition.tx.drop_needless_tasks(task.root).await?;
        transition.commit(self).await
    }
}

/// The span that the ticket's task will go on from.
fn publishing(ticket: &mut Ticket) -> Span {
    let Ticket { task, trace, .. } = *ticket;
    let span = tracing::info_span!("publish", parent = %trace, otel.kind = "producer", %task);
    ticket.trace = trace_of(&span).unwrap_or(trace);
    span
}

/// For how long this coordinator has been able to hear heartbeats. After a start, a lost database
/// or a suspended machine, an expired lease says nothing about its worker.
#[derive(Default)]
struct Vigil {
    since: Timestamp,
    last: Timestamp,
}

impl Vigil {
    fn has_lasted(&mut self, lease: Duration, now: Timestamp) -> bool {
        let lease = lease.as_millis() as Timestamp;
        if now - self.last > lease / 2 {
            self.since = now;
        }
        self.last = now;
        now - self.since >= lease
    }
}

/// Says so once when a duty starts to fail, and once when it recovers.
async fn repeat<F>(duty: &str, every: Duration, waker: &Notify, perform: impl Fn() -> F)
where
    F: Future<Output = Result<()>>,
{
    let mut is_failing = false;
    loop {
        match (perform().await, is_failing) {
            (Err(error), false) => {
                let error = tonic::Status::from(error);
                tracing::warn!("cannot {duty}, and will keep trying: {}", error.message());
                is_failing = true;
            }
            (Ok(()), true) => {
                tracing::info!("can {duty} again");
                is_failing = false;
            }
            _ => {}
        }
        tokio::select! {
            biased;
            () = waker.notified(), if !is_failing => {}
            () = tokio::time::sleep(every) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_reaped_for_one_lease_after_a_start_or_a_gap() {
        let mut vigil = Vigil::default();
        let mut at =
            |seconds: i64| vigil.has_lasted(Duration::from_secs(8), 1_000_000 + seconds * 1000);
        assert_eq!([0, 4, 7, 8, 9].map(&mut at), [false, false, false, true, true]);
        assert_eq!([60, 64, 68].map(&mut at), [false, false, true]);
    }
}
