//! The persistent commands that a worker keeps alive for one run.
//!
//! A worker hears of a stop only through the tasks that it holds. So a run's processes live for as
//! long as the worker has a task of that run which may make calls, and a moment longer, to bridge the
//! gap between two tasks. That ends them after a stop, a cancel or the run's end alike.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::process::Resident;

const LINGER: Duration = Duration::from_millis(500);

pub struct Residents {
    /// By a digest of their program. The limiter bounds the calls in flight, and so their number.
    idle: Mutex<HashMap<Uuid, Vec<Resident>>>,
    last_wanted: Mutex<Instant>,
    /// Drops the calls in flight, and with them their processes.
    pub dismissed: CancellationToken,
}

impl Residents {
    pub fn new() -> Self {
        Self {
            idle: Mutex::default(),
            last_wanted: Mutex::new(Instant::now()),
            dismissed: CancellationToken::new(),
        }
    }

    pub fn take(&self, program: Uuid) -> Option<Resident> {
        let mut idle = self.idle.lock();
        let own = idle.get_mut(&program)?;
        own.retain_mut(Resident::is_alive);
        own.pop()
    }

    pub fn put_back(&self, program: Uuid, resident: Resident) {
        let mut idle = self.idle.lock();
        if !self.dismissed.is_cancelled() {
            idle.entry(program).or_default().push(resident);
        }
    }

    /// Ends them all if they have not been wanted for a while. Returns whether they stay.
    pub fn review(&self, is_wanted: bool) -> bool {
        let mut last_wanted = self.last_wanted.lock();
        if is_wanted {
            *last_wanted = Instant::now();
        } else if last_wanted.elapsed() >= LINGER {
            self.dismissed.cancel();
            self.idle.lock().clear();
        }
        !self.dismissed.is_cancelled()
    }
}
