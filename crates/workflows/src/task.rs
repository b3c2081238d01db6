//! The work that goes to workers, and what comes back.

use lathe_domain::{
    id::{CallId, Fingerprint, Lease, RunId, TaskId},
    ledger::{Amount, Budget},
    model::{
        Model,
        call::{Account, Call, Tokens},
        reply::Reply,
    },
    prompt::retrieval::Pool,
    run::Cause,
    scoring::cell::Cell,
    ticket::TaskKind,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::{
    batch::{BatchWork, Purchase},
    fusion::Step,
    job::{Role, method::Launch},
    query::Scan,
    search::{
        analysis::{Analysis, Draft, Rewrite},
        evidence::Sample,
        rules::Inquiry,
    },
    slice::{Slice, SliceWork},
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
    Batch(Box<Purchase>),
    /// A query that is too large to answer while its tree is locked. It calls no model.
    Scan(Vec<Scan>),
}

/// Some rows of a pool, by their places in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolRange {
    pub pool: Pool,
    pub start: u32,
    pub end: u32,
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
            Self::Slice(_) | Self::Embed(_) | Self::Batch(_) | Self::Scan(_) => {
                TaskKind::Experiment
            }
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
            Self::Batch(purchase) => purchase.slice.span.part.as_str(),
            Self::Embed(_) => "pool",
            _ => self.kind().as_str(),
        }
    }

    pub fn role(&self) -> Role {
        match self {
            Self::Slice(slice) => Role::answering(slice.alternative),
            Self::Batch(purchase) => Role::answering(purchase.slice.alternative),
            Self::Scan(_) => Role::answering(None),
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
    Batch(Box<BatchWork>),
    /// A coordinator does the work, and the worker only keeps the lease meanwhile.
    Scan,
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
    /// A reply from a batch has none.
    pub latency_ms: Option<u32>,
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
    /// It goes on from this state after a while, and holds no worker meanwhile.
    Later {
        purchase: Box<Purchase>,
        seconds: u32,
        /// What it waits for, in words for the run's user.
        waiting: Option<String>,
    },
}
