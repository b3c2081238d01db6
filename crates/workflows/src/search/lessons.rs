//! What a version made of some training rows, to be shared out among rewrites that are written at once.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

use lathe_domain::{
    scoring::cell::Cell,
    text::{clip, fold},
};
use serde::{Deserialize, Serialize};

use super::evidence::Sample;

const MAX_ERRORS: usize = 80;
const RIGHT_ROWS: usize = 4;
const CONFUSIONS: usize = 10;
/// The errors that one rewrite is shown, at least and at most.
const HAND: (usize, usize) = (2, 40);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lessons {
    /// The lowest scores first. Among equals the later rows stay, which no earlier look has seen.
    pub errors: Vec<Sample>,
    pub right: Vec<Sample>,
    pub confusions: Vec<Confusion>,
}

/// How often one class was taken for another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confusion {
    pub expected: String,
    pub predicted: String,
    pub rows: u32,
}

impl Lessons {
    pub fn push(&mut self, sample: Sample, cell: &Cell) {
        if cell.score() >= Some(1.0) {
            self.right.insert(0, sample);
            return self.right.truncate(RIGHT_ROWS);
        }
        if let Some((expected, predicted)) =
            cell.class.clone().zip(cell.decision.as_deref().map(fold))
        {
            let predicted = clip(&predicted, 200);
            match self
                .confusions
                .iter_mut()
                .find(|it| it.expected == expected && it.predicted == predicted)
            {
                Some(known) => known.rows += 1,
                None => self.confusions.push(Confusion { expected, predicted, rows: 1 }),
            }
        }
        self.errors.insert(self.errors.partition_point(|it| it.score < sample.score), sample);
        self.errors.truncate(MAX_ERRORS);
    }

    pub fn finish(mut self) -> Self {
        self.confusions.sort_by_key(|it| Reverse(it.rows));
        self.confusions.truncate(CONFUSIONS);
        self
    }

    /// Deals the errors into at most so many hands. Like errors stay together, so that each rewrite
    /// sees all the evidence for a few causes, and the rewrites mend different ones. Rows that have
    /// been `shown` to an earlier rewrite come last. A hand with room left is filled up with the rarest
    /// of the other errors, since few errors are too little to go on.
    pub fn deal(&self, hands: usize, shown: &HashSet<u32>) -> Vec<Vec<Sample>> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for error in &self.errors {
            let expected = error.expected.as_ref().map(ToString::to_string);
            alike
                .entry((expected, &error.predicted, &error.error))
                .or_default()
                .push(error.clone());
        }
        let mut piles = Vec::from_iter(alike.into_values());
        let hands = hands.min(self.errors.len().div_ceil(HAND.0));
        while piles.len() < hands
            && let Some(largest) = piles.iter_mut().max_by_key(|it| it.len())
        {
            let half = largest.split_off(largest.len() / 2);
            piles.push(half);
        }
        piles.sort_by_key(|pile| Reverse(pile.len()));

        let mut dealt = vec![Vec::new(); hands];
        for pile in &piles {
            dealt
                .iter_mut()
                .min_by_key(|hand| hand.len())
                .into_iter()
                .for_each(|hand| hand.extend(pile.clone()));
        }
        for hand in &mut dealt {
            hand.sort_by_key(|error: &Sample| shown.contains(&error.id));
            let others = piles.iter().rev().flatten().filter(|error| !hand.contains(error));
            hand.extend(Vec::from_iter(others.cloned()));
            hand.truncate(HAND.1);
        }
        dealt
    }
}
