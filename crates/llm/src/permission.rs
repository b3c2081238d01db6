//! Leave to start calls.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

/// Holds until it is revoked or runs out. Calls that have started end only by an abort.
pub struct Permission {
    revoked: CancellationToken,
    until: Mutex<Instant>,
    abort_at: Mutex<Option<Instant>>,
    /// Unlike a `watch`, it wakes the calls in an order that is not random.
    aborted: Notify,
}

impl Permission {
    pub fn new(revoked: CancellationToken, until: Instant) -> Self {
        Self {
            revoked,
            until: Mutex::new(until),
            abort_at: Mutex::default(),
            aborted: Notify::new(),
        }
    }

    pub fn extend(&self, until: Instant) {
        *self.until.lock() = until;
    }

    pub fn revoke(&self) {
        self.revoked.cancel();
    }

    /// Revokes it, and drops the calls that are still in flight after `grace`.
    pub fn abort(&self, grace: Duration) {
        self.revoke();
        let at = Instant::now() + grace;
        let mut known = self.abort_at.lock();
        *known = Some(known.map_or(at, |known| known.min(at)));
        self.aborted.notify_waiters();
    }

    /// Reads the clock itself, so that a process that was frozen knows before its timers do.
    pub fn holds(&self) -> bool {
        if *self.until.lock() < Instant::now() {
            self.revoke();
        }
        !self.revoked.is_cancelled()
    }

    /// Waits for `future`, unless permission ends first.
    pub async fn during<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        self.revoked.run_until_cancelled(future).await.filter(|_| self.holds())
    }

    pub(crate) async fn unless_aborted<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        let mut future = std::pin::pin!(future);
        loop {
            let aborted = self.aborted.notified();
            let at = *self.abort_at.lock();
            tokio::select! {
                biased;
                result = &mut future => return Some(result),
                () = tokio::time::sleep_until(at.unwrap_or_else(Instant::now)), if at.is_some() => return None,
                () = aborted => {}
            }
        }
    }
}
