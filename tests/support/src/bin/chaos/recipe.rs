//! The jobs that users give: every workflow, and a search with a fusion for a child.

use lathe_tests::{
    bill::{INPUT_PRICE, OUTPUT_PRICE, priced},
    council::{EVALUATOR, MERGER, SLOTS},
    project::{Job, Project},
    tickets::{self, EMBEDDER, OPTIMIZER, PROMPT, TASK_MODEL},
};
use serde_json::{Value, json};

/// For each model of each job, since every job has a URL of its own.
pub const CONCURRENCY: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipe {
    Experiment,
    /// Its calls reserve nothing.
    UnpricedExperiment,
    BatchedExperiment,
    Search,
    /// With an embedder.
    Retrieval,
    SearchByFusion,
    Fusion,
    Comparison,
}

pub fn furnish(project: &Project) {
    project.write_rows("many.jsonl", tickets::rows(120));
    project.write_rows("few.jsonl", tickets::rows(40));
}

impl Recipe {
    pub const ALL: [Self; 8] = [
        Self::Experiment,
        Self::UnpricedExperiment,
        Self::BatchedExperiment,
        Self::Search,
        Self::Retrieval,
        Self::SearchByFusion,
        Self::Fusion,
        Self::Comparison,
    ];

    /// To be followed by the job file.
    pub fn command(self) -> &'static str {
        match self {
            Self::Experiment | Self::UnpricedExperiment | Self::BatchedExperiment => "eval",
            Self::Search | Self::Retrieval | Self::SearchByFusion => "run",
            Self::Fusion => "fuse Whither? --job",
            Self::Comparison => "compare",
        }
    }

    pub fn is_priced(self) -> bool {
        self != Self::UnpricedExperiment
    }

    pub fn job(self, base_url: &str, seed: u64) -> Job {
        let served = Job::default()
            .with("name", format!("{self:?}"))
            .with("model.name", TASK_MODEL)
            .with("model.base_url", base_url)
            .with("model.concurrency", CONCURRENCY)
            .with("model.max_output_tokens", 8)
            // Enough to outlast a cut, since a failed cell would change the result.
            .with("model.retries", 10);
        let served = if self.is_priced() { priced(served, "model") } else { served };
        let measured = |file| {
            let job = served.clone().with("dataset.path", file).with("dataset.expected", "label");
            job.with("dataset.seed", seed).with("prompt.text", PROMPT)
        };
        let searched =
            measured("few.jsonl").with("optimizer", writer(OPTIMIZER)).with("search.max_rounds", 2);
        match self {
            Self::Experiment | Self::UnpricedExperiment => measured("many.jsonl"),
            Self::BatchedExperiment => measured("many.jsonl").with("model.batch", true),
            Self::Retrieval => searched
                .with("search.strategy", "retrieve")
                .with("retrieval.embedder", json!({"name": EMBEDDER, "input_price": INPUT_PRICE})),
            Self::Search => searched.with("search.strategy", "reflect"),
            Self::SearchByFusion => seated(searched.with("search.strategy", "fusion")),
            Self::Fusion => seated(served),
            Self::Comparison => searched
                .with("method", json!([{"strategy": "reflect"}, {"strategy": "examples"}]))
                .with("search.max_evaluations", 200),
        }
    }
}

fn seated(job: Job) -> Job {
    job.with("fusion.slot", SLOTS.map(writer).to_vec())
        .with("fusion.evaluator", writer(EVALUATOR))
        .with("fusion.merger", writer(MERGER))
}

fn writer(name: &str) -> Value {
    json!({"name": name, "max_output_tokens": 512, "input_price": INPUT_PRICE, "output_price": OUTPUT_PRICE})
}
