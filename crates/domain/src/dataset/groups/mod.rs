//! Finding the rows that must stay together: duplicates, near-duplicates, and those that share a
//! value of `dataset.group`.
//!
//! Near-duplicates have the same answer and mostly the same [telling words](words). Wording that
//! many rows share is not telling, so sums, or tickets from one form, stay apart. That takes two
//! passes over the rows: a [`Sampler`] learns which words are common, and a [`Grouper`] groups.
//!
//! Comparing every row with every other would take too long. So the rows are sorted several times,
//! each time by a pair of words that is drawn from each (locality-sensitive hashing), and a row is
//! compared only with its neighbours that drew the same pair.

#[cfg(test)]
mod tests;
mod words;

use std::num::NonZeroU64;

use self::words::{Sample, Weights, Word, are_alike, has_substance, hash, min_hash, outline};
use super::{Expected, field};
use crate::{
    dataset::{Row, expected, image::Image, key, split::Member},
    text::{fold, normalise, shown},
};

/// How often the rows are sorted. Two that are just alike enough meet in one of these 97 times in
/// 100.
const BANDS: u32 = 8;
const NEIGHBOURS: usize = 3;
/// A longer answer is a reference text, which two copies of a row may well word differently.
const MAX_ANSWER_BYTES: usize = 80;
/// Rows that are alike are taken for a form's, and left apart, if they are more than this fraction
/// of all rows and more than this many.
const FORM: (usize, usize) = (8, 12);

/// The columns that rows are compared by.
#[derive(Clone, Debug)]
pub struct Likeness {
    /// Sorted, so that a row's key does not depend on the order of a prompt's placeholders.
    pub columns: Vec<String>,
    expected: Option<Expected>,
}

impl Likeness {
    pub fn new(columns: &[String], expected: Option<&Expected>) -> Self {
        let mut columns = columns.to_vec();
        columns.sort_unstable();
        Self { columns, expected: expected.cloned() }
    }

    pub fn key(&self, row: &Row) -> u64 {
        key(row, &self.columns)
    }

    /// The row's words, and a hash of what a near-duplicate must have exactly: the answer, and any
    /// image, whose address says nothing of what it shows.
    fn read(&self, row: &Row) -> (Vec<Word>, u64) {
        let answer = expected(row, self.expected.as_ref()).unwrap_or_default();
        let answer = shown(&answer);
        let answer = if answer.len() <= MAX_ANSWER_BYTES { fold(&answer) } else { String::new() };
        let (mut words, mut exact) = (Vec::new(), hash(0, answer.as_bytes()));
        for value in self.columns.iter().filter_map(|column| field(row, column)) {
            let value = &*value;
            match Image::are_in(value) {
                true => exact = hash(exact, shown(value).as_bytes()),
                false => words.extend(words::words(&normalise(&shown(value)))),
            }
        }
        (words, exact)
    }
}

/// The first pass.
pub struct Sampler {
    likeness: Likeness,
    sample: Sample,
}

impl Sampler {
    pub fn new(likeness: Likeness) -> Self {
        Self { likeness, sample: Sample::default() }
    }

    pub fn push(&mut self, row: &Row) {
        self.sample.offer(self.likeness.key(row), || self.likeness.read(row).0);
    }

    pub fn into_grouper(self) -> Grouper {
        let Self { likeness, sample } = self;
        Grouper { likeness, weights: sample.into_weights(), rows: Vec::new(), words: Vec::new() }
    }
}

/// The second pass.
pub struct Grouper {
    likeness: Likeness,
    weights: Weights,
    rows: Vec<Entry>,
    /// Every row's sketch, end to end.
    words: Vec<Word>,
}

/// All rows' entries and members are in memory at once, so nothing is kept in both.
struct Entry {
    /// Shared by rows that differ only in punctuation.
    outline: u64,
    /// See [`Likeness::read`].
    exact: u32,
    sketch_end: u32,
}

impl Grouper {
    /// Returns the row's key.
    pub fn push(&mut self, row: &Row) -> u64 {
        let (key, (words, exact)) = (self.likeness.key(row), self.likeness.read(row));
        let outline = outline(&words, exact).unwrap_or(key);
        self.words.extend(self.weights.sketch(words));
        let sketch_end = self.words.len() as u32;
        self.rows.push(Entry { outline, exact: exact as u32, sketch_end });
        key
    }

    /// Sets the group of each row's member. They come in the order of pushing, each a group of its
    /// own. A group is named by the lowest key in it, so it does not depend on that order.
    pub fn finish(&self, members: &mut [Member]) {
        let mut groups = self.near_duplicates(members);
        groups.join_equal(|at| Some(members[at].key));
        groups.join_equal(|at| Some(self.rows[at].outline));
        groups.join_equal(|at| members[at].declared.map(NonZeroU64::get));

        for at in 0..members.len() {
            let root = groups.root(at);
            members[root].group = members[root].group.min(members[at].key);
        }
        for at in 0..members.len() {
            members[at].group = members[groups.root(at)].group;
        }
    }

    fn sketch(&self, at: usize) -> &[Word] {
        let start = at.checked_sub(1).map_or(0, |before| self.rows[before].sketch_end);
        &self.words[start as usize..self.rows[at].sketch_end as usize]
    }

    fn near_duplicates(&self, members: &[Member]) -> Sets {
        // One row stands for all of its duplicates, and ties go by key and not by place in the file.
        let identity = |at: u32| (members[at as usize].key, self.rows[at as usize].exact);
        let mut distinct = Vec::from_iter(0..members.len() as u32);
        distinct.sort_unstable_by_key(|&at| (identity(at), at));
        distinct.dedup_by_key(|at| identity(*at));
        let largest = (distinct.len() / FORM.0).max(FORM.1);
        distinct.retain(|&at| has_substance(self.sketch(at as usize)));
        distinct.sort_unstable();

        let mut sets = Sets::new(self.rows.len());
        for band in 0..BANDS {
            let drawn = distinct.iter().map(|&at| {
                let (key, exact) = identity(at);
                let draw = |lottery| min_hash(self.sketch(at as usize), 3 * band + lottery);
                let pair = [exact, draw(0), draw(1)].map(u32::to_le_bytes);
                // A third word brings the likeliest of a crowd side by side.
                (hash(0, pair.as_flattened()), draw(2), key as u32, at)
            });
            let mut drawn: Vec<_> = drawn.collect();
            drawn.sort_unstable();
            for crowd in drawn.chunk_by(|a, b| a.0 == b.0) {
                for (place, &(.., one)) in crowd.iter().enumerate() {
                    for &(.., other) in crowd[place + 1..].iter().take(NEIGHBOURS) {
                        let (one, other) = (one as usize, other as usize);
                        if are_alike(self.sketch(one), self.sketch(other)) {
                            sets.join(one, other);
                        }
                    }
                }
            }
        }
        sets.without_any_over(largest)
    }
}

/// Disjoint sets of rows, each as its parent's index.
struct Sets(Vec<u32>);

impl Sets {
    fn new(rows: usize) -> Self {
        Self((0..rows as u32).collect())
    }

    fn root(&mut self, mut at: usize) -> usize {
        while self.0[at] as usize != at {
            self.0[at] = self.0[self.0[at] as usize];
            at = self.0[at] as usize;
        }
        at
    }

    fn join(&mut self, one: usize, other: usize) {
        let (one, other) = (self.root(one), self.root(other));
        self.0[one.max(other)] = one.min(other) as u32;
    }

    fn join_equal(&mut self, value: impl Fn(usize) -> Option<u64>) {
        let value = |&at: &u32| value(at as usize);
        let mut rows = Vec::from_iter(0..self.0.len() as u32);
        rows.retain(|at| value(at).is_some());
        rows.sort_unstable_by_key(value);
        for pair in rows.windows(2).filter(|pair| value(&pair[0]) == value(&pair[1])) {
            self.join(pair[0] as usize, pair[1] as usize);
        }
    }

    /// Breaks up the sets that have more rows than this.
    fn without_any_over(mut self, largest: usize) -> Self {
        let mut sizes = vec![0u32; self.0.len()];
        for at in 0..self.0.len() {
            let root = self.root(at);
            (self.0[at], sizes[root]) = (root as u32, sizes[root] + 1);
        }
        for (root, at) in self.0.iter_mut().zip(0..) {
            if sizes[*root as usize] as usize > largest {
                *root = at;
            }
        }
        self
    }
}
