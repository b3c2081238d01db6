//! The work that goes to workers, and what comes back.

use lathe_domain::prompt::retrieval::Pool;
use lathe_domain::{
    dataset::{Row, split::Span},
    id::{CallId, Fingerprint, Lease, RunId, TaskId, VersionId},
    ledger::{Amount, Budget},
    model::{
        Model,
        call::{Account, Call, Tokens},
        reply::Reply,
    },
    run::Cause,
    scoring::{Scoring, cell::Cell, judge::Judge},
    ticket::TaskKind,
    version::Version,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::search::rules::Inquiry;
use crate::{
    fusion::Step,
    job::{Role, method::Launch},
    search::{
        analysis::{Analysis, Draft, Rewrite},
        evidence::Sample,
    },
};

/// A task as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Slice(Box<Slice>),
    Consult(Box<Consult>),
    Fusion(Box<Step>),
    Launch(Box<Launch>),
    Embed(Box<PoolRange>),
}

/// Some rows of a pool, by their places in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolRange {
    pub pool: Pool,
    pub start: u32,
    pub end: u32,
}

/// Some cells of an experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    pub version: VersionId,
    pub span: Span,
    pub scoring: Scoring,
    /// Whether replies that other runs paid for may be used.
    pub reuse: bool,
    /// The rows of the whole part that the slice is from. A few of those may fail, and the
    /// experiment still have a score.
    pub whole: u32,
}

/// A question for the optimizer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "a task holds one, boxed")]
pub enum Consult {
    Draft(Draft),
    Analyze(Analysis),
    Rewrite(Rewrite),
    Rule(Inquiry),
    /// Word a rewrite, with these training rows, as a fusion's input.
    Commission {
        rewrite: Rewrite,
        samples: Vec<Sample>,
    },
    /// Check what that fusion's seats wrote.
    Vet {
        rewrite: Rewrite,
        texts: Vec<Option<String>>,
    },
}

impl Task {
    pub fn kind(&self) -> TaskKind {
        match self {
            Self::Slice(_) | Self::Embed(_) => TaskKind::Experiment,
            Self::Consult(consult) => match **consult {
                Consult::Analyze(_) => TaskKind::Analyze,
                _ => TaskKind::Generate,
            },
            Self::Fusion(_) | Self::Launch(_) => TaskKind::Generate,
        }
    }

    /// What its calls are booked under.
    pub fn account(&self, model: &Model) -> Account {
        Account { role: self.role().account(model), phase: self.phase().into() }
    }

    pub fn phase(&self) -> &'static str {
        match self {
            Self::Slice(slice) => slice.span.part.as_str(),
            Self::Embed(_) => "pool",
            _ => self.kind().as_str(),
        }
    }

    pub fn role(&self) -> Role {
        match self {
            Self::Slice(_) => Role::Task,
            Self::Embed(_) => Role::Embedder,
            Self::Consult(_) | Self::Launch(_) => Role::Optimizer,
            Self::Fusion(step) => Role::Seat(step.seat()),
        }
    }
}

/// All that a worker needs to perform a task, bar the key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub lease: Lease,
    pub run: RunId,
    pub root: RunId,
    /// The step that the task performs, from which its calls' ids derive.
    pub key: String,
    /// How often that step has failed and been resumed.
    pub retries: u32,
    /// How often this task has stopped its run since it last made progress.
    pub halts: u32,
    pub model: Model,
    /// The roles whose adaptations are settled in this tree.
    pub settled: Vec<String>,
    pub account: Account,
    pub budget: Budget,
    pub work: Work,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Cells(Box<SliceWork>),
    Consult(Box<Consult>),
    Fusion(Box<Step>),
    Launch(Box<Launch>),
    /// The texts of the pool's rows that lack an embedding, by their places.
    Embed(Vec<(u32, String)>),
}

/// A slice, with the cells that it still lacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SliceWork {
    pub slice: Slice,
    /// With the model as the job has it now.
    pub version: Version,
    pub judges: Vec<Judge>,
    /// Set if the version needs one.
    pub embedder: Option<Model>,
    pub rows: Vec<PendingRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRow {
    pub position: u32,
    /// The row's place in its file.
    pub number: u32,
    pub group: u64,
    pub fields: Row,
    /// The repetitions to run, each with whether it has failed before.
    pub repetitions: Vec<(u32, bool)>,
}

/// A call that a worker is about to make, unless its reply is on record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    pub id: CallId,
    pub fingerprint: Fingerprint,
}

/// A reply from the record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recalled {
    pub receipt: Uuid,
    pub reply: Reply,
    pub tokens: Tokens,
    pub latency_ms: u32,
    /// Another run paid for it.
    pub reused: bool,
}

/// Something to commit before the worker goes on. It counts whichever attempt it comes from,
/// since it has been paid for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallRecord {
    pub task: TaskId,
    pub run: RunId,
    pub root: RunId,
    pub call: Option<Call>,
    pub cell: Option<Cell>,
    /// A reservation that ends at no cost, since its call was turned down or never sent.
    pub released: Option<Uuid>,
    /// What the replies that the cell took from the record are worth.
    pub recalled: Amount,
    /// Fails the run, unless something else has ended it first.
    pub abort: Option<Cause>,
    /// What the run's user should know, such as that a price is missing.
    pub warnings: Vec<String>,
    /// Why the task's calls have begun to wait for their provider. It holds until one is answered.
    pub waiting: Option<String>,
}

/// How an attempt ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Done(Value),
    /// The task cannot be done. Its workflow decides what that means.
    Failed(Cause),
    /// The worker was told to leave off, and hands the rest back.
    Released,
    /// The budget has no room for its next call. It waits for a resume.
    Unaffordable(Cause),
}
