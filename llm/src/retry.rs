//! After a failed attempt: try again, give up on the row, or stop the run.

use std::time::Duration;

use lathe_domain::{
    model::{Model, reply::Flaw},
    run::{Cause, Reason},
};
use tokio::time::Instant;

use crate::{
    fault::{Fault, Kind},
    health::Health,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// A provider that asks for more patience than this has closed for the day.
pub const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub enum CallError {
    /// Permission ended before an attempt could start.
    Withdrawn,
    /// It was in flight, and was given up on an order to abort.
    Dropped,
    /// The provider turned the request down unpaid, for a cause that the prompt is answerable for.
    Flawed(Flaw, String),
    /// This call failed while the model answered others.
    Failed(String),
    /// This call spent its attempts on errors, and no other call got through meanwhile. Either
    /// the model is down, or the row is bad and was the only one left.
    Unanswered(Cause),
    /// No call can succeed until someone has seen to the cause.
    Blocked(Cause),
}

/// How far one call has come.
pub struct Retries<'a> {
    model: &'a Model,
    /// How a message names the model.
    title: &'a str,
    health: &'a Health,
    failures: u32,
    /// The model's successes when this call first failed, and when it last did.
    successes: Option<(u64, u64)>,
    throttled_since: Option<Instant>,
}

impl<'a> Retries<'a> {
    pub fn new(model: &'a Model, title: &'a str, health: &'a Health) -> Self {
        Self { model, title, health, failures: 0, successes: None, throttled_since: None }
    }

    /// How long to wait before the next attempt, or why there will be none.
    pub fn next_attempt(&mut self, fault: Fault) -> Result<Duration, CallError> {
        let title = self.title;
        let cause = |reason, remedy: &str| {
            Cause::new(reason, format!("{title}: {}{remedy}", fault.message))
        };
        let kind = match fault.kind {
            Kind::TimedOut if self.model.deadline_is_final => Kind::Rejected,
            kind => kind,
        };
        let advice = match (kind, &self.model.program) {
            (Kind::Unreachable, None) => " (check base_url, and that its server is up)",
            _ => "",
        };
        let successes = self.health.successes();
        let is_first = self.successes.is_none();
        let (at_first, at_last) = self.successes.unwrap_or((successes, successes));
        self.successes = Some((at_first, successes));

        match (kind, fault.wait) {
            (Kind::TooLong, _) => return Err(CallError::Flawed(Flaw::TooLong, fault.message)),
            (Kind::Filtered, _) => return Err(CallError::Flawed(Flaw::Refused, fault.message)),
            (Kind::Quota, _) => return Err(CallError::Blocked(cause(Reason::Quota, ""))),
            (Kind::Configuration, _) => {
                let remedy = match self.model.program {
                    Some(_) => "",
                    None => " (check base_url, name and the key in api_key_env)",
                };
                return Err(CallError::Blocked(cause(Reason::Configuration, remedy)));
            }
            // Being told to wait is no failure, as long as the wait comes to an end.
            (Kind::Throttled, Some(wait)) => {
                if successes > at_last {
                    self.throttled_since = None;
                }
                let waited = self.throttled_since.get_or_insert_with(Instant::now).elapsed();
                return match waited.saturating_add(wait) > LONGEST_WAIT {
                    true => {
                        Err(CallError::Blocked(cause(Reason::Quota, " (it asks for a long wait)")))
                    }
                    false => Ok(wait.max(Duration::from_millis(50))),
                };
            }
            (Kind::Throttled, None) if successes > at_last => return Ok(backoff(0)),
            _ => {}
        }

        if is_first && self.all_calls_fail() {
            let reason =
                if kind == Kind::Rejected { Reason::Configuration } else { Reason::Outage };
            return Err(unanswered(kind, cause(reason, advice)));
        }
        self.failures += 1;
        if kind != Kind::Rejected && self.failures <= self.model.retries {
            let hint = fault.wait.unwrap_or_default().min(LONGEST_WAIT);
            return Ok(backoff(self.failures - 1).max(hint));
        }
        let others_got_through = match kind {
            Kind::Rejected => true,
            // A connection is refused to every row alike.
            Kind::Unreachable | Kind::Throttled => successes > at_last,
            _ => successes > at_first,
        };
        if others_got_through {
            return Err(CallError::Failed(fault.message));
        }
        self.health.reported();
        Err(unanswered(kind, cause(Reason::Outage, advice)))
    }

    /// A retry queues behind every other row's first attempt, so on a large dataset no call would
    /// spend its attempts for a long time. Row after row failing for as long is the same news.
    fn all_calls_fail(&self) -> bool {
        let (calls, lasting) = self.health.failed();
        let all_backoffs = FIRST_BACKOFF * (2u32.pow(self.model.retries) - 1);
        let is_down =
            calls > self.model.settings.limits.concurrency.max(4) && lasting > all_backoffs;
        if is_down {
            self.health.reported();
        }
        is_down
    }
}

/// Only an error that the server chose can be down to the row.
fn unanswered(kind: Kind, cause: Cause) -> CallError {
    match kind {
        Kind::Transient | Kind::TimedOut | Kind::Rejected => CallError::Unanswered(cause),
        _ => CallError::Blocked(cause),
    }
}

fn backoff(earlier_retries: u32) -> Duration {
    FIRST_BACKOFF * 2u32.pow(earlier_retries) + FIRST_BACKOFF.mul_f64(fastrand::f64())
}
