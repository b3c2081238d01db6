//! Worked examples that are chosen for each row: the nearest rows of a [pool](crate::pool).

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Example;
use crate::{
    dataset::{Row, field, is_blank, items, key},
    id::PoolId,
    text::{fold, shown},
};

/// So much of a row is compared. Embedders read about as much.
const COMPARED_CHARS: usize = 2_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retrieval {
    pub pool: Pool,
    /// The most neighbours that a row is given.
    pub k: u32,
    /// The most characters that they may take. The furthest are left out first.
    pub max_chars: u32,
    /// The model is to choose among the neighbours' labels alone.
    pub narrows_labels: bool,
    /// The share of their [vote] at which the neighbours answer a row, and no call is made.
    pub vote_at: Option<f64>,
}

/// Training rows that are stored apart from their dataset, for as long as a version names them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub id: PoolId,
    pub rows: u32,
    /// What one of them takes as an example, on average.
    pub example_chars: u32,
    pub comparing: Comparing,
}

/// What makes two rows near, and what makes them too near to be each other's example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparing {
    /// Sorted.
    pub columns: Vec<String>,
    /// The column `dataset.group`.
    pub group: Option<String>,
    /// The name of the model that embeds rows. Without one, they are compared by their wording.
    pub embedder: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Neighbour {
    /// Its place in the pool.
    pub position: u32,
    /// A cosine.
    pub similarity: f32,
    pub example: Example,
}

impl Comparing {
    pub fn text(&self, row: &Row) -> String {
        let values = self.columns.iter().filter_map(|column| field(row, column));
        // One long field must not crowd out the others.
        let room = COMPARED_CHARS / self.columns.len().max(1);
        let texts = values.map(|value| String::from_iter(shown(&value).chars().take(room)));
        Vec::from_iter(texts).join("\n")
    }

    /// What the row is known by in any file: its inputs and, if it has one, its `group` value.
    pub fn keys(&self, row: &Row) -> Vec<u64> {
        let group = self.group.as_slice();
        let declared = (!is_blank(row, group)).then(|| key(row, group));
        [key(row, &self.columns)].into_iter().chain(declared).collect()
    }
}

/// The answer that the neighbours favour, with its share of their weight. A neighbour weighs its
/// similarity to the fourth power, so that one near row outvotes several distant ones.
pub fn vote(neighbours: &[Neighbour]) -> Option<(&Value, f64)> {
    let weight = |it: &Neighbour| {
        let square = f64::from(it.similarity.max(1e-3)) * f64::from(it.similarity.max(1e-3));
        square * square
    };
    let class = |it: &Neighbour| fold(&shown(&it.example.expected));
    let support = |one: &Neighbour| -> f64 {
        neighbours.iter().filter(|other| class(other) == class(one)).map(weight).sum()
    };
    // From the furthest, so that a tie goes to the nearest.
    let tally = neighbours.iter().rev().map(|it| (&it.example.expected, support(it)));
    let (answer, votes) = tally.max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some((answer, votes / neighbours.iter().map(weight).sum::<f64>()))
}

/// The labels of these examples, each once. They are sorted, so that a provider sees the same
/// schema again as often as may be.
pub(super) fn labels(examples: &[&Example]) -> Vec<Value> {
    let mut labels = Vec::from_iter(examples.iter().flat_map(|it| items(&it.expected)).cloned());
    labels.sort_by_cached_key(Value::to_string);
    labels.dedup();
    labels
}
