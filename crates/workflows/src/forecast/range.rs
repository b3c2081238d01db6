//! An amount that is known only between two ends.

use std::ops::{Add, Mul};

use crate::workflow::CallRange;

/// Neither end is negative, so sums and products go end by end.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Range {
    pub least: f64,
    pub most: f64,
}

impl Range {
    pub const fn new(least: f64, most: f64) -> Self {
        Self { least, most }
    }

    pub const fn exactly(amount: f64) -> Self {
        Self::new(amount, amount)
    }

    pub fn max(self, other: Self) -> Self {
        Self::new(self.least.max(other.least), self.most.max(other.most))
    }

    pub fn or(self, other: Self) -> Self {
        Self::new(self.least.min(other.least), self.most.max(other.most))
    }

    pub fn capped(self, limit: f64) -> Self {
        Self::new(self.least.min(limit), self.most.min(limit))
    }

    /// What is left once some of it is done.
    pub fn less(self, done: Self) -> Self {
        Self::new((self.least - done.most).max(0.0), (self.most - done.least).max(0.0))
    }
}

impl From<CallRange> for Range {
    fn from(CallRange { least, most }: CallRange) -> Self {
        Self::new(least as f64, most as f64)
    }
}

impl Add for Range {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.least + other.least, self.most + other.most)
    }
}

impl Mul for Range {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self::new(self.least * other.least, self.most * other.most)
    }
}

impl Mul<f64> for Range {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        self * Self::exactly(factor)
    }
}
