//! Some cells of an experiment, as they are stored and as a worker gets them.

use lathe_domain::{
    dataset::{Row, split::Span},
    id::VersionId,
    model::Model,
    scoring::{Scoring, judge::Judge},
    version::Version,
};
use serde::{Deserialize, Serialize};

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
    /// The index of the job's alternative model that answers, if not its task model.
    pub alternative: Option<usize>,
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
    /// The model that an agent may call.
    pub agent_model: Option<Model>,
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
