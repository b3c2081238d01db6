//! What all calls to one model have learnt about it. This is what tells a bad row, which fails
//! alone, from an outage, which must never become a score.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use crate::openai::Quirks;

#[derive(Default)]
pub struct Health(Mutex<Known>);

#[derive(Default)]
struct Known {
    successes: u64,
    /// Calls that have failed their first attempt since the last success, and when the first did.
    streak: Option<(u32, Instant)>,
    quirks: Quirks,
}

impl Health {
    pub fn successes(&self) -> u64 {
        self.known().successes
    }

    pub fn succeeded(&self) {
        let mut known = self.known();
        known.successes += 1;
        known.streak = None;
    }

    /// Notes a call's first failure. Returns how many calls have had one since the last success,
    /// and over how long.
    pub fn failed(&self) -> (u32, Duration) {
        let mut known = self.known();
        let (calls, since) = known.streak.get_or_insert((0, Instant::now()));
        *calls += 1;
        (*calls, since.elapsed())
    }

    /// An outage has been reported, so whoever calls next starts with a clean slate.
    pub fn reported(&self) {
        self.known().streak = None;
    }

    pub fn quirks(&self) -> Quirks {
        self.known().quirks
    }

    /// Returns whether they are news.
    pub fn learn(&self, quirks: Quirks) -> bool {
        let mut known = self.known();
        let all = known.quirks.union(quirks);
        std::mem::replace(&mut known.quirks, all) != all
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
