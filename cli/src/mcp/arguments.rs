//! What the tools take. The comments here are what a model reads of them.

use std::path::PathBuf;

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

fn usual_job() -> PathBuf {
    "lathe.toml".into()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Guess {
    /// A CSV, TSV, JSON, JSON Lines, Excel, Parquet or ZIP file.
    pub data: PathBuf,
    /// The job file to write.
    #[serde(default = "usual_job")]
    pub out: PathBuf,
    /// A file with the prompt that is in use now.
    pub prompt: Option<PathBuf>,
    /// A JSON file with the functions that the model may call.
    pub tools: Option<PathBuf>,
    /// Overrules guesses, like "dataset.expected=Team" or "dataset.sheet=May".
    #[serde(default)]
    pub set: Vec<String>,
    /// Replace the job file if there is one.
    #[serde(default)]
    pub force: bool,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Kind {
    /// Search for a better prompt, and test it.
    #[default]
    Optimization,
    /// Only measure the job's prompt.
    Experiment,
    /// Rank the job's methods.
    Comparison,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// The job file.
    #[serde(default = "usual_job")]
    pub job: PathBuf,
    /// Overrides keys of it, like "model.name=NAME" or "search.max_rounds=3".
    #[serde(default)]
    pub set: Vec<String>,
    #[serde(default)]
    pub kind: Kind,
    /// The most US dollars that the run may cost in all. It needs the models' prices in the job.
    pub max_cost: Option<f64>,
    /// The most calls that it may make in all. To start, give this or max_cost, unless the job has a budget.
    pub max_calls: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// The run's id, or its first characters.
    pub id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Follow {
    /// The run's id, or its first characters.
    pub id: String,
    /// How long to wait for it to end: by default 30, and at most 600.
    pub wait_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Page {
    /// The next_page of the answer before.
    #[serde(default)]
    pub page: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Errors {
    /// The run's id, or its first characters.
    pub id: String,
    /// List the rows whose calls failed, and not those with wrong answers.
    #[serde(default)]
    pub failed: bool,
    /// Only rows that expect this class.
    #[serde(default)]
    pub class: String,
    /// The next_page of the answer before.
    #[serde(default)]
    pub page: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    /// An evaluation's id; or alone, a search's.
    pub baseline: String,
    /// The id of the evaluation that might replace it.
    #[serde(default)]
    pub candidate: String,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Format {
    /// The chat messages that were measured, with the placeholders left in.
    #[default]
    Messages,
    /// Those with the response schema, the tools and the scoring.
    Version,
    /// One file with all that the version needs. One that retrieves examples needs this.
    Bundle,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Export {
    /// A run's id, or a version's.
    pub id: String,
    #[serde(default)]
    pub format: Format,
    /// Write all of it to this file, which must not exist.
    pub out: Option<PathBuf>,
    /// The next_offset of the answer before.
    #[serde(default)]
    pub offset: usize,
}
