//! What all of a worker's calls to one model know of its state. This is what tells a bad row, which
//! fails alone, from an outage, which must never become a score. Nothing here changes a request.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Mutex as AsyncMutex, time::Instant};
use uuid::Uuid;

/// How long a provider keeps a cached prefix that is not used.
const CACHE_LIFETIME: Duration = Duration::from_secs(300);
/// A provider that has turned no call away for this long, beyond the wait that was due, is taken
/// to have recovered, although no call was there to see it.
const RECOVERY: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Health(Mutex<Known>);

#[derive(Default)]
struct Known {
    successes: u64,
    /// Calls that have failed their first attempt since the last success, and when the first did.
    streak: Option<(u32, Instant)>,
    /// When the provider began to turn every call away, and until when that is believed.
    refusing: Option<(Instant, Instant)>,
    /// The cached prefixes, each with when it was last used.
    prefixes: HashMap<Uuid, (Arc<AsyncMutex<bool>>, Instant)>,
}

impl Health {
    pub fn successes(&self) -> u64 {
        self.0.lock().successes
    }

    pub fn succeeded(&self) {
        let mut known = self.0.lock();
        known.successes += 1;
        (known.streak, known.refusing) = (None, None);
    }

    /// Notes that a call was told to come back after `wait`. Returns for how long the provider has
    /// answered nothing else.
    pub fn turned_away(&self, wait: Duration) -> Duration {
        let (mut known, now) = (self.0.lock(), Instant::now());
        let spell = known.refusing.filter(|&(_, until)| now < until);
        let since = spell.map_or(now, |(since, _)| since);
        known.refusing = Some((since, now + wait + RECOVERY));
        now - since
    }

    /// Notes a call's first failure. Returns how many calls have had one since the last success,
    /// and over how long.
    pub fn failed(&self) -> (u32, Duration) {
        let mut known = self.0.lock();
        let (calls, since) = known.streak.get_or_insert((0, Instant::now()));
        *calls += 1;
        (*calls, since.elapsed())
    }

    /// An outage has been reported, so whoever calls next starts with a clean slate.
    pub fn reported(&self) {
        self.0.lock().streak = None;
    }

    /// Whether a call with this prefix has been answered, and so has filled the provider's cache.
    pub fn is_cached(&self, prefix: Uuid) -> Arc<AsyncMutex<bool>> {
        let mut known = self.0.lock();
        known.prefixes.retain(|_, (_, used)| used.elapsed() < CACHE_LIFETIME);
        let (is_cached, used) =
            known.prefixes.entry(prefix).or_insert((Arc::default(), Instant::now()));
        *used = Instant::now();
        is_cached.clone()
    }
}
