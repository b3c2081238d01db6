//! A job, checked against its rows.

mod answer;
mod fields;
pub mod leaks;
mod rows;
pub mod shape;
pub mod survey;

pub use answer::{AnswerFormat, provisional_judgment};
pub use fields::{DEFAULT_EXPECTED, Fields, is_bookkeeping};
use lathe_domain::{
    dataset::split::Span,
    id::VersionId,
    model::Model,
    prompt::{Language, components::Rewritable, retrieval::Comparing},
    scoring::{Scoring, goal::Goals},
    version::{Notes, Version},
};
pub use rows::RowCheck;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{fusion::window::Panel, job::Search};

/// Under this many test rows only a landslide can be told from luck.
pub(crate) const FEW_TEST_ROWS: u32 = 30;
/// How any advice on the size of the test begins. A run keeps only its latest.
pub const TOO_FEW_ROWS: &str = "Too few rows to tell a gain from luck";

/// What an optimisation was asked to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    pub description: Option<String>,
    pub fields: Fields,
    pub scoring: Scoring,
    pub images: Vec<String>,
    /// The classes of the training rows. Empty if the answers are free text.
    pub labels: Vec<String>,
    pub train: Span,
    pub selection: Span,
    pub test: Option<Span>,
    /// Absent until the optimizer has written it, if the job gave none.
    pub start: Option<VersionId>,
    /// Binds a first version that the optimizer writes.
    pub answer: Option<AnswerFormat>,
    pub language: Language,
    pub search: Search,
    /// Present if the search runs fusions.
    pub panel: Option<Panel>,
    pub goals: Goals,
    pub seed: u64,
    /// Stands for the task model in the id of a first version that the optimizer writes.
    pub model_digest: Option<Uuid>,
    /// The task model's.
    pub context_window: Option<u32>,
    /// Whether replies that other runs paid for may be used.
    pub reuse: bool,
    #[serde(default)]
    pub rewritable: Rewritable,
    #[serde(default)]
    pub target: Target,
    /// Present if the search may retrieve examples.
    pub retrieval: Option<RetrievalDesign>,
    /// Candidates are judged on at most so many of the first rows of selection.
    pub judged_rows: Option<u32>,
    pub folds: Option<u32>,
    /// Its baseline and test go through the provider's batch endpoint.
    #[serde(default)]
    pub is_batched: bool,
    /// The job's other task models, which are tried once the rounds are over.
    #[serde(default)]
    pub alternatives: Vec<Alternative>,
    /// Set in the search that improves the prompt for one of those.
    pub alternative: Option<usize>,
    /// The target is an agent with several components.
    #[serde(default)]
    pub has_steps: bool,
    /// The judge that scores only the test.
    pub confirming_judge: Option<String>,
}

/// What a workflow needs to know of an alternative task model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alternative {
    pub name: String,
    pub digest: Uuid,
    pub target: Target,
    pub context_window: Option<u32>,
    pub is_batched: bool,
}

impl Alternative {
    pub fn of(model: &Model) -> Self {
        Self {
            name: model.name.clone(),
            digest: model.digest(),
            target: Target::of(model),
            context_window: model.context_window,
            is_batched: model.batch,
        }
    }

    /// The version's prompt, for this model.
    pub fn take(&self, version: &Version) -> Version {
        let name = &self.name;
        let change_summary = match version.prompt.language {
            Language::English => format!("Moved to {name}."),
            Language::Chinese => format!("改用 {name}。"),
        };
        version.moved(self.digest, Notes { change_summary, ..Notes::default() })
    }
}

impl Target {
    pub fn of(model: &Model) -> Self {
        Self {
            name: model.program.is_none().then(|| model.name.clone()),
            is_agent: model.program.is_some(),
            is_judge: false,
            max_output_tokens: model.users_cap().or(model.max_output_tokens),
        }
    }
}

/// What the optimizer is told of the model that it writes for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// An agent has none to tell.
    pub name: Option<String>,
    pub is_agent: bool,
    /// The prompt is the rubric of a judge.
    #[serde(default)]
    pub is_judge: bool,
    pub max_output_tokens: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RetrievalDesign {
    /// Unset, the search chooses.
    pub k: Option<u32>,
    pub comparing: Comparing,
    /// Stands for the embedder's settings in the pool's id.
    pub embedder_digest: Option<Uuid>,
    /// Each row has one class, so that neighbours can vote.
    pub has_vote: bool,
}

impl Design {
    pub fn has_examples(&self) -> bool {
        self.fields.expected.is_some()
            && self.scoring.judgment.takes_examples()
            && !self.target.is_agent
            && !self.target.is_judge
    }

    /// The rows that pick the best version.
    pub fn judged(&self) -> Span {
        self.selection.slice(self.selection.start, self.judged_rows.unwrap_or(u32::MAX))
    }

    pub fn has_embedder(&self) -> bool {
        self.retrieval.as_ref().is_some_and(|it| it.comparing.embedder.is_some())
    }
}
