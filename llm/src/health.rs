//! What all calls to one model have learnt about it. This is what tells a bad row, which fails
//! alone, from an outage, which must never become a score.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use lathe_domain::model::call::Request;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::Mutex as AsyncMutex, time::Instant};
use uuid::Uuid;

use crate::protocol::{Quirk, Quirks};

/// How long a provider keeps a cached prefix that is not used.
const CACHE_LIFETIME: Duration = Duration::from_secs(300);
const MAX_SCHEMAS: usize = 256;

#[derive(Default)]
pub struct Health(Mutex<Known>);

#[derive(Default)]
struct Known {
    successes: u64,
    /// Calls that have failed their first attempt since the last success, and when the first did.
    streak: Option<(u32, Instant)>,
    quirks: Quirks,
    refused_schemas: VecDeque<Value>,
    /// Each with when it was last used.
    prefixes: HashMap<Uuid, (Arc<AsyncMutex<bool>>, Instant)>,
}

impl Health {
    pub fn successes(&self) -> u64 {
        self.0.lock().successes
    }

    pub fn succeeded(&self) {
        let mut known = self.0.lock();
        known.successes += 1;
        known.streak = None;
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

    pub fn quirks(&self, request: &Request) -> Quirks {
        let known = self.0.lock();
        let mut quirks = known.quirks;
        if request.schema.as_ref().is_some_and(|it| known.refused_schemas.contains(it)) {
            quirks.insert(Quirk::NoSchema);
        }
        quirks
    }

    /// A server may refuse one schema and take the next. Dropping them all would change how
    /// other requests are asked, halfway through their comparison.
    pub fn learn(&self, request: &Request, quirk: Quirk) {
        let mut known = self.0.lock();
        match (quirk, &request.schema) {
            (Quirk::NoSchema, Some(schema)) if known.refused_schemas.contains(schema) => {}
            (Quirk::NoSchema, Some(schema)) => {
                known.refused_schemas.truncate(MAX_SCHEMAS - 1);
                known.refused_schemas.push_front(schema.clone());
            }
            _ => known.quirks.insert(quirk),
        }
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
