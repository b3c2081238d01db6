//! How many slots a bucket offers: enough to reach its rate, and fewer while it is throttled.

use std::time::Duration;

use lathe_domain::model::limits::Limits;

/// The weight of the newest call in a mean.
const WEIGHT: f64 = 0.3;
/// Slots on offer for each that the rate keeps busy on average.
const HEADROOM: f64 = 2.0;
const FIRST_HOLD_SECS: f64 = 3.0;
/// Quick calls would otherwise be left a slot or two, and one slow call would stall the rest.
const MIN_HOLD_SECS: f64 = 1.0;
const MIN_FACTOR: f64 = 0.1;
const RECOVERY: f64 = 0.05;

pub struct Concurrency {
    factor: f64,
    mean_hold_secs: f64,
    mean_tokens: Option<f64>,
}

impl Default for Concurrency {
    fn default() -> Self {
        Self { factor: 1.0, mean_hold_secs: FIRST_HOLD_SECS, mean_tokens: None }
    }
}

impl Concurrency {
    /// `estimate` stands in for the mean tokens of a call until one has been answered.
    pub fn slots(&self, limits: Limits, estimate: u64) -> u32 {
        let tokens = self.mean_tokens.unwrap_or(estimate as f64).max(1.0);
        let by_requests = limits.rpm.map(|rpm| f64::from(rpm.get()));
        let by_tokens = limits.tpm.map(|tpm| f64::from(tpm.get()) / tokens);
        let hold = self.mean_hold_secs.max(MIN_HOLD_SECS);
        let wanted = match by_requests.into_iter().chain(by_tokens).reduce(f64::min) {
            Some(per_minute) => (HEADROOM * per_minute / 60.0 * hold).ceil(),
            None => f64::from(limits.concurrency),
        };
        ((wanted * self.factor).round() as u32).min(limits.concurrency).max(1)
    }

    pub fn answered(&mut self, tokens: u64) {
        let tokens = tokens as f64;
        self.mean_tokens = Some(blend(self.mean_tokens.unwrap_or(tokens), tokens));
        self.factor = (self.factor + RECOVERY).min(1.0);
    }

    pub fn throttled(&mut self) {
        self.factor = (self.factor / 2.0).max(MIN_FACTOR);
    }

    pub fn freed(&mut self, held: Duration) {
        self.mean_hold_secs = blend(self.mean_hold_secs, held.as_secs_f64());
    }
}

fn blend(mean: f64, newest: f64) -> f64 {
    mean + WEIGHT * (newest - mean)
}
