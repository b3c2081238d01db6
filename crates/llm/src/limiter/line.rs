//! The calls of this process that wait for a bucket or hold its slots, and whose turn it is.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use lathe_domain::{id::RunId, model::limits::Limits};
use tokio::{sync::oneshot, time::Instant};

/// How long limits stay in force after their last call, so that they hold between two calls.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Call {
    /// Counts up in order of arrival.
    pub number: u64,
    pub run: RunId,
    pub limits: Limits,
    pub tokens: u64,
    pub arrived: Instant,
}

#[derive(Default)]
pub struct Line {
    runs: HashMap<RunId, Run>,
    in_force: Vec<InForce>,
}

#[derive(Default)]
pub struct Run {
    pub held: u32,
    /// When it was last given a slot.
    pub turn: Option<Instant>,
    waiting: BTreeMap<u64, (Call, oneshot::Sender<()>)>,
}

impl Run {
    /// The lowest goes first, so live requests do. A run's wait starts anew at each of its turns,
    /// or those with many waiters would keep a newcomer out for as long as they had any.
    pub fn rank(&self, head: &Call) -> impl Ord + use<> {
        (head.run != RunId::LIVE, self.held, self.turn.max(Some(head.arrived)), head.number)
    }

    /// First come, first.
    pub fn waiting(&self) -> impl ExactSizeIterator<Item = &Call> {
        self.waiting.values().map(|(call, _)| call)
    }
}

struct InForce {
    limits: Limits,
    calls: usize,
    last_left: Instant,
}

impl InForce {
    fn lapses(&self) -> Option<Instant> {
        (self.calls == 0).then(|| self.last_left + LINGER)
    }
}

impl Line {
    pub fn join(&mut self, call: Call, admitted: oneshot::Sender<()>) {
        self.runs.entry(call.run).or_default().waiting.insert(call.number, (call, admitted));
        match self.in_force.iter_mut().find(|entry| entry.limits == call.limits) {
            Some(entry) => entry.calls += 1,
            None => {
                self.in_force.push(InForce {
                    limits: call.limits,
                    calls: 1,
                    last_left: call.arrived,
                });
            }
        }
    }

    /// Removes a call, and says whether it held a slot.
    pub fn leave(&mut self, call: &Call) -> bool {
        let Some(run) = self.runs.get_mut(&call.run) else { return false };
        let held = run.waiting.remove(&call.number).is_none();
        run.held -= u32::from(held);
        if run.held == 0 && run.waiting.is_empty() {
            self.runs.remove(&call.run);
        }
        if let Some(entry) = self.in_force.iter_mut().find(|entry| entry.limits == call.limits) {
            entry.calls -= 1;
            entry.last_left = Instant::now();
        }
        held
    }

    /// The longest waiter of the run that holds the fewest slots, and then has waited longest.
    pub fn next(&self) -> Option<Call> {
        self.heads().min_by_key(|(run, call)| run.rank(call)).map(|(_, call)| *call)
    }

    /// The runs that wait, each with its longest waiter.
    pub fn heads(&self) -> impl Iterator<Item = (&Run, &Call)> {
        self.runs.values().filter_map(|run| Some((run, run.waiting().next()?)))
    }

    /// Gives a slot to the run's longest waiter.
    pub fn admit(&mut self, run: RunId) {
        if let Some(run) = self.runs.get_mut(&run)
            && let Some((_, (_, admitted))) = run.waiting.pop_first()
        {
            (run.held, run.turn) = (run.held + 1, Some(Instant::now()));
            // A waiter that has just given up is about to leave, which frees the slot.
            admitted.send(()).ok();
        }
    }

    pub fn runs(&self) -> impl Iterator<Item = (RunId, &Run)> {
        self.runs.iter().map(|(&id, run)| (id, run))
    }

    pub fn held(&self) -> u32 {
        self.runs.values().map(|run| run.held).sum()
    }

    /// The lowest of each limit in force, or `None` if the bucket is not in use.
    pub fn limits(&self) -> Option<Limits> {
        self.in_force.iter().map(|entry| entry.limits).reduce(|a, b| Limits {
            rpm: a.rpm.into_iter().chain(b.rpm).min(),
            tpm: a.tpm.into_iter().chain(b.tpm).min(),
            concurrency: a.concurrency.min(b.concurrency),
        })
    }

    /// Forgets limits that have lapsed, and says when the next will.
    pub fn lapse(&mut self, now: Instant) -> Option<Instant> {
        self.in_force.retain(|entry| entry.lapses().is_none_or(|at| at > now));
        self.in_force.iter().filter_map(InForce::lapses).min()
    }
}
