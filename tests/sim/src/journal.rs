//! What happened in a seed: its trace, its tally and the first promise that it broke.

use std::{collections::BTreeMap, fmt, time::Duration};

use lathe_domain::Timestamp;

lathe_domain::words! {
    pub enum Promise {
        RecordedOnce = "a cell is recorded once",
        Fenced = "no stale attempt changes a task",
        Capped = "the cap holds",
        Stopped = "no task is claimed after a stored stop",
        Cancelled = "a cancelled run stays so",
        PaidOnce = "only a call in flight at a fault is paid for again",
        BoughtOnce = "every reply of a batch is bought once, and booked",
        OnTime = "no task goes on before its timer, unless it is woken",
        LoggedOnce = "a route's requests and labels each count once",
        ChangedOnce = "each change of a route is made once, and has its event",
        Booked = "all that is paid for is booked",
        Ends = "every run ends, and leaves nothing behind",
        SameResult = "a run ends with the result of an undisturbed one",
        Sound = "nothing panics, and no worker is refused",
    }
}

lathe_domain::words! {
    /// What faults lead to. A promise whose occasion never comes has not been tested.
    pub enum Sequel {
        ExpiredLease = "expired lease",
        StaleAttempt = "stale attempt",
        ClaimAfterStop = "claim tried after a stop",
        Resume = "resume",
        ResumeAfterCancel = "resume tried after a cancel",
        SpentBudget = "spent budget",
        MendedCell = "failed cell replaced",
        Repayment = "call paid for again",
        SameResult = "result compared",
        CalledOffBatch = "batch called off",
        Timer = "timer run out",
        Rollout = "rollout audited",
    }
}

/// How often each fault has taken effect, and each sequel come about.
pub type Tally = BTreeMap<&'static str, u64>;

#[derive(Default)]
pub struct Journal {
    /// Milliseconds since the seed began.
    pub now: Timestamp,
    /// Kept only if it is wanted.
    pub trace: Option<Vec<String>>,
    pub tally: Tally,
    pub breach: Option<String>,
}

impl Journal {
    pub fn note(&mut self, what: fmt::Arguments) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{:7.2}  {what}", self.now as f64 / 1e3));
        }
    }

    pub fn count(&mut self, kind: &'static str, about: fmt::Arguments) {
        *self.tally.entry(kind).or_default() += 1;
        self.note(format_args!("** {kind}: {about}"));
    }

    pub fn sequel(&mut self, sequel: Sequel, about: fmt::Arguments) {
        self.count(sequel.as_str(), about);
    }

    pub fn require(&mut self, holds: bool, promise: Promise, evidence: fmt::Arguments) {
        if !holds && self.breach.is_none() {
            self.note(format_args!("!! {evidence}"));
            self.breach = Some(format!("it is not true that {promise}: {evidence}"));
        }
    }
}

/// Enough of an id to tell it from the others in a seed.
pub struct Short<T>(pub T);

impl<T: fmt::Display> fmt::Display for Short<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.0.to_string())
    }
}

pub fn millis(millis: Timestamp) -> Duration {
    Duration::from_millis(millis.unsigned_abs())
}
