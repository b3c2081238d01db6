//! Workflows: `(state, event) → (state, effects)`, with no clock, randomness or I/O of their own.
//!
//! A workflow is written as straight-line code. On every event it runs from its current step, and
//! [`Context::ask`] either returns an answer that has come, or emits the effect that will bring it
//! and breaks off. So there is one path for starting, going on and resuming.

pub mod artifact;
pub mod comparison;
mod context;
mod experiment;
pub mod external;
pub mod fusion;
mod lineup;
pub mod optimization;
mod recorder;

use std::collections::BTreeMap;

pub use comparison::Comparison;
pub use context::Context;
use context::{Ask, Break};
pub use experiment::{Experiment, is_covered};
pub use external::External;
pub use fusion::Fusion;
use lathe_domain::{
    Timestamp,
    dataset::split::Span,
    id::{RunId, VersionId},
    ledger::HoldBack,
    run::{Cause, Kind, Reason, State},
    stats::looks_at,
    version::Version,
};
pub use lineup::Lineup;
pub use optimization::Optimization;
use recorder::Recorder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{query::Query, search::log::Entry, task::Task, workflow::artifact::Artifact};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Workflow {
    Optimization(Box<Optimization>),
    Experiment(Box<Experiment>),
    Fusion(Box<Fusion>),
    Comparison(Box<Comparison>),
    External(Box<External>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Started,
    Resumed,
    /// The budget has only what was held back left, so some tasks will not end before a resume.
    Exhausted(Cause),
    /// From the program that one of its tasks runs.
    Requested(Box<external::MethodRequest>),
    /// The task that answers this ask has only its slowest calls left.
    Lingering {
        key: String,
    },
    /// May be delivered more than once.
    Answered {
        key: String,
        retries: u32,
        answer: Result<Value, Cause>,
    },
}

/// What the coordinator does for a workflow, in order, in the transaction that stores its state.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Answered by an event with the same key and `retries`, which counts its earlier failures.
    Ask {
        key: String,
        retries: u32,
        need: Need,
    },
    /// Drops the task of an ask, with its calls in flight.
    Withdraw {
        key: String,
        retries: u32,
    },
    Freeze(Box<Version>),
    Keep(Artifact),
    /// Adds a line to the run's history.
    Note(String),
    /// Adds an entry to a search's log, where it can be found again by its id.
    Log {
        id: Option<String>,
        entry: Entry,
    },
    /// Keeps so much of the budget for the test. Only a root that has asked for this hears
    /// [`Event::Exhausted`]; any other is simply stopped.
    HoldBack(HoldBack),
    /// Keeps the replies that the tree has had on its test from being used again.
    DiscardTestReplies,
    /// Records a failed cell wherever the span has none.
    WriteOff {
        span: Span,
        error: String,
    },
    /// `Completed` hands `result` to the parent, and `Stopped` stops the whole tree.
    End {
        state: State,
        cause: Cause,
        result: Value,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Task(Task),
    Child { name: String, workflow: Workflow },
    Query(Query),
}

/// What any search hands to its parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub best: VersionId,
    /// The searches that it went on from, whose spending is its own too.
    pub forebears: Vec<RunId>,
    /// The search paid for calls that we did not see.
    pub spent_elsewhere: bool,
}

impl Choice {
    fn of(best: VersionId) -> Self {
        Self { best, forebears: Vec::new(), spent_elsewhere: false }
    }
}

/// The fewest and the most calls that a run may pay for, re-asks aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallRange {
    pub least: u64,
    pub most: u64,
}

/// A workflow with its open asks: the whole state of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub workflow: Workflow,
    pub warnings: Vec<String>,
    asks: BTreeMap<String, Ask>,
    exhausted: Option<Cause>,
    recorder: Recorder,
}

impl Workflow {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Optimization(_) => Kind::Optimization,
            Self::Experiment(_) => Kind::Experiment,
            Self::Fusion(_) => Kind::Fusion,
            Self::Comparison(_) => Kind::Comparison,
            Self::External(_) => Kind::External,
        }
    }

    pub fn forecast(&self) -> CallRange {
        let (own, (alternatives, each)) =
            (self.forecast_of_its_model(), self.forecast_of_alternatives());
        CallRange {
            least: own.least + alternatives * each.least,
            most: own.most + alternatives * each.most,
        }
    }

    /// How many there are, and the calls that trying one takes.
    pub fn forecast_of_alternatives(&self) -> (u64, CallRange) {
        match self {
            Self::Optimization(search) => {
                (search.design.alternatives.len() as u64, search.forecast_of_an_alternative())
            }
            Self::Experiment(it) => {
                (it.lineup.as_ref().map_or(0, Lineup::size), self.forecast_of_its_model())
            }
            Self::Fusion(_) | Self::Comparison(_) | Self::External(_) => {
                (0, CallRange { least: 0, most: 0 })
            }
        }
    }

    pub fn forecast_of_its_model(&self) -> CallRange {
        match self {
            Self::Optimization(optimization) => optimization.forecast(),
            Self::Fusion(fusion) => fusion.forecast(),
            Self::Comparison(comparison) => comparison.forecast(),
            Self::External(external) => external.forecast(),
            Self::Experiment(experiment) => {
                let calls = experiment.scoring.calls(experiment.span.len());
                CallRange { least: calls, most: calls }
            }
        }
    }

    /// The version that a search starts from.
    pub fn baseline(&self) -> Option<VersionId> {
        match self {
            Self::Optimization(search) => search.design.start,
            Self::Comparison(comparison) => Some(comparison.baseline),
            Self::Experiment(_) | Self::Fusion(_) | Self::External(_) => None,
        }
    }

    /// The version to take away. A search's is its best, unless that has lost on test.
    pub fn result(&self) -> Option<VersionId> {
        match self {
            Self::Optimization(search) => search.result(),
            Self::Comparison(comparison) => comparison.result(),
            Self::Experiment(experiment) => Some(experiment.version),
            Self::External(search) => search.choice.as_ref().map(|choice| choice.best),
            Self::Fusion(_) => None,
        }
    }

    /// How many looks at its test rows its verdict allows for, once it has one.
    pub fn looks(&self) -> Option<u32> {
        match self {
            Self::Optimization(search) => {
                // A test of release 0.1.0 counted its looks, but did not allow for them.
                search.test.as_ref().map(|test| looks_at(test.gain.confidence))
            }
            Self::Comparison(comparison) => comparison.standings.as_ref().map(|test| test.looks),
            Self::Experiment(_) | Self::Fusion(_) | Self::External(_) => None,
        }
    }

    /// Whether a completed run has something left to try again.
    pub fn has_loose_ends(&self) -> bool {
        match self {
            Self::Experiment(experiment) => experiment.has_failed_cells(),
            _ => false,
        }
    }

    /// How many rows the run itself records cells for, and how many for each.
    pub fn cells(&self) -> (u32, u32) {
        match self {
            Self::Experiment(it) => (it.span.len(), it.scoring.repetitions),
            _ => (0, 1),
        }
    }
}

impl Machine {
    pub fn new(workflow: Workflow, warnings: Vec<String>) -> Self {
        Self {
            workflow,
            warnings,
            asks: BTreeMap::new(),
            exhausted: None,
            recorder: Recorder::default(),
        }
    }

    /// The hash of the last entry in its log, if it is a search.
    pub fn log_head(&self) -> Option<String> {
        self.recorder.chain.head.clone()
    }

    /// Returns whether any of them is news.
    pub fn warn(&mut self, warnings: impl IntoIterator<Item = String>) -> bool {
        let known = self.warnings.len();
        warnings.into_iter().for_each(|warning| context::warn(&mut self.warnings, warning));
        self.warnings.len() > known
    }

    pub fn handle(&mut self, run: RunId, name: &str, now: Timestamp, event: Event) -> Vec<Effect> {
        let mut effects = self.step(run, name, now, event.clone());
        effects.extend(self.recorder.observe(run, &event, &self.workflow, &effects));
        effects
    }

    fn step(&mut self, run: RunId, name: &str, now: Timestamp, event: Event) -> Vec<Effect> {
        match &event {
            Event::Exhausted(cause) => drop(self.exhausted.get_or_insert_with(|| cause.clone())),
            Event::Resumed => self.exhausted = None,
            Event::Started
            | Event::Requested(_)
            | Event::Lingering { .. }
            | Event::Answered { .. } => {}
        }
        let mut cx = Context::new(run, name, now, &mut self.asks, &mut self.warnings);
        cx.exhausted.clone_from(&self.exhausted);
        cx.receive(event);
        let progress = match &mut self.workflow {
            Workflow::Optimization(optimization) => optimization.advance(&mut cx),
            Workflow::Experiment(experiment) => experiment.advance(&mut cx),
            Workflow::Fusion(fusion) => fusion.advance(&mut cx),
            Workflow::Comparison(comparison) => comparison.advance(&mut cx),
            Workflow::External(external) => external.advance(&mut cx),
        };
        let (state, cause, result) = match progress {
            Err(Break::Waiting) => return cx.into_effects(),
            Ok((reason, result)) => (State::Completed, reason.into(), result),
            Err(Break::Stop(cause)) => (State::Stopped, cause, Value::Null),
            // A child that the run cannot do without was cancelled.
            Err(Break::Fail(cause)) if cause.reason == Reason::User => {
                (State::Cancelled, cause, Value::Null)
            }
            Err(Break::Fail(cause)) => (State::Failed, cause, Value::Null),
        };
        cx.emit(Effect::End { state, cause, result });
        cx.into_effects()
    }
}

/// Tells an ask's attempts apart in the ids of its tasks and children.
pub fn attempt_key(key: &str, retries: u32) -> String {
    format!("{key}#{retries}")
}
