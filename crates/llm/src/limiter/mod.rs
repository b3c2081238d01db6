//! Admission: a call starts only with a request, its tokens and a concurrency slot in hand.
//!
//! Each bucket in use has one task, its dispatcher, which keeps the line of waiting calls and asks
//! the bucket who may go. So a waiter sleeps until it is admitted, however many there are.

mod concurrency;
mod dispatcher;
mod line;
mod local;
mod pace;
mod quota;
mod redis;

use std::time::Duration;

use async_trait::async_trait;
use lathe_domain::{id::RunId, model::limits::Limits};
use uuid::Uuid;

pub(crate) use self::quota::Paced;
pub use self::{
    local::LocalLimiter,
    redis::{RedisError, RedisLimiter},
};

/// What one attempt at a call needs.
#[derive(Clone, Debug)]
pub struct Demand {
    /// A digest of endpoint, model and key. Runs that agree on it share their limits.
    pub bucket: Uuid,
    /// The root run.
    pub run: RunId,
    pub limits: Limits,
    /// Estimated input plus the output cap.
    pub tokens: u64,
}

/// How an admitted attempt went. After any other failure its estimate stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    /// The provider counted this many tokens against its limit.
    Answered { tokens: u64 },
    /// The provider turned it away, so every call that shares the bucket waits this long.
    Throttled { wait: Duration },
}

#[async_trait]
pub trait Limiter: Send + Sync {
    /// Waits until the attempt may start. Dropping the future takes nothing.
    async fn admit(&self, demand: &Demand) -> Box<dyn Slot>;
}

/// A concurrency slot, freed on drop.
#[async_trait]
pub trait Slot: Send + Sync {
    /// Corrects the estimate, and passes a back-off on to everyone who shares the bucket.
    /// Called at most once; the slot stays held.
    async fn settle(&mut self, settlement: Settlement);
}
