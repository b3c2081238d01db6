//! Limits kept across a fleet of workers, in Redis.
//!
//! A worker's dispatcher sends `admit.lua` one report for all of its calls on a bucket. The script
//! admits those whose turn it is, and tells the worker that is next when to report.

mod bucket;
mod report;
mod session;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use self::{bucket::RedisBucket, session::Session};
use super::{Demand, Limiter, Slot, dispatcher::Dispatchers};

/// Neither variant quotes the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum RedisError {
    #[error("the Redis URL is malformed ({0}); write redis://USER:PASSWORD@HOST:PORT/DATABASE")]
    MalformedUrl(String),
    #[error("Redis is unavailable: {0}")]
    Unavailable(String),
}

impl RedisError {
    fn malformed_url(cause: impl ToString) -> Self {
        Self::MalformedUrl(cause.to_string())
    }

    fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }
}

/// The limiter of one worker in a cluster. While Redis is away, it keeps to a cautious share of
/// each limit by itself.
pub struct RedisLimiter {
    session: Arc<Session>,
    dispatchers: Arc<Dispatchers>,
    listener: OnceLock<AbortOnDropHandle<()>>,
}

impl RedisLimiter {
    /// Connects on first use. If this worker dies, its slots are free again after `lease`.
    /// For `rediss://`, `ca_pem` takes the place of the system's authorities.
    pub fn new(url: &str, ca_pem: Option<&str>, lease: Duration) -> Result<Self, RedisError> {
        let session = Arc::new(Session::new(url, ca_pem, lease)?);
        Ok(Self { session, dispatchers: Arc::default(), listener: OnceLock::new() })
    }

    /// Adds to a count that the fleet shares for two days, and returns it. A new one begins at `start`.
    pub async fn add(&self, count: Uuid, start: u64, amount: u64) -> Result<u64, RedisError> {
        self.session.add(count, start, amount).await
    }

    /// Whether Redis can be used right now.
    pub async fn check(&self) -> Result<(), RedisError> {
        self.session.check().await.map(drop)
    }
}

#[async_trait]
impl Limiter for RedisLimiter {
    async fn admit(&self, demand: &Demand) -> Box<dyn Slot> {
        self.listener.get_or_init(|| {
            AbortOnDropHandle::new(tokio::spawn(
                self.session.clone().listen(self.dispatchers.clone()),
            ))
        });
        let open = || RedisBucket::new(demand.bucket, self.session.clone());
        self.dispatchers.admit(demand, open).await
    }
}
