//! Leave to start calls.

use std::{
    sync::{Mutex, PoisonError},
    time::Instant,
};

use tokio_util::sync::CancellationToken;

/// Holds until it is revoked or runs out. Calls that have started are not affected.
pub struct Permission {
    revoked: CancellationToken,
    until: Mutex<Instant>,
}

impl Permission {
    pub fn new(revoked: CancellationToken, until: Instant) -> Self {
        Self { revoked, until: Mutex::new(until) }
    }

    pub fn extend(&self, until: Instant) {
        *self.until.lock().unwrap_or_else(PoisonError::into_inner) = until;
    }

    pub fn revoke(&self) {
        self.revoked.cancel();
    }

    /// Reads the clock itself, so that a process that was frozen knows before its timers do.
    pub fn holds(&self) -> bool {
        if *self.until.lock().unwrap_or_else(PoisonError::into_inner) < Instant::now() {
            self.revoke();
        }
        !self.revoked.is_cancelled()
    }

    /// Waits for `future`, unless permission ends first.
    pub(crate) async fn during<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        self.revoked.run_until_cancelled(future).await.filter(|_| self.holds())
    }
}
