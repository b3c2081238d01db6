//! How a stop reaches a worker. `lifecycle.rs` stores the stop. From that, an order is made here for
//! each lease that must end, and workers get it on their `Listen` stream and with each heartbeat.
//! They act on it in `worker/src/leases.rs`.

use lathe_domain::{id::Lease, run::State};
use lathe_proto::v1;

use crate::{engine::Engine, error::Result};

/// How long the calls in flight get to come back after their run has failed.
const GRACE_MS: u32 = 5_000;

/// What the holder of a lease must do, given its run's state; none if the lease is lost.
fn order(lease: Lease, state: Option<State>) -> Option<v1::Order> {
    let abort_after_ms = match state {
        Some(State::Running) => return None,
        // Replies on their way are paid for, and count from any attempt.
        None | Some(State::Stopped) => None,
        Some(State::Failed) => Some(GRACE_MS),
        Some(State::Cancelled | State::Completed) => Some(0),
    };
    Some(v1::Order { lease: Some(lease.into()), abort_after_ms })
}

impl Engine {
    pub(super) async fn post_orders(&self) -> Result<()> {
        // Whoever has held a task for longer than a lease since has had its order with a heartbeat.
        let scope = self.locks.scope();
        let leases = self.store.read().await?.leases_to_end(&scope, self.lease).await?;
        let orders: Vec<_> =
            leases.into_iter().filter_map(|(lease, state)| order(lease, Some(state))).collect();
        self.orders.send_if_modified(|posted| std::mem::replace(posted, orders) != *posted);
        Ok(())
    }

    /// Extends the leases that are current, and returns the orders for those that must end.
    pub async fn heartbeat(&self, leases: &[Lease]) -> Result<Vec<v1::Order>> {
        let mut tx = self.store.begin().await?;
        let held = tx.renew(leases, self.lease).await?;
        tx.commit().await?;
        Ok(leases.iter().filter_map(|lease| order(*lease, held.get(lease).copied())).collect())
    }
}
