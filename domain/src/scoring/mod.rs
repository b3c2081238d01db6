//! How an experiment turns rows into cells, whichever version it measures.

pub mod cell;
pub mod goal;
pub mod judge;
pub mod judgment;
pub mod metrics;
pub mod number;
pub mod summary;

use serde::{Deserialize, Serialize};

use crate::{
    dataset::{Row, key},
    design::Fields,
    digest::Digest,
    job::Job,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scoring {
    pub expected: Option<String>,
    /// What an agent is given of a row.
    pub inputs: Vec<String>,
    /// What only judges are given, beside the expected answer.
    pub analysis_only: Vec<String>,
    /// Rows that agree in these share their cells' seeds.
    pub seed_group: Vec<String>,
    pub seed: u64,
    pub repetitions: u32,
    /// How many judges may be called for each cell.
    pub judges: u32,
    pub abort_on_error: bool,
}

impl Default for Scoring {
    fn default() -> Self {
        let (expected, inputs, analysis_only, seed_group) = Default::default();
        let (seed, repetitions, judges, abort_on_error) = (0, 1, 0, false);
        Self {
            expected,
            inputs,
            analysis_only,
            seed_group,
            seed,
            repetitions,
            judges,
            abort_on_error,
        }
    }
}

impl Scoring {
    pub fn new(job: &Job, fields: &Fields) -> Self {
        let named = job.experiment.seed_group.as_ref().or(job.data.group.as_ref());
        Self {
            expected: fields.expected.clone(),
            inputs: fields.inputs.clone(),
            analysis_only: fields.analysis_only.clone(),
            seed_group: named
                .map_or_else(|| fields.identifying.clone(), |column| vec![column.clone()]),
            seed: job.data.seed,
            repetitions: job.experiment.repetitions,
            judges: job.judges.len() as u32,
            abort_on_error: job.experiment.abort_on_error,
        }
    }

    /// The fields of a row that scoring it may need.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.inputs.iter().chain(&self.analysis_only).chain(&self.seed_group).chain(&self.expected)
    }

    /// The most calls that so many rows take, retries aside.
    pub fn calls(&self, rows: u32) -> u64 {
        u64::from(rows) * u64::from(self.repetitions) * u64::from(1 + self.judges)
    }

    /// The same for every version, so that they meet the same luck. It follows the row's content
    /// and not its place, so editing a dataset keeps the other rows' cells. It fits any language's
    /// integers.
    pub fn cell_seed(&self, row: &Row, repetition: u32) -> u32 {
        (Digest::of(&(self.seed, key(row, &self.seed_group), repetition)).number() >> 33) as u32
    }
}
