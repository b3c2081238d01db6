//! A bucket kept in Redis, with a local one to fall back on.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use lathe_domain::model::limits::Limits;
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    RedisError,
    session::{Connection, Session},
};
use crate::limiter::{
    dispatcher::{Bucket, Feedback},
    line::Line,
    local::LocalBucket,
};

/// How often a worker with waiters reports unprompted. That keeps their place, and makes up for a
/// lost message or a worker that died when it was its turn.
const REMINDER: Duration = Duration::from_millis(250);
/// Without Redis a worker cannot see who else starts, so it assumes at least this many.
const MIN_WORKERS: u32 = 4;

pub struct RedisBucket {
    id: Uuid,
    session: Arc<Session>,
    /// Kept while calls are about, because the pool spends a round trip on each loan.
    connection: Option<Connection>,
    workers: u32,
    fallback: LocalBucket,
}

impl RedisBucket {
    pub fn new(id: Uuid, session: Arc<Session>) -> Self {
        Self { id, session, connection: None, workers: 0, fallback: LocalBucket::default() }
    }

    async fn serve_shared(
        &mut self,
        line: &mut Line,
        feedback: &[Feedback],
    ) -> Result<Option<Instant>, RedisError> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.session.connection().await?,
        };
        let reply = self.session.report(&mut connection, self.id, line, feedback).await?;
        self.connection = line.limits().map(|_| connection);
        self.workers = reply.workers;
        self.fallback.back_off(reply.back_off);
        for run in reply.admitted {
            line.admit(run);
        }

        let reminder = line.next().map(|_| REMINDER);
        let renewal = line.limits().map(|_| self.session.lease / 3);
        let wait = [reply.turn, reminder, renewal].into_iter().flatten().min();
        Ok(wait.map(|wait| Instant::now() + wait))
    }

    fn serve_alone(&mut self, line: &mut Line, feedback: &[Feedback]) -> Option<Instant> {
        self.connection = None;
        let share = share_of(line.limits()?, self.workers.max(MIN_WORKERS));
        self.fallback.serve_within(share, line, feedback)
    }
}

impl Bucket for RedisBucket {
    async fn serve(&mut self, line: &mut Line, feedback: &[Feedback]) -> Option<Instant> {
        if !self.session.is_away() {
            match self.serve_shared(line, feedback).await {
                Ok(due) => return due,
                Err(error) => self.session.mark_away(&error),
            }
        }
        self.serve_alone(line, feedback)
    }
}

/// One worker's part of the limits, which is never nothing.
fn share_of(limits: Limits, workers: u32) -> Limits {
    let part = |rate: NonZeroU32| NonZeroU32::new(rate.get() / workers).unwrap_or(NonZeroU32::MIN);
    Limits {
        rpm: limits.rpm.map(part),
        tpm: limits.tpm.map(part),
        concurrency: (limits.concurrency / workers).max(1),
    }
}
