//! What the optimizer is told, and what it gives back.

use std::collections::BTreeMap;

use lathe_domain::{
    model::reply::Flaw,
    prompt::{Language, Prompt},
    scoring::{goal::Goals, judgment::Judgment, metrics::Metrics},
    version::Notes,
};
use serde::{Deserialize, Serialize};

use super::lessons::Confusion;
use crate::{
    design::{AnswerFormat, Fields, Target},
    job::Strategy,
    search::evidence::{Evidence, Sample},
};

/// What every call to the optimizer knows of the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Brief {
    pub language: Language,
    pub description: Option<String>,
    pub fields: Fields,
    /// The inputs that hold images, which the optimizer is not shown.
    pub images: Vec<String>,
    pub labels: Vec<String>,
    pub judgment: Judgment,
    pub goals: Goals,
    pub history: Vec<PastCandidate>,
    #[serde(default)]
    pub target: Target,
    /// The headline measure on selection.
    pub baseline_score: Option<f64>,
}

/// What only the calls that write a prompt know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guidance {
    pub hint: Option<String>,
    pub max_prompt_chars: Option<u32>,
}

/// Write a first version from training rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub brief: Brief,
    pub wishes: Guidance,
    pub samples: Vec<Sample>,
    /// Without one, the optimizer designs the output too.
    pub answer: Option<AnswerFormat>,
}

/// Find out why a prompt's errors happen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Analysis {
    pub brief: Brief,
    pub prompt: Prompt,
    /// The prompt that got the regressions right.
    pub compared: Option<Prompt>,
    /// On the training rows.
    pub metrics: Metrics,
    pub evidence: Evidence,
}

/// Rewrite a prompt from an analysis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewrite {
    pub brief: Brief,
    pub wishes: Guidance,
    pub parent: Prompt,
    /// The one of its components whose turn it is to be written anew.
    pub component: String,
    /// The errors came with traces, so the optimizer picks the component at fault instead.
    #[serde(default)]
    pub is_traced: bool,
    /// The metrics of the analysed version, on the training rows.
    pub metrics: Metrics,
    pub bundle: Bundle,
    /// In place of an analysis: training rows, with what the parent made of them.
    pub trials: Vec<Sample>,
    /// The analysis is of a rewrite of the parent that came out worse.
    pub is_retry: bool,
    #[serde(default)]
    pub background: Background,
}

/// What else the rows that a rewrite's trials come from have shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Background {
    pub confusions: Vec<Confusion>,
    /// Rows that the parent gets right, and the rewrite must not break.
    pub right: Vec<Sample>,
    pub loser: Option<Loser>,
}

/// The parent's last rewrite, which lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loser {
    pub text: String,
    /// Rows that it got wrong and the parent right.
    pub broken: Vec<Sample>,
}

/// An earlier candidate, as the optimizer remembers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastCandidate {
    pub round: u32,
    pub strategy: Strategy,
    /// The headline measure on so many rows of selection.
    pub score: Option<f64>,
    #[serde(default)]
    pub rows: u32,
    /// Over its parent, on the same rows.
    pub change: Option<f64>,
    /// Its own name and its parent's, as the run's experiments have them.
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub parent: String,
    /// How it ended.
    #[serde(default)]
    pub standing: String,
    /// Its replies that gave no answer, by cause.
    #[serde(default)]
    pub flaws: BTreeMap<Flaw, u32>,
    pub change_summary: String,
    pub applied: Vec<AppliedChange>,
    pub techniques: Vec<String>,
    /// The candidate became the best, if only for a while.
    pub won: bool,
    pub is_best: bool,
}

/// The ranked findings of one analysis.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bundle {
    pub summary: String,
    pub error_patterns: Vec<Pattern>,
    pub suggested_changes: Vec<Change>,
    pub conflicts: Vec<Conflict>,
    pub buckets: u32,
    pub errors: u32,
    /// Some evidence was left out, to fit the optimizer's window.
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pattern {
    pub pattern_id: String,
    pub label: String,
    pub reason: String,
    pub affected_count: u32,
    pub example_sample_ids: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub change_id: String,
    pub section: String,
    pub change: String,
    pub rationale: String,
    pub addresses_pattern_ids: Vec<String>,
    pub evidence_sample_ids: Vec<String>,
    pub affected_count: u32,
    pub priority: Priority,
}

lathe_domain::words! {
    pub enum Priority {
        High = "high",
        Medium = "medium",
        Low = "low",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Conflict {
    pub pattern_ids: Vec<String>,
    pub change_ids: Vec<String>,
    pub resolution: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppliedChange {
    pub change_id: String,
    pub pattern_ids: Vec<String>,
    pub summary: String,
    pub rationale: String,
}

/// A suggested change that a rewrite passed over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UnappliedChange {
    pub change_id: String,
    pub reason: String,
}

/// The answer to an [`Analysis`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub bundle: Bundle,
    pub warnings: Vec<String>,
}

/// A prompt that has passed every check that costs no experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub prompt: Prompt,
    pub notes: Notes,
    pub applied: Vec<AppliedChange>,
    pub unapplied: Vec<UnappliedChange>,
    pub techniques: Vec<String>,
    pub warnings: Vec<String>,
    /// The component that was rewritten, if the optimizer picked it.
    pub component: Option<String>,
}

impl Proposal {
    pub fn new(prompt: Prompt, change_summary: String) -> Self {
        let notes = Notes { change_summary, ..Notes::default() };
        let (applied, unapplied, techniques, warnings) = Default::default();
        Self { prompt, notes, applied, unapplied, techniques, warnings, component: None }
    }
}
