//! Values, kept as how often each occurs. Scores and latencies take few distinct ones, so a
//! million rows need no more room than a hundred.

use std::collections::BTreeMap;

use super::bootstrap::{Bootstrap, Observation};

/// For the interval of a single mean.
const MEAN_RESAMPLES: usize = 1_000;

/// By a value's bits, which are in order unless it is negative.
#[derive(Clone, Debug, Default)]
pub struct Histogram(BTreeMap<u64, u32>);

impl Histogram {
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

    /// The 95% interval of the mean, if the values are independent.
    pub fn interval(&self, seed: u64) -> Option<(f64, f64)> {
        let bootstrap = Bootstrap { resamples: MEAN_RESAMPLES, ..Bootstrap::new(seed) };
        bootstrap.mean(self.bars().map(|(sum, times)| (Observation { sum, rows: 1 }, times)))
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

    #[test]
    fn one_value_has_no_interval_and_equal_values_have_no_width() {
        assert_eq!(Histogram::default().interval(0), None);
        assert_eq!(Histogram::from_iter([0.5]).interval(0), None);
        assert_eq!(Histogram::from_iter([0.5; 5_000]).interval(0), Some((0.5, 0.5)));
    }

    #[test]
    fn many_distinct_values_give_the_normal_interval() {
        let values = (0..20_000).map(|it| (f64::from(it) + 0.5) / 20_000.0);
        let (low, high) = Histogram::from_iter(values).interval(0).unwrap();
        let reach = 1.96 * (1.0_f64 / 12.0 / 20_000.0).sqrt();
        assert!(((0.5 - low) / reach - 1.0).abs() < 0.12, "{low}");
        assert!(((high - 0.5) / reach - 1.0).abs() < 0.12, "{high}");
    }
}
