//! What all calls to one model have learnt about it. This is what tells a bad row, which fails
//! alone, from an outage, which must never become a score.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::sync::OnceCell;
use uuid::Uuid;

use crate::protocol::{Quirk, Quirks};

/// How long a provider keeps a cached prefix that is not used.
const CACHE_LIFETIME: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Health(Mutex<Known>);

#[derive(Default)]
struct Known {
    successes: u64,
    /// Calls that have failed their first attempt since the last success, and when the first did.
    streak: Option<(u32, Instant)>,
    quirks: Quirks,
    /// Each with when it was last used.
    prefixes: HashMap<Uuid, (Arc<OnceCell<()>>, Instant)>,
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

    pub fn learn(&self, quirk: Quirk) {
        self.known().quirks.insert(quirk);
    }

    /// Is set once a call with this prefix has ended, and so has filled the provider's cache.
    pub fn first_call(&self, prefix: Uuid) -> Arc<OnceCell<()>> {
        let mut known = self.known();
        known.prefixes.retain(|_, (_, used)| used.elapsed() < CACHE_LIFETIME);
        let (first_call, used) =
            known.prefixes.entry(prefix).or_insert((Arc::default(), Instant::now()));
        *used = Instant::now();
        first_call.clone()
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
