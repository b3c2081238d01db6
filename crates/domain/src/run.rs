//! The lifecycle that every kind of run shares.

use serde::{Deserialize, Serialize};

use crate::text::clip;

crate::words! {
    pub enum Kind {
        Optimization = "optimization",
        Experiment = "experiment",
        Fusion = "fusion",
        Comparison = "comparison",
        /// A search by a program of another's making, as a method of a comparison.
        External = "external",
    }
}

crate::words! {
    pub enum State {
        Running = "running",
        Stopped = "stopped",
        Failed = "failed",
        Cancelled = "cancelled",
        Completed = "completed",
    }
}

crate::words! {
    pub enum Command {
        Stop = "stop",
        Resume = "resume",
        Cancel = "cancel",
    }
}

crate::words! {
    /// Why a run is in its state.
    pub enum Reason {
        GoalsMet = "goals_met",
        NoImprovement = "no_improvement",
        /// The best got every row of selection right.
PerfectScore = "perfect_score",
MaxRounds = "max_rounds",
        MaxEvaluations = "max_evaluations",
        /// Every row of an experiment has its cell.
        Finished = "finished",
        User = "user",
        Interrupted = "interrupted",
        /// The next call would not fit under the job's cap.
        Budget = "budget",
        /// A cell failed, and the job says to abort on that.
        CellFailed = "cell_failed",
        Outage = "outage",
        Quota = "quota",
        /// The provider refused the key, or does not know the model.
        Configuration = "configuration",
        /// The model behind a name changed while the test was being measured.
        ModelChanged = "model_changed",
        LowCoverage = "low_coverage",
        AllRowsFailed = "all_rows_failed",
        /// The optimizer gave no reply that could be used.
        InvalidReply = "invalid_reply",
        /// A call failed for a cause of its own, while the model answered others.
        CallFailed = "call_failed",
        /// No worked example could be added.
        NoExamples = "no_examples",
        /// A prompt does not fit its model's window.
        WindowExceeded = "window_exceeded",
        OutputTooLarge = "output_too_large",
        /// A fusion's evaluator broke its schema, and then again in its repair.
        EvaluationInvalid = "evaluation_invalid",
        /// A task's workers died, time after time.
        Lost = "lost",
        /// An external optimiser's command hung, died or chose nothing.
        MethodFailed = "method_failed",
        Internal = "internal",
    }
}

impl Kind {
    /// Whether it learns from some rows, and so must be judged on others.
    pub fn searches(self) -> bool {
        matches!(self, Self::Optimization | Self::Comparison)
    }
}

impl State {
    /// `None` means that the command is refused.
    pub fn after(self, command: Command) -> Option<State> {
        match (self, command) {
            (Self::Running, Command::Stop) => Some(Self::Stopped),
            (Self::Stopped | Self::Failed, Command::Resume) => Some(Self::Running),
            (Self::Running | Self::Stopped | Self::Failed, Command::Cancel) => {
                Some(Self::Cancelled)
            }
            (Self::Running, Command::Resume)
            | (Self::Stopped | Self::Failed, Command::Stop)
            | (Self::Cancelled | Self::Completed, _) => None,
        }
    }

    /// Whether it has work left that it has not given up on.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Running | Self::Stopped)
    }
}

/// A reason, and what a person needs to know about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
}

impl Cause {
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        Self { reason, message: clip(message.as_ref(), 1_000) }
    }

    /// The same cause, saying where it struck.
    pub fn at(&self, place: impl std::fmt::Display) -> Self {
        Self::new(self.reason, format!("{place}: {}", self.message))
    }
}

impl From<Reason> for Cause {
    fn from(reason: Reason) -> Self {
        Self::new(reason, "")
    }
}
