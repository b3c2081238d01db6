//! Limits kept within one process.

use std::time::Duration;

use async_trait::async_trait;
use lathe_domain::model::limits::Limits;
use tokio::time::Instant;

use super::{
    Demand, Limiter, Slot,
    concurrency::Concurrency,
    dispatcher::{Bucket, Dispatchers, Feedback},
    line::Line,
    pace::{Requests, Tokens},
};

/// The limiter of embedded mode.
#[derive(Default)]
pub struct LocalLimiter {
    dispatchers: Dispatchers,
}

impl LocalLimiter {
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait]
impl Limiter for LocalLimiter {
    async fn admit(&self, demand: &Demand) -> Box<dyn Slot> {
        self.dispatchers.admit(demand, LocalBucket::default).await
    }
}

#[derive(Default)]
pub struct LocalBucket {
    requests: Requests,
    tokens: Tokens,
    concurrency: Concurrency,
    back_off_until: Option<Instant>,
}

impl Bucket for LocalBucket {
    async fn serve(&mut self, line: &mut Line, feedback: &[Feedback]) -> Option<Instant> {
        self.serve_within(line.limits()?, line, feedback)
    }
}

impl LocalBucket {
    /// Admits the waiting calls that the limits on concurrency, requests and tokens have room for.
    pub fn serve_within(
        &mut self,
        limits: Limits,
        line: &mut Line,
        feedback: &[Feedback],
    ) -> Option<Instant> {
        let now = Instant::now();
        self.tokens.refill(limits.tpm, now);
        for &feedback in feedback {
            self.learn(feedback);
        }
        if let Some(until) = self.back_off_until.filter(|&until| until > now) {
            return Some(until);
        }
        while let Some(call) = line.next()
            && line.held() < self.concurrency.slots(limits, call.tokens)
        {
            // The request goes last, because governor cannot look without taking.
            if let Some(wait) = self.tokens.wait().or_else(|| self.requests.take(limits.rpm).err())
            {
                return Some(Instant::now() + wait);
            }
            self.tokens.charge(call.tokens as f64);
            line.admit(call.run);
        }
        None
    }

    pub fn back_off(&mut self, wait: Duration) {
        self.back_off_until = self.back_off_until.max(Some(Instant::now() + wait));
    }

    fn learn(&mut self, feedback: Feedback) {
        match feedback {
            Feedback::Answered { estimate, tokens } => {
                self.tokens.charge(tokens as f64 - estimate as f64);
                self.concurrency.answered(tokens);
            }
            Feedback::Throttled { wait } => {
                self.back_off(wait);
                self.concurrency.throttled();
            }
            Feedback::Freed { held } => self.concurrency.freed(held),
            Feedback::Unused { estimate } => self.tokens.charge(-(estimate as f64)),
        }
    }
}
