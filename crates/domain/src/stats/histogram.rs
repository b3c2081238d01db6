//! Values, kept as how often each occurs. Scores and latencies take few distinct ones, so a
//! million rows need no more room than a hundred.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// By a value's bits, which are in order unless it is negative.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram(BTreeMap<u64, u32>);

impl Histogram {
    /// Halves every count once they near their limit, which leaves the percentiles as they are.
    pub fn make_room(&mut self) {
        if self.count() > u32::MAX / 2 {
            self.0.values_mut().for_each(|times| *times = times.div_ceil(2));
        }
    }

    pub fn count(&self) -> u32 {
        self.0.values().sum()
    }

    pub fn mean(&self) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.sum(|value| value) / f64::from(self.count()))
    }

    /// A sample's. There is none of fewer than two values.
    pub fn deviation(&self) -> Option<f64> {
        let (mean, freedom) = (self.mean()?, self.count() - 1);
        (freedom > 0)
            .then(|| (self.sum(|value| (value - mean).powi(2)) / f64::from(freedom)).sqrt())
    }

    /// By nearest rank, among values that are not negative.
    pub fn percentile(&self, percent: u32) -> Option<f64> {
        let (rank, mut seen) = ((u64::from(self.count()) * u64::from(percent)).div_ceil(100), 0);
        self.bars().find_map(|(value, times)| {
            seen += u64::from(times);
            (seen >= rank).then_some(value)
        })
    }

    fn sum(&self, of: impl Fn(f64) -> f64) -> f64 {
        self.bars().map(|(value, times)| of(value) * f64::from(times)).sum()
    }

    fn bars(&self) -> impl Iterator<Item = (f64, u32)> {
        self.0.iter().map(|(&bits, &times)| (f64::from_bits(bits), times))
    }
}

impl Extend<f64> for Histogram {
    fn extend<I: IntoIterator<Item = f64>>(&mut self, values: I) {
        values.into_iter().for_each(|value| *self.0.entry(value.to_bits()).or_default() += 1);
    }
}

impl FromIterator<f64> for Histogram {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut histogram = Self::default();
        histogram.extend(values);
        histogram
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_has_one_degree_of_freedom_fewer() {
        assert_eq!(Histogram::from_iter([1.0, 3.0, 5.0]).deviation(), Some(2.0));
        assert_eq!(Histogram::from_iter([1.0]).deviation(), None);
    }
}
