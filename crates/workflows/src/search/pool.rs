//! Making a pool of training rows.

use std::collections::HashSet;

use lathe_domain::{
    dataset::split::Span,
    digest::{Digest, to_json},
    id::PoolId,
    pool::{Entry, MAX_BYTES, MAX_ROWS},
    prompt::{Prompt, retrieval::Pool},
    scoring::cell::Record,
};

use super::examples::worked_example;
use crate::design::{Design, RetrievalDesign};

/// Folds a stream of training rows into a pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Pooler {
    design: Design,
    retrieval: RetrievalDesign,
    /// Its answers are spelled as this one's schema has them.
    prompt: Prompt,
    entries: Vec<Entry>,
    known: HashSet<u64>,
    bytes: usize,
}

impl Pooler {
    pub fn new(design: &Design, retrieval: &RetrievalDesign, prompt: &Prompt) -> Self {
        let (design, retrieval, prompt) =
            (design.clone(), retrieval.clone(), prompt.showing(Vec::new()));
        Self { design, retrieval, prompt, entries: Vec::new(), known: HashSet::new(), bytes: 0 }
    }

    /// Train is in stratified order, so its first rows are a fair draw.
    pub fn span(&self) -> Span {
        self.design.train.slice(self.design.train.start, MAX_ROWS)
    }

    pub fn push(&mut self, Record { number, group, row, .. }: Record) {
        let Design { fields, scoring, labels, .. } = &self.design;
        let example = worked_example(&self.prompt, fields, &scoring.judgment, labels, number, row);
        let Some(example) = example else { return };
        let (keys, bytes) =
            (self.retrieval.comparing.keys(row), to_json(&example).to_string().len());
        // Copies of one row would fill every place among another's neighbours.
        if self.bytes + bytes <= MAX_BYTES && self.known.insert(keys[0]) {
            self.bytes += bytes;
            self.entries.push(Entry { example, group, keys, embedding: None });
        }
    }

    pub fn finish(self) -> (Pool, Vec<Entry>) {
        let Self {
            retrieval: RetrievalDesign { comparing, embedder_digest, .. },
            entries,
            prompt,
            ..
        } = self;
        let digest = Digest::of(&(&comparing, embedder_digest));
        let digest =
            entries.iter().fold(digest, |digest, entry| digest.with(to_json(entry).to_string()));
        let sample = entries.iter().take(1_000).map(|entry| prompt.example_chars(&entry.example));
        let example_chars = (sample.clone().sum::<usize>() / sample.len().max(1)) as u32;
        (
            Pool {
                id: PoolId(digest.uuid()),
                rows: entries.len() as u32,
                example_chars,
                comparing,
            },
            entries,
        )
    }
}
