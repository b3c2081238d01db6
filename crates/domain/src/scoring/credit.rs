//! How much of an answer of several parts is right.

use std::{collections::BTreeMap, ops::AddAssign};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Credit {
    /// From 0 to 1. Unset if the answer is only right or wrong.
    pub score: Option<f64>,
    /// Each label that was expected or given.
    pub labels: BTreeMap<String, Matches>,
    /// By dotted path. The items of a list share theirs.
    pub fields: BTreeMap<String, Matches>,
}

/// How the values under one name compare with those that were expected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Matches {
    /// An absent value is right too, where none is expected.
    pub right: u32,
    pub wrong: u32,
    /// A value was expected, and none given.
    pub missed: u32,
    /// A value was given, and none expected.
    pub invented: u32,
}

impl Matches {
    const NONE: Self = Self { right: 0, wrong: 0, missed: 0, invented: 0 };
    pub const RIGHT: Self = Self { right: 1, ..Self::NONE };
    pub const WRONG: Self = Self { wrong: 1, ..Self::NONE };
    pub const MISSED: Self = Self { missed: 1, ..Self::NONE };
    pub const INVENTED: Self = Self { invented: 1, ..Self::NONE };

    pub fn accuracy(self) -> f64 {
        f64::from(self.right)
            / f64::from((self.right + self.wrong + self.missed + self.invented).max(1))
    }

    /// The commonest fault in a word, if there is any.
    pub fn fault(self) -> Option<&'static str> {
        let faults = [(self.wrong, "wrong"), (self.missed, "missed"), (self.invented, "invented")];
        faults.into_iter().filter(|(times, _)| *times > 0).max().map(|(_, word)| word)
    }

    pub fn times(self, times: u32) -> Self {
        let [right, wrong, missed, invented] =
            [self.right, self.wrong, self.missed, self.invented].map(|count| count * times);
        Self { right, wrong, missed, invented }
    }
}

impl AddAssign for Matches {
    fn add_assign(&mut self, other: Self) {
        self.right += other.right;
        self.wrong += other.wrong;
        self.missed += other.missed;
        self.invented += other.invented;
    }
}

impl Credit {
    /// The labels and fields that are not right, each with its fault.
    pub fn faults(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let parts = self.labels.iter().chain(&self.fields);
        parts.filter_map(|(name, matches)| Some((name.as_str(), matches.fault()?)))
    }

    /// The same in words, like "total: wrong; due_date: missed".
    pub fn remark(&self) -> Option<String> {
        let faults = self.faults().map(|(name, fault)| format!("{name}: {fault}"));
        faults.reduce(|all, next| all + "; " + &next)
    }

    /// From the credit for an empty answer, that for a reply which gave no answer at all.
    pub fn forfeited(mut self) -> Self {
        self.score = self.score.and(Some(0.0));
        self.labels.retain(|_, matches| matches.invented == 0);
        for matches in self.labels.values_mut() {
            matches.missed += std::mem::take(&mut matches.right);
        }
        for matches in self.fields.values_mut() {
            matches.wrong += std::mem::take(&mut matches.right);
        }
        self
    }
}
