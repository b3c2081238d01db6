//! Finding the rows of a pool that are nearest to another.
//!
//! Every process must find the same ones, or a step that is repeated would send a new request and
//! pay again. So neither index draws on chance or on the order of threads, and ties go to the
//! earlier row.

mod dense;
mod lexical;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use self::{dense::Dense, lexical::Lexical};
use crate::{
    dataset::Row,
    model::embedding::Embedding,
    prompt::{
        Example,
        retrieval::{Comparing, Neighbour},
    },
};

/// A pool holds the first training rows, up to so many and so large. Every worker keeps it in
/// memory, where its index takes about ten times as much.
pub const MAX_ROWS: u32 = 100_000;
pub const MAX_BYTES: usize = 32 << 20;

/// A row of a pool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub example: Example,
    pub group: u64,
    /// See [`Comparing::keys`].
    pub keys: Vec<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub embedding: Option<Embedding>,
}

pub struct Index {
    comparing: Comparing,
    entries: Vec<Entry>,
    /// Of the entries, by each of their keys.
    positions: HashMap<u64, usize>,
    search: Search,
}

enum Search {
    Lexical(Lexical),
    Dense(Dense),
}

/// A row whose neighbours are wanted.
pub struct Query<'a> {
    pub row: &'a Row,
    /// In the split that it is measured in.
    pub group: u64,
    /// If the pool has an embedder.
    pub embedding: Option<&'a Embedding>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the embedder now gives {given} dimensions, and gave the pool {wanted}; serve the same model \
     under that name"
)]
pub struct OtherEmbedder {
    given: usize,
    wanted: usize,
}

impl Index {
    pub fn new(comparing: Comparing, mut entries: Vec<Entry>) -> Self {
        let keys = entries.iter().map(|entry| &entry.keys).enumerate();
        let positions =
            keys.flat_map(|(at, keys)| keys.iter().map(move |&key| (key, at))).collect();
        let search = match comparing.embedder {
            Some(_) => Search::Dense(Dense::new(entries.iter_mut().map(|it| it.embedding.take()))),
            None => Search::Lexical(Lexical::new(
                entries.iter().map(|it| comparing.text(&it.example.inputs)),
            )),
        };
        Self { comparing, entries, positions, search }
    }

    /// That of a row which the pool holds, and which therefore needs no call to the embedder.
    pub fn embedding_of(&self, row: &Row) -> Option<Embedding> {
        let Search::Dense(index) = &self.search else { return None };
        let at = *self.positions.get(self.comparing.keys(row).first()?)?;
        // Rows that differ in case or spacing have one key, and two embeddings.
        let is_same =
            self.comparing.text(&self.entries[at].example.inputs) == self.comparing.text(row);
        is_same.then(|| index.embedding(at))
    }

    /// The nearest first. A row's own group would give its answer away, and is passed over.
    ///
    /// A group is named by one of its rows' keys, and in another dataset perhaps by another. So the
    /// pool's rows that the asking row has any key in common with are looked up as well.
    pub fn nearest(&self, query: &Query, k: u32) -> Result<Vec<Neighbour>, OtherEmbedder> {
        let keys = self.comparing.keys(query.row).into_iter().chain([query.group]);
        let own = Vec::from_iter(
            keys.filter_map(|key| Some(self.entries[*self.positions.get(&key)?].group))
                .chain([query.group]),
        );
        let mut nearest = Nearest::new(k as usize, |at| !own.contains(&self.entries[at].group));
        match &self.search {
            Search::Lexical(index) => index.search(&self.comparing.text(query.row), &mut nearest),
            Search::Dense(index) => index.search(query.embedding, &mut nearest)?,
        }
        let neighbour = |(at, similarity): (usize, f32)| Neighbour {
            position: at as u32,
            similarity,
            example: self.entries[at].example.clone(),
        };
        Ok(nearest.found.into_iter().map(neighbour).collect())
    }
}

/// The most similar of the rows that it is offered.
struct Nearest<F> {
    wanted: usize,
    is_allowed: F,
    found: Vec<(usize, f32)>,
}

impl<F: Fn(usize) -> bool> Nearest<F> {
    fn new(wanted: usize, is_allowed: F) -> Self {
        Self { wanted, is_allowed, found: Vec::new() }
    }

    fn offer(&mut self, at: usize, similarity: f32) {
        let is_near =
            self.found.len() < self.wanted || self.found.last().is_some_and(|it| similarity > it.1);
        if is_near && (self.is_allowed)(at) {
            self.found
                .insert(self.found.partition_point(|it| it.1 >= similarity), (at, similarity));
            self.found.truncate(self.wanted);
        }
    }
}
