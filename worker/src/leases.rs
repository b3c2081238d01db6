//! The leases that a worker holds: keeping them alive, and obeying the orders for them.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use lathe_domain::{
    id::{Lease, RunId},
    run::Cause,
};
use lathe_llm::Permission;
use lathe_proto::{caller::pause, v1};
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::coordinator::CoordinatorClient;

/// A lease outlasts this many heartbeats, so that a few can be lost.
const BEATS_A_LEASE: u32 = 5;

#[derive(Default)]
pub struct Leases {
    held: Mutex<BTreeMap<Lease, Arc<HeldLease>>>,
    /// The length of a lease, as the coordinator last gave it.
    lease_length: watch::Sender<Option<Duration>>,
}

pub struct HeldLease {
    /// Ends on a stop, and by itself when no heartbeat has got through for a whole lease.
    pub permission: Permission,
    /// Set if a call was refused for want of budget.
    pub unaffordable: OnceLock<Cause>,
    /// Set once the claim has succeeded.
    root: OnceLock<RunId>,
}

/// Gives its hold up on drop.
pub struct LeaseGuard<'a> {
    leases: &'a Leases,
    lease: Lease,
    hold: Arc<HeldLease>,
}

impl Leases {
    /// `None` if this worker holds the lease already, from a duplicate ticket.
    pub fn take(&self, lease: Lease, drain: CancellationToken) -> Option<LeaseGuard<'_>> {
        let mut held = self.held.lock();
        if held.contains_key(&lease) {
            return None;
        }
        let permission = Permission::new(drain, Instant::now());
        let hold = Arc::new(HeldLease {
            permission,
            unaffordable: OnceLock::new(),
            root: OnceLock::new(),
        });
        held.insert(lease, hold.clone());
        Some(LeaseGuard { leases: self, lease, hold })
    }

    /// The lease counts from when it was `asked` for, since the answer may have outlasted it.
    pub fn begin(&self, hold: &HeldLease, root: RunId, asked: Instant, length: Duration) {
        hold.permission.extend(asked + length);
        hold.root.get_or_init(|| root);
        self.lease_length.send_if_modified(|known| known.replace(length) != Some(length));
    }

    /// Starts no further call for a tree, without waiting for the orders to come round.
    pub fn drain(&self, root: RunId) {
        let held = self.held.lock();
        let of_tree = held.values().filter(|hold| hold.root.get() == Some(&root));
        of_tree.for_each(|hold| hold.permission.revoke());
    }

    /// Whether a task of this tree is here and has not been told to end. One that has only run out of
    /// budget still has calls to see through.
    pub fn works_for(&self, root: RunId) -> bool {
        let goes_on =
            |hold: &HeldLease| hold.permission.holds() || hold.unaffordable.get().is_some();
        self.held.lock().values().any(|hold| hold.root.get() == Some(&root) && goes_on(hold))
    }

    pub fn abort_all(&self) {
        self.held.lock().values().for_each(|hold| hold.permission.abort(Duration::ZERO));
    }

    /// Never returns.
    pub async fn keep_alive(&self, coordinator: &CoordinatorClient) {
        let mut lengths = self.lease_length.subscribe();
        while let Ok(Some(length)) = lengths.wait_for(Option::is_some).await.map(|it| *it) {
            tokio::time::sleep(length / BEATS_A_LEASE).await;
            let claimed = |(lease, hold): (&Lease, &Arc<HeldLease>)| {
                hold.root.get().map(|_| (*lease, hold.clone()))
            };
            let (leases, held): (Vec<_>, Vec<_>) =
                self.held.lock().iter().filter_map(claimed).unzip();
            if leases.is_empty() {
                continue;
            }
            // Counted from before the request, so that we give up no later than the coordinator.
            let sent = Instant::now();
            if let Ok(Ok(response)) =
                tokio::time::timeout(length / 2, coordinator.heartbeat(leases)).await
            {
                self.obey(response.orders);
                let until = sent + Duration::from_millis(response.lease_ms.into());
                held.iter().for_each(|hold| hold.permission.extend(until));
            }
        }
    }

    /// Never returns.
    pub async fn follow_orders(&self, coordinator: &CoordinatorClient) {
        loop {
            if let Ok(mut stream) = coordinator.listen().await {
                while let Ok(Some(response)) = stream.message().await {
                    self.obey(response.orders);
                }
            }
            pause().await;
        }
    }

    /// Acts on a stop or a cancel: forbids new calls, and drops those in flight if the order says when.
    fn obey(&self, orders: Vec<v1::Order>) {
        let held = self.held.lock();
        let ours = |v1::Order { lease, abort_after_ms }| {
            Some((&held.get(&lease?.try_into().ok()?)?.permission, abort_after_ms))
        };
        let orders: Vec<_> = orders.into_iter().filter_map(ours).collect();
        // All first, or one task would start a call in the slot that another's abort has freed.
        orders.iter().for_each(|(permission, _)| permission.revoke());
        for (permission, grace) in orders {
            if let Some(grace) = grace {
                permission.abort(Duration::from_millis(grace.into()));
            }
        }
    }
}

impl std::ops::Deref for LeaseGuard<'_> {
    type Target = HeldLease;

    fn deref(&self) -> &HeldLease {
        &self.hold
    }
}

impl Drop for LeaseGuard<'_> {
    fn drop(&mut self) {
        self.leases.held.lock().remove(&self.lease);
    }
}
