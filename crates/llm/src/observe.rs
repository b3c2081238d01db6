//! What an operator is told of a call. A provider's own words may quote the prompt, and stay out.

use std::time::Duration;

use lathe_telemetry::metrics::{CallEnding, METRICS};

use crate::{
    Answer, Endpoint,
    fault::{Fault, Kind},
};

impl Endpoint {
    pub(crate) fn observe_admission(&self, wait: Duration) {
        METRICS.limiter_wait.of([METRICS.model(&self.model)]).observe(wait.as_secs_f64());
    }

    /// `None` for an attempt that was dropped.
    pub(crate) fn observe_attempt(&self, attempt: Option<&Result<Answer, Fault>>) {
        let model = METRICS.model(&self.model);
        let outcome = match attempt {
            None => CallEnding::Dropped,
            Some(Ok(_)) => CallEnding::Answered,
            Some(Err(fault)) => match fault.kind {
                Kind::Unreachable | Kind::Transient | Kind::Overloaded => CallEnding::Unavailable,
                Kind::TimedOut => CallEnding::TimedOut,
                Kind::Throttled => CallEnding::Throttled,
                Kind::Flawed(_) | Kind::Rejected => CallEnding::Rejected,
                Kind::Quota | Kind::Configuration => CallEnding::Blocked,
            },
        };
        METRICS.call_attempts.of([model, outcome.as_str()]).inc();
        if let Some(Ok(Answer { latency, .. })) = attempt {
            METRICS.call_duration.of([model]).observe(latency.as_secs_f64());
            tracing::debug!(model, latency_ms = latency.as_millis() as u64, "a call is answered");
        } else {
            tracing::info!(model, outcome = outcome.as_str(), "an attempt at a call has failed");
        }
    }
}
