//! Dividing rows into train, selection and test.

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
    /// Shared by duplicates.
    pub group: u64,
    /// Shared by rows of one class.
    pub stratum: u32,
    /// Its place in its file, counted from 1.
    pub row: u32,
    /// The part that its file was given for; `Train` for the main file.
    pub file: Part,
    pub part: Part,
}

/// Stands for a folded class.
pub fn stratum(class: &str) -> u32 {
    Digest::default().with(class).number() as u32
}

/// Deals the main file's rows out by `shares`, class by class and duplicates together.
pub fn deal(members: &mut [Member], shares: Shares, seed: u64) {
    // A group whose rows disagree on their class is dealt once, under the lowest.
    members.sort_unstable_by_key(|member| (member.group, member.stratum, member.row));
    let mut groups: Vec<_> = members.chunk_by_mut(|a, b| a.group == b.group).collect();
    groups.sort_by_cached_key(|group| {
        (lot(seed, group[0].stratum.into()) as u32, lot(seed, group[0].group) as u32)
    });

    let total = shares.train + shares.selection + shares.test;
    let mut parts = [
        (Part::Test, shares.test / total, 0.0),
        (Part::Selection, shares.selection / total, 0.0),
        (Part::Train, shares.train / total, 0.0),
    ];
    for group in groups {
        // Each group goes to the part that is owed most, so no class strays far from the shares.
        let rows = group.len() as f64;
        parts.iter_mut().for_each(|(_, share, owed)| *owed += *share * rows);
        let open = parts.iter_mut().filter(|(_, share, _)| *share > 0.0);
        if let Some((part, _, owed)) = open.max_by(|a, b| a.2.total_cmp(&b.2)) {
            *owed -= rows;
            group.iter_mut().for_each(|member| member.part = *part);
        }
    }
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
fn lot(seed: u64, of: u64) -> u64 {
    Digest::default().with(seed.to_le_bytes()).with(of.to_le_bytes()).number()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::*;

    fn divide(rows: impl IntoIterator<Item = (u64, u32)>, seed: u64) -> Vec<Member> {
        let member = |((group, stratum), row)| Member {
            group,
            stratum,
            row,
            file: Part::Train,
            part: Part::Train,
        };
        let mut members: Vec<_> = rows.into_iter().zip(1..).map(member).collect();
        deal(&mut members, Shares::default(), seed);
        shuffle(&mut members, seed);
        members
    }

    fn sorted_by_class(seed: u64) -> Vec<Member> {
        divide((0..300).map(|row| (row, u32::from(row >= 200))), seed)
    }

    #[test]
    fn every_class_is_divided_by_the_shares() {
        let members = sorted_by_class(0);
        let rows = |part, stratum| {
            members.iter().filter(|it| (it.part, it.stratum) == (part, stratum)).count()
        };
        let parts = [Part::Train, Part::Selection, Part::Test];
        assert_eq!(
            parts.map(|part| (rows(part, 0), rows(part, 1))),
            [(80, 40), (60, 30), (60, 30)]
        );
    }

    #[test]
    fn any_range_is_a_stratified_sample() {
        for window in sorted_by_class(0)[..120].windows(30) {
            let rare = window.iter().filter(|member| member.stratum == 1).count();
            assert!((9..=11).contains(&rare), "{rare}");
        }
    }

    #[test]
    fn the_seed_decides() {
        assert_eq!(sorted_by_class(1), sorted_by_class(1));
        assert_ne!(sorted_by_class(1), sorted_by_class(2));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn duplicates_stay_together_and_no_row_is_lost(
            rows in prop::collection::vec((0..40u64, 0..4u32), 0..80),
            seed: u64,
        ) {
            let members = divide(rows.clone(), seed);
            let mut parts = HashMap::new();
            for member in &members {
                prop_assert_eq!(*parts.entry(member.group).or_insert(member.part), member.part);
            }
            let mut numbers: Vec<_> = members.iter().map(|member| member.row).collect();
            numbers.sort_unstable();
            prop_assert_eq!(numbers, (1..=rows.len() as u32).collect::<Vec<_>>());
        }
    }
}
