//! The parts that rows are divided into, and the order of the rows in each.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use crate::{digest::Digest, id::SplitId};

crate::words! {
    pub enum Part {
        /// What the optimizer and the worked examples draw on.
        Train = "train",
        /// What picks the best version.
        Selection = "selection",
        /// What measures the gain, once the search has ended.
        Test = "test",
        /// The only part of a dataset that is not divided.
        All = "all",
    }
}

/// Relative sizes. A part that comes from its own file has none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shares {
    pub train: f64,
    pub selection: f64,
    pub test: f64,
}

impl Shares {
    /// From 0 to 1.
    pub fn of(self, part: Part) -> f64 {
        let own = match part {
            Part::Train => self.train,
            Part::Selection => self.selection,
            Part::Test => self.test,
            Part::All => 0.0,
        };
        own / (self.train + self.selection + self.test)
    }
}

impl Default for Shares {
    fn default() -> Self {
        Self { train: 0.4, selection: 0.3, test: 0.3 }
    }
}

/// A range of positions in one part's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub split: SplitId,
    pub part: Part,
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn len(&self) -> u32 {
        self.end - self.start
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.part == other.part && self.start < other.end && other.start < self.end
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Up to `length` positions from `start`, within this span.
    pub fn slice(&self, start: u32, length: u32) -> Span {
        let start = start.clamp(self.start, self.end);
        Span { start, end: self.end.min(start.saturating_add(length)), ..*self }
    }

    pub fn chunks(self, length: u32) -> impl Iterator<Item = Span> {
        (self.start..self.end).step_by(length as usize).map(move |start| self.slice(start, length))
    }
}

/// A row in a split. Kept small, since a whole dataset of these is held in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    /// See [`key`](super::key).
    pub key: u64,
    /// Shared by the rows that [must stay together](super::groups).
    pub group: u64,
    /// The key of its value in the column `dataset.group`, unless that is blank.
    pub declared: Option<NonZeroU64>,
    /// Shared by rows of one class.
    pub stratum: u32,
    /// The row's place in its file, counted from 1.
    pub row: u32,
    /// The part that its file was given for; `Train` for the main file.
    pub file: Part,
    pub part: Part,
    /// The part that the project last gave a row with this key.
    pub remembered: Option<Part>,
    /// The job's starting version was learnt from it, or selected on it.
    pub is_seen: bool,
}

impl Member {
    /// A group of its own, in the part that its file was given for.
    pub fn new(key: u64, stratum: u32, file: Part, row: u32) -> Self {
        let (declared, remembered, is_seen) = (None, None, false);
        Self { key, group: key, declared, stratum, row, file, part: file, remembered, is_seen }
    }

    /// For a row that is only to be grouped.
    pub fn of(key: u64) -> Self {
        Self::new(key, 0, Part::All, 0)
    }
}

/// Stands for a folded class.
pub fn stratum(class: &str) -> u32 {
    Digest::default().with(class).number() as u32
}

/// Sorts by part, and each part so that any range of it is a stratified sample.
pub fn shuffle(members: &mut [Member], seed: u64) {
    members.sort_by_cached_key(|it| (it.part, it.stratum, lot(seed, it.row.into()) as u32));
    let mut places = Vec::with_capacity(members.len());
    for class in members.chunk_by(|a, b| (a.part, a.stratum) == (b.part, b.stratum)) {
        // Spread each class evenly over the whole order, with a jitter that interleaves them.
        places.extend(class.iter().enumerate().map(|(rank, member)| {
            let jitter = lot(seed, member.row.into()) >> 32;
            (((rank as u64) << 32 | jitter) / class.len() as u64) as u32
        }));
    }
    let mut placed: Vec<_> = places.into_iter().zip(members.iter().copied()).collect();
    placed.sort_unstable_by_key(|(place, member)| (member.part, *place, member.row));
    members.iter_mut().zip(placed).for_each(|(slot, (_, member))| *slot = member);
}

/// A hash in place of a generator: a row's lot depends on no other row, and on no library.
pub(super) fn lot(seed: u64, of: u64) -> u64 {
    Digest::default().with(seed.to_le_bytes()).with(of.to_le_bytes()).number()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_is_a_stratified_sample() {
        let member = |row: u32| Member::new(row.into(), u32::from(row >= 80), Part::Train, row);
        let mut members: Vec<_> = (0..120).map(member).collect();
        shuffle(&mut members, 0);
        for window in members.windows(30) {
            let rare = window.iter().filter(|member| member.stratum == 1).count();
            assert!((9..=11).contains(&rare), "{rare}");
        }
    }
}
