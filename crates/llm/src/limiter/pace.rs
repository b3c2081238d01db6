//! Spreads requests and tokens evenly over time.
//!
//! A provider may enforce a minute's limit by the second, so idle time earns next to no burst.

use std::{num::NonZeroU32, time::Duration};

use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use tokio::time::Instant;

use super::dispatcher::MEMORY;

/// The share of a limit to aim for. The rest absorbs calls that bunch up on their way.
const TARGET: f64 = 0.97;
/// How late a call may start without delaying the next.
const SLACK_SECS: f64 = 0.015;
/// The most that refunds can save up.
const MAX_CREDIT_SECS: f64 = 0.5;

fn per_second(per_minute: NonZeroU32) -> f64 {
    TARGET * f64::from(per_minute.get()) / 60.0
}

/// Paces requests with governor.
#[derive(Default)]
pub struct Requests(Option<Pacer>);

impl Requests {
    /// Takes a request, or says how long until there is one.
    pub fn take(&mut self, rpm: Option<NonZeroU32>) -> Result<(), Duration> {
        let Some(rpm) = rpm else { return Ok(()) };
        let pacer = self.0.get_or_insert_with(|| Pacer::new(rpm));
        if pacer.rpm != rpm {
            // A quota cannot be changed, and the change must not earn a free request.
            *pacer = Pacer::new(rpm);
            pacer.take()?;
        }
        pacer.take()
    }
}

/// governor's burst is a whole number of cells, and the slack is usually a fraction of a request.
/// So a cell stands for a sliver of time, and a request takes an interval's worth.
struct Pacer {
    rpm: NonZeroU32,
    cells_per_request: NonZeroU32,
    governor: RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<std::time::Instant>>,
}

impl Pacer {
    const CELLS_PER_SECOND: NonZeroU32 = NonZeroU32::new(10_000_000).unwrap();

    fn new(rpm: NonZeroU32) -> Self {
        let cells = |secs: f64| (secs * f64::from(Self::CELLS_PER_SECOND.get())) as u32;
        let cells_per_request =
            NonZeroU32::new(cells(per_second(rpm).recip())).unwrap_or(NonZeroU32::MIN);
        let quota = Quota::per_second(Self::CELLS_PER_SECOND)
            .allow_burst(cells_per_request.saturating_add(cells(SLACK_SECS)));
        Self { rpm, cells_per_request, governor: RateLimiter::direct_with_clock(quota, TokioClock) }
    }

    fn take(&self) -> Result<(), Duration> {
        match self.governor.check_n(self.cells_per_request) {
            Ok(Err(not_until)) => Err(not_until.wait_time_from(TokioClock.now())),
            // The burst always covers one request.
            Ok(Ok(())) | Err(_) => Ok(()),
        }
    }
}

/// Keeps governor in step with the timers, also when a test pauses them.
struct TokioClock;

impl Clock for TokioClock {
    type Instant = std::time::Instant;

    fn now(&self) -> Self::Instant {
        Instant::now().into_std()
    }
}

/// Paces tokens in arrears: a call of any size may start once the earlier ones are paid off.
/// So a large call neither waits for a balance it cannot reach nor loses its turn to small ones.
pub struct Tokens {
    /// Tokens a second, if they are limited.
    rate: Option<f64>,
    balance: f64,
    /// The part of the balance that came from refunds, which is kept on top of the slack.
    credit: f64,
    refilled: Instant,
}

impl Default for Tokens {
    fn default() -> Self {
        Self { rate: None, balance: 0.0, credit: 0.0, refilled: Instant::now() }
    }
}

impl Tokens {
    /// Adds what `tpm` has earned since the last refill under a limit.
    pub fn refill(&mut self, tpm: Option<NonZeroU32>, now: Instant) {
        self.rate = tpm.map(per_second);
        if let Some(rate) = self.rate {
            let earned = rate * (now - self.refilled).as_secs_f64();
            self.balance = (self.balance + earned).min(rate * SLACK_SECS + self.credit);
            self.refilled = now;
        }
    }

    /// How long until the debt is paid off, if there is one.
    pub fn wait(&self) -> Option<Duration> {
        let secs = -self.balance / self.rate?;
        (secs > 0.0).then(|| Duration::from_secs_f64(secs.min(MEMORY.as_secs_f64())))
    }

    /// A negative amount is a refund.
    pub fn charge(&mut self, tokens: f64) {
        if let Some(rate) = self.rate {
            self.balance = (self.balance - tokens).min(rate * MAX_CREDIT_SECS);
            self.credit = (self.credit - tokens).min(self.balance).max(0.0);
        }
    }
}
