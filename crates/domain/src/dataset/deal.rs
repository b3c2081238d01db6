//! Dealing groups of rows into train, selection and test.
//!
//! A group keeps the part that the project remembers for it, and only new groups are dealt. They
//! stand in a line that spreads each class evenly, and the line is cut by the shares. A group's
//! place in its class depends on its own lot alone, so even with nothing remembered, one more row
//! moves only a row or so across a cut.

use super::split::{Member, Part, Shares, lot};

/// In the order in which they are served.
const PARTS: [Part; 3] = [Part::Test, Part::Selection, Part::Train];

/// A group, on its way to a part.
struct PendingGroup<'a> {
    members: &'a mut [Member],
    part: Option<Part>,
    is_seen: bool,
}

/// Gives every member its part. No group that the starting version has seen is put in test.
pub fn deal(members: &mut [Member], shares: Shares, seed: u64) {
    // A group whose rows disagree on their class is dealt once, under the lowest.
    members.sort_unstable_by_key(|member| (member.group, member.stratum, member.row));
    let groups = members.chunk_by_mut(|a, b| a.group == b.group);
    let mut groups: Vec<_> = groups.map(|group| PendingGroup::new(group, shares)).collect();
    deal_new(&mut groups, shares, seed);
    // The memory is of a job with other shares, and leaves this one nothing to work with.
    if PARTS.into_iter().any(|part| shares.of(part) > 0.0 && count(&groups, part) < least(part)) {
        groups.iter_mut().for_each(|group| group.part = None);
        deal_new(&mut groups, shares, seed);
    }
    for PendingGroup { members, part, .. } in groups {
        members.iter_mut().for_each(|member| member.part = part.unwrap_or(Part::Train));
    }
}

/// The fewest groups that a part is of any use with.
pub fn least(part: Part) -> usize {
    if part == Part::Test { 2 } else { 1 }
}

impl<'a> PendingGroup<'a> {
    /// Rows that a new row has joined into one group may have been in several parts. They all go to
    /// the earliest, since a test row can be given up and a training row cannot be made unseen.
    fn new(members: &'a mut [Member], shares: Shares) -> Self {
        let is_seen = members.iter().any(|member| member.is_seen);
        let part = members.iter().filter_map(|member| member.remembered).min();
        let part = part.filter(|&part| shares.of(part) > 0.0 && !(is_seen && part == Part::Test));
        Self { members, part, is_seen }
    }
}

fn count(groups: &[PendingGroup], part: Part) -> usize {
    groups.iter().filter(|group| group.part == Some(part)).count()
}

/// Deals the groups that have no part, in proportion to what each part lacks of its share.
fn deal_new(groups: &mut [PendingGroup], shares: Shares, seed: u64) {
    let all = groups.len() as f64;
    let lacking = PARTS.map(|part| (shares.of(part) * all - count(groups, part) as f64).max(0.0));
    let line = line_up(groups, seed);
    let mut left = line.len();
    for (turn, part) in PARTS.into_iter().enumerate() {
        let fraction = lacking[turn] / lacking[turn..].iter().sum::<f64>().max(f64::EPSILON);
        let mut due = (left as f64 * fraction).round() as usize;
        for &at in &line {
            let group = &mut groups[at];
            if due > 0 && group.part.is_none() && !(group.is_seen && part == Part::Test) {
                (group.part, due, left) = (Some(part), due - 1, left - 1);
            }
        }
    }
}

/// The indices of the groups that have no part, so ordered that any stretch has each class's share.
fn line_up(groups: &[PendingGroup], seed: u64) -> Vec<usize> {
    let new = groups.iter().enumerate().filter(|(_, group)| group.part.is_none());
    let entry = |(at, group): (usize, &PendingGroup)| {
        let Member { stratum, group: id, .. } = group.members[0];
        ((group.is_seen, stratum), lot(seed, id), at)
    };
    let mut entries: Vec<_> = new.map(entry).collect();
    entries.sort_unstable();
    let mut places = Vec::with_capacity(entries.len());
    for class in entries.chunk_by(|a, b| a.0 == b.0) {
        // Without an offset of its own, every small class would be cut in the same place.
        let offset = lot(seed, class[0].0.1.into()) >> 32;
        let place = |rank: u64| (rank << 32 | offset) / class.len() as u64;
        places.extend((0..).zip(class).map(|(rank, &(_, lot, at))| (place(rank), lot, at)));
    }
    places.sort_unstable();
    places.into_iter().map(|(.., at)| at).collect()
}

#[cfg(test)]
mod tests {
    use std::{collections::HashMap, ops::Range};

    use proptest::prelude::*;

    use super::*;

    type Parts = HashMap<u64, Part>;

    fn rows(keys: Range<u64>, classes: u64) -> Vec<Member> {
        keys.map(|key| Member::new(key, (key % classes) as u32, Part::Train, key as u32)).collect()
    }

    fn dealt(mut members: Vec<Member>, memory: &Parts, shares: Shares, seed: u64) -> Parts {
        members.iter_mut().for_each(|member| member.remembered = memory.get(&member.key).copied());
        deal(&mut members, shares, seed);
        members.iter().map(|member| (member.key, member.part)).collect()
    }

    fn afresh(members: Vec<Member>, seed: u64) -> Parts {
        dealt(members, &Parts::new(), Shares::default(), seed)
    }

    /// The sizes of test, selection and train.
    fn sizes(parts: &Parts, is_counted: impl Fn(u64) -> bool) -> [usize; 3] {
        PARTS
            .map(|part| parts.iter().filter(|&(&key, &own)| own == part && is_counted(key)).count())
    }

    fn moved(before: &Parts, after: &Parts) -> usize {
        before.iter().filter(|(key, part)| after[key] != **part).count()
    }

    #[test]
    fn every_class_is_divided_by_the_shares_and_the_seed_decides_how() {
        let parts = afresh(rows(0..300, 3), 0);
        assert_eq!(sizes(&parts, |key| key % 3 == 1), [30, 30, 40]);
        assert_eq!(sizes(&afresh(rows(0..300, 300), 0), |_| true), [90, 90, 120]);
        assert_eq!(parts, afresh(rows(0..300, 3), 0));
        assert!(moved(&parts, &afresh(rows(0..300, 3), 1)) > 150);
    }

    #[test]
    fn with_nothing_remembered_a_new_row_moves_about_one_other_at_most() {
        for (classes, added) in [(2, 1), (6, 3), (77, 3), (6, 30), (1_000, 10)] {
            let moves = |seed| {
                let [before, after] =
                    [300, 300 + added].map(|end| afresh(rows(0..end, classes), seed));
                moved(&before, &after) as u64
            };
            let mean = (0..40).map(moves).sum::<u64>() as f64 / 40.0;
            assert!(mean <= 1.5 * added as f64, "{classes} classes, {added} added: {mean}");
        }
    }

    #[test]
    fn remembered_groups_stay_and_new_ones_make_up_the_shares() {
        let before = afresh(rows(0..100, 4), 0);
        let shares = Shares { train: 0.25, selection: 0.25, test: 0.5 };
        let after = dealt(rows(0..200, 4), &before, shares, 7);
        assert_eq!((moved(&before, &after), sizes(&after, |_| true)), (0, [100, 50, 50]));
    }

    #[test]
    fn a_memory_without_test_rows_gives_way() {
        let no_test = Shares { test: 0.0, ..Shares::default() };
        let before = dealt(rows(0..100, 4), &Parts::new(), no_test, 0);
        let after = dealt(rows(0..100, 4), &before, Shares::default(), 0);
        assert_eq!(
            [&before, &after].map(|parts| sizes(parts, |_| true)),
            [[0, 43, 57], [30, 30, 40]]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_group_lies_in_one_part_and_a_seen_one_never_in_test(
            rows in prop::collection::vec((0..40u64, 0..4u32, 0..6usize, 0..5u8), 0..80),
            seed: u64,
        ) {
            let member = |(&(group, stratum, part, seen), row): (&(u64, u32, usize, u8), u32)| Member {
                group,
                remembered: PARTS.get(part).copied(),
                is_seen: seen == 0,
                ..Member::new(row.into(), stratum, Part::Train, row)
            };
            let mut members: Vec<_> = rows.iter().zip(1..).map(member).collect();
            deal(&mut members, Shares::default(), seed);
            let mut parts = HashMap::new();
            for member in &members {
                prop_assert_eq!(*parts.entry(member.group).or_insert(member.part), member.part);
                prop_assert!(!(member.is_seen && member.part == Part::Test));
            }
            prop_assert_eq!(members.len(), rows.len());
        }
    }
}
