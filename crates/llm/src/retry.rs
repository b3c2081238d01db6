//! After a failed attempt: try again, give up on the row, or stop the run.

use std::time::Duration;

use lathe_domain::{
    model::{Model, reply::Flaw},
    run::{Cause, Reason},
};
use tokio::time::Instant;

use crate::{
    Rejection,
    fault::{Fault, Kind},
    health::Health,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// The longest pause for a provider that turns calls away without saying for how long.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub enum CallError {
    /// Permission ended before an attempt could start.
    Withdrawn,
    /// The call was in flight, and was given up on an order to abort.
    Dropped,
    /// The provider sent an error in a reply's place, for a cause that the prompt is answerable for.
    Flawed(Flaw, String),
    /// A model's server objects to the request. Its row may be at fault, or its parameters.
    Rejected(Rejection),
    /// This call failed while the model answered others.
    Failed(String),
    /// This call spent its attempts on errors, and no other call got through meanwhile. Either
    /// the model is down, or the row is bad and was the only one left.
    Unanswered(Cause),
    /// No call can succeed until someone has seen to the cause.
    Blocked(Cause),
}

/// How long to wait before the next attempt.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub own: Duration,
    /// Set if the provider has turned the call away: for how long every other call is held back.
    pub shared: Option<Duration>,
}

/// How far one call has come.
pub struct Retries<'a> {
    model: &'a Model,
    /// How a message names the model.
    title: &'a str,
    health: &'a Health,
    /// When the call's task began. Trouble before that has had its stop, and been resumed from.
    since: Instant,
    failures: u32,
    /// The model's successes when this call first failed, and when it last did.
    successes: Option<(u64, u64)>,
    /// When this call was first turned away.
    turned_away: Option<Instant>,
}

impl<'a> Retries<'a> {
    pub fn new(model: &'a Model, title: &'a str, health: &'a Health, since: Instant) -> Self {
        Self { model, title, health, since, failures: 0, successes: None, turned_away: None }
    }

    /// How long to wait before the next attempt, or why there will be none.
    ///
    /// | The fault | What follows |
    /// |---|---|
    /// | Flawed | It stands in for the reply |
    /// | Quota, configuration | The run stops |
    /// | Throttled, overloaded | A wait that uses no attempt, until the model's patience ends |
    /// | Rejected by a program, or past a deadline that is final | The row fails |
    /// | Any other | Up to `retries` more attempts. Then the row fails if other calls got through meanwhile, and the run stops if none did |
    pub fn next_attempt(&mut self, fault: Fault) -> Result<Wait, CallError> {
        let is_program = self.model.program.is_some();
        match fault.kind {
            Kind::Flawed(flaw) => Err(CallError::Flawed(flaw, fault.message)),
            Kind::Quota => Err(CallError::Blocked(self.cause(Reason::Quota, &fault, ""))),
            Kind::Configuration => {
                let remedy = " (check base_url, name and the key in api_key_env)";
                let remedy = if is_program { "" } else { remedy };
                Err(CallError::Blocked(self.cause(Reason::Configuration, &fault, remedy)))
            }
            Kind::Throttled | Kind::Overloaded => self.wait_out(&fault),
            Kind::TimedOut if self.model.deadline_is_final => self.retry(Kind::Rejected, fault),
            kind => self.retry(kind, fault),
        }
    }

    /// Without a word from the provider, the pause is half as long as the trouble has lasted. So a
    /// single refusal holds nobody up, and minutes of them cost a few dozen requests.
    fn wait_out(&mut self, fault: &Fault) -> Result<Wait, CallError> {
        let patience = self.model.patience();
        let asked = fault.wait.unwrap_or_default();
        let lasting = self.health.turned_away(asked.min(patience)).min(self.since.elapsed());
        if lasting.saturating_add(asked) > patience {
            let advice =
                format!(" (lathe waits {} s at most; see max_wait_seconds)", patience.as_secs());
            return Err(match fault.kind {
                Kind::Overloaded => {
                    CallError::Unanswered(self.cause(Reason::Outage, fault, &advice))
                }
                _ => CallError::Blocked(self.cause(Reason::Quota, fault, &advice)),
            });
        }
        let pause = |lasting: Duration| (lasting / 2).min(LONGEST_PAUSE);
        let own = self.turned_away.get_or_insert_with(Instant::now).elapsed();
        Ok(match fault.wait {
            Some(wait) => Wait { own: wait.max(Duration::from_millis(50)), shared: Some(wait) },
            None => Wait { own: pause(own).max(backoff(0)), shared: Some(pause(lasting)) },
        })
    }

    fn retry(&mut self, kind: Kind, fault: Fault) -> Result<Wait, CallError> {
        let advice = match (kind, &self.model.program) {
            (Kind::Unreachable, None) => " (check base_url, and that its server is up)",
            _ => "",
        };
        let successes = self.health.successes();
        let is_first = self.successes.is_none();
        let (at_first, at_last) = self.successes.unwrap_or((successes, successes));
        self.successes = Some((at_first, successes));

        if is_first && self.all_calls_fail() {
            let reason =
                if kind == Kind::Rejected { Reason::Configuration } else { Reason::Outage };
            return Err(unanswered(kind, self.cause(reason, &fault, advice)));
        }
        self.failures += 1;
        if kind != Kind::Rejected && self.failures <= self.model.retries {
            let hint = fault.wait.unwrap_or_default().min(self.model.patience());
            return Ok(Wait { own: backoff(self.failures - 1).max(hint), shared: None });
        }
        let others_got_through = match kind {
            Kind::Rejected => true,
            // A connection is refused to every row alike.
            Kind::Unreachable => successes > at_last,
            _ => successes > at_first,
        };
        if others_got_through {
            return Err(CallError::Failed(fault.message));
        }
        self.health.reported();
        Err(unanswered(kind, self.cause(Reason::Outage, &fault, advice)))
    }

    fn cause(&self, reason: Reason, fault: &Fault, remedy: &str) -> Cause {
        Cause::new(reason, format!("{}: {}{remedy}", self.title, fault.message))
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
