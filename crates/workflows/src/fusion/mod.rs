//! Fusion: three models answer on their own, a blind evaluator compares the drafts, and a merger
//! writes one result. Here is all of that which needs no model; [`crate::workflow::Fusion`] puts
//! it in order.

mod evaluation;
mod input;
mod review;
mod shape;
mod step;
pub mod tools;
pub mod window;

pub use evaluation::{Resolved, findings};
pub use input::{Document, Input, MAX_DOCUMENT_BYTES, MAX_DOCUMENTS, MAX_EVIDENCE_BYTES};
use lathe_domain::{digest::rng, model::Model};
pub use review::{Finding, Severity};
use serde::{Deserialize, Serialize};
pub use step::{BlindedDrafts, Rejection, Step, blind};

lathe_domain::words! {
    pub enum Profile {
        /// Answers a question.
        Brainstorm = "brainstorm",
        /// Finds the defects in some work.
        Validate = "validate",
    }
}

lathe_domain::words! {
    /// What a slot can do. The other seats only ever reason.
    pub enum Capability {
        Reason = "reason",
        Inspect = "inspect",
    }
}

lathe_domain::words! {
    /// A model's part in a fusion.
    pub enum Seat {
        Slot1 = "slot-1",
        Slot2 = "slot-2",
        Slot3 = "slot-3",
        Evaluator = "evaluator",
        Merger = "merger",
    }
}

/// The anonymous names of drafts.
pub const LABELS: [&str; 3] = ["A", "B", "C"];

/// The names of a run's artifacts, beside those of its [seats](Seat::output).
pub mod names {
    pub const INPUT: &str = "input.json";
    pub const WINDOWS: &str = "windows.json";
    pub const LABELS: &str = "labels.json";
    pub const BLIND: &str = "blind-input.json";
    /// One in the folder of each of a seat's attempts.
    pub const PROMPT: &str = "prompt.json";
}

/// A job's `[fusion]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// Absent in an optimisation, which asks questions of its own.
    pub input: Option<Input>,
    pub rules: Rules,
    /// In the order of the seats.
    pub models: Box<[Model; 5]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// How many drafts it takes to go on.
    pub quorum: u32,
    /// Decides the labels. Without one, the job's seed and the input do.
    pub seed: Option<u64>,
    pub max_draft_bytes: u32,
    pub max_evaluation_bytes: u32,
    pub max_merge_bytes: u32,
    pub timeout_seconds: u32,
    /// For each inspecting slot.
    pub max_model_calls: u32,
    pub max_tool_calls: u32,
    pub max_tool_result_bytes: u32,
}

/// The defaults. The sizes are also the most that a job may ask for.
impl Default for Rules {
    fn default() -> Self {
        Self {
            quorum: 3,
            seed: None,
            max_draft_bytes: 48 << 10,
            max_evaluation_bytes: 64 << 10,
            max_merge_bytes: 64 << 10,
            timeout_seconds: 600,
            max_model_calls: 32,
            max_tool_calls: 64,
            max_tool_result_bytes: 32 << 10,
        }
    }
}

impl Rules {
    /// The key that limits a seat's output, and its value.
    pub fn output_limit(&self, seat: Seat) -> (&'static str, u32) {
        match seat {
            Seat::Evaluator => ("fusion.max_evaluation_bytes", self.max_evaluation_bytes),
            Seat::Merger => ("fusion.max_merge_bytes", self.max_merge_bytes),
            _ => ("fusion.max_draft_bytes", self.max_draft_bytes),
        }
    }
}

impl Seat {
    pub const SLOTS: [Self; 3] = [Self::Slot1, Self::Slot2, Self::Slot3];

    pub fn is_slot(self) -> bool {
        Self::SLOTS.contains(&self)
    }

    /// The seat's table in the job file.
    pub fn field(self) -> String {
        match self.is_slot() {
            true => format!("fusion.slot[{}]", self as usize),
            false => format!("fusion.{self}"),
        }
    }

    /// The name of the artifact that holds what it wrote.
    pub fn output(self) -> String {
        match self {
            Self::Evaluator => "evaluation.json".into(),
            Self::Merger => "merge.txt".into(),
            slot => format!("{slot}/draft.txt"),
        }
    }
}

/// Puts slots in the order of their labels.
pub fn shuffle(mut slots: Vec<Seat>, seed: u64) -> Vec<Seat> {
    rng(seed, "fusion/labels").shuffle(&mut slots);
    slots
}

/// The bytes of a text as a JSON string, which is how it is passed on.
fn size(text: &str) -> usize {
    serde_json::to_string(text).map_or(0, |json| json.len())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn every_order_of_labels_is_as_likely_as_any_other() {
        let mut orders = BTreeMap::<_, f64>::new();
        for seed in 0..6_000 {
            *orders.entry(shuffle(Seat::SLOTS.into(), seed)).or_default() += 1.0;
        }
        assert_eq!(orders.len(), 6);
        // With five degrees of freedom, chance passes 20.5 once in a thousand.
        let chi_squared: f64 = orders.values().map(|seen| (seen - 1e3).powi(2) / 1e3).sum();
        assert!(chi_squared < 20.5, "{orders:?}");
    }
}
