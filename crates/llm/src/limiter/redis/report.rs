//! What a worker tells `admit.lua` about a bucket, and what it hears back.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use lathe_domain::{id::RunId, model::limits::Limits};
use redis::{FromRedisValue, ParsingError, Value};
use serde::Serialize;
use uuid::Uuid;

use crate::limiter::{
    dispatcher::Feedback,
    line::{Call, Line, Run},
};

/// The most waiters of a run that one report describes, and so that one reply admits.
const MAX_CALLS: usize = 32;
/// The most runs whose waiters it describes. The script reads every worker's at each report, so
/// without a bound its cost would grow with workers times runs.
const MAX_RUNS: usize = 4;

/// Absent values are left out, because Lua's `null` is not `nil`.
#[derive(Serialize)]
pub struct Report {
    worker: Uuid,
    lease: f64,
    /// Without them, the worker has left the bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    limits: Option<ReportedLimits>,
    /// The slots of each run that has any.
    held: BTreeMap<RunId, u32>,
    /// The lines of the runs whose turn is nearest.
    lines: Vec<RunLine>,
    /// Other runs wait too.
    is_partial: bool,
    feedback: Vec<ReportedFeedback>,
}

impl Report {
    pub fn new(worker: Uuid, lease: Duration, line: &Line, feedback: &[Feedback]) -> Self {
        let mut heads: Vec<_> = line.heads().collect();
        let is_partial = heads.len() > MAX_RUNS;
        if is_partial {
            heads.select_nth_unstable_by_key(MAX_RUNS, |(run, call)| run.rank(call));
            heads.truncate(MAX_RUNS);
        }
        // A run's second waiter must not pass the first of a run that is left out.
        let most = if is_partial { 1 } else { usize::MAX };
        Self {
            worker,
            lease: lease.as_secs_f64(),
            limits: line.limits().map(ReportedLimits::from),
            held: line.runs().map(|(id, run)| (id, run.held)).filter(|it| it.1 > 0).collect(),
            lines: heads.iter().map(|(run, head)| RunLine::new(head.run, run, most)).collect(),
            is_partial,
            feedback: feedback.iter().copied().map(ReportedFeedback::from).collect(),
        }
    }
}

#[derive(Serialize)]
struct ReportedLimits {
    #[serde(skip_serializing_if = "Option::is_none")]
    rpm: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tpm: Option<NonZeroU32>,
    concurrency: u32,
}

impl From<Limits> for ReportedLimits {
    fn from(Limits { rpm, tpm, concurrency }: Limits) -> Self {
        Self { rpm, tpm, concurrency }
    }
}

/// This worker's waiters of one run.
#[derive(Serialize)]
struct RunLine {
    run: RunId,
    /// Since its last turn here.
    #[serde(skip_serializing_if = "Option::is_none")]
    rested: Option<f64>,
    waiting: usize,
    calls: Vec<Waiter>,
}

#[derive(Serialize)]
struct Waiter {
    /// An age rather than a time, so that no worker's clock matters.
    waited: f64,
    tokens: u64,
}

impl RunLine {
    fn new(id: RunId, run: &Run, most: usize) -> Self {
        let waiter = |call: &Call| Waiter {
            waited: call.arrived.elapsed().as_secs_f64(),
            tokens: call.tokens,
        };
        let waiting = run.waiting().take(most);
        Self {
            run: id,
            rested: run.turn.map(|turn| turn.elapsed().as_secs_f64()),
            waiting: waiting.len(),
            calls: waiting.take(MAX_CALLS).map(waiter).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum ReportedFeedback {
    Answered { estimate: u64, tokens: u64 },
    Throttled { wait: f64 },
    Freed { held: f64 },
    Unused { estimate: u64 },
}

impl From<Feedback> for ReportedFeedback {
    fn from(feedback: Feedback) -> Self {
        match feedback {
            Feedback::Answered { estimate, tokens } => Self::Answered { estimate, tokens },
            Feedback::Throttled { wait } => Self::Throttled { wait: wait.as_secs_f64() },
            Feedback::Freed { held } => Self::Freed { held: held.as_secs_f64() },
            Feedback::Unused { estimate } => Self::Unused { estimate },
        }
    }
}

pub struct Reply {
    /// The run of each call that may start.
    pub admitted: Vec<RunId>,
    /// How long until the next call is due, if it is this worker's and has a slot.
    pub turn: Option<Duration>,
    /// What is left of the wait that the provider asked for.
    pub back_off: Duration,
    /// How many workers use the bucket.
    pub workers: u32,
}

impl FromRedisValue for Reply {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let (admitted, turn, back_off, workers): (Vec<String>, Option<u64>, u64, u32) =
            FromRedisValue::from_redis_value(value)?;
        let admitted: Result<_, _> = admitted.iter().map(|run| run.parse()).collect();
        Ok(Self {
            admitted: admitted.map_err(|_| ParsingError::from("not the id of a run"))?,
            turn: turn.map(Duration::from_micros),
            back_off: Duration::from_micros(back_off),
            workers,
        })
    }
}
