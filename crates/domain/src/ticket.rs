//! What the queue carries: the name of a task, never its content.

use serde::{Deserialize, Serialize};

use crate::{id::TaskId, trace::Trace};

/// An invitation to claim a task. Only the database knows whether it still holds, so a
/// duplicated, late or lost ticket is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ticket {
    pub task: TaskId,
    pub attempt: u32,
    pub kind: TaskKind,
    pub trace: Trace,
}

crate::words! {
    /// Each kind has its own queue, so that a worker can serve some kinds only.
    pub enum TaskKind {
        Analyze = "analyze",
        Generate = "generate",
        Experiment = "experiment",
    }
}

crate::words! {
    /// Where an unfinished task stands.
    pub enum Stage {
        /// For a worker to claim it.
        Waiting = "waiting",
        Running = "running",
        /// The task's holder has been ordered to hand it back.
        Stopping = "stopping",
        /// Until its run is resumed, or its budget raised.
        Paused = "paused",
    }
}
