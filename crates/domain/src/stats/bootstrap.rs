//! The percentile bootstrap.
//!
//! A resample is told by how often it holds each kind of observation, so those counts are drawn
//! directly. A million rows that are right or wrong then cost one draw a resample.

use serde::{Deserialize, Serialize};
use statrs::function::erf::erf_inv;

use super::{ALPHA, RESAMPLES, binomial::Binomial};
use crate::digest::rng;

/// Among more observations than this, those within this fraction of their range are one kind.
const RESOLUTION: usize = 4_096;

/// Beyond this, too few resamples lie in a tail to mark where it begins.
const MAX_RANKED_CONFIDENCE: f64 = 0.995;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bootstrap {
    pub confidence: f64,
    pub resamples: usize,
    pub seed: u64,
}

/// A value for each row, with the group that the row is in.
#[derive(Clone, Debug, Default)]
pub struct Grouped(pub Vec<(u64, f64)>);

impl Grouped {
    /// The interval of the mean over rows. A group counts once.
    pub fn interval(self, bootstrap: Bootstrap) -> Option<(f64, f64)> {
        bootstrap.mean(self.observations())
    }

    /// The same for scores from 0 to 1. Rows that all score alike leave a bootstrap nothing to vary,
    /// so the ends then allow for the largest share of other scores that so few could have missed.
    /// For 0 right of 12 that is Clopper and Pearson's interval, 0% to 26.5%.
    pub fn score_interval(self, bootstrap: Bootstrap) -> Option<(f64, f64)> {
        let observations = self.observations();
        let tail = (1.0 - bootstrap.confidence) / 2.0;
        let missed = 1.0 - libm::pow(tail, 1.0 / observations.len() as f64);
        let (low, high) = bootstrap.mean(observations)?;
        let is_point = high - low < 1e-12;
        Some(if is_point {
            (low - missed * low, high + missed * (1.0 - high))
        } else {
            (low, high)
        })
    }

    /// In the order of their groups.
    pub(super) fn observations(mut self) -> Vec<Observation> {
        self.0.sort_by_key(|&(group, _)| group);
        let observe = |rows: &[(u64, f64)]| Observation {
            sum: rows.iter().map(|(_, value)| value).sum(),
            rows: rows.len() as u32,
        };
        self.0.chunk_by(|a, b| a.0 == b.0).map(observe).collect()
    }
}

/// Rows that are drawn together, since they are one group.
#[derive(Clone, Copy, Debug)]
pub(super) struct Observation {
    pub sum: f64,
    pub rows: u32,
}

impl Observation {
    pub fn mean(self) -> f64 {
        self.sum / f64::from(self.rows)
    }
}

impl Bootstrap {
    /// At 95%, from 2,000 resamples.
    pub fn new(seed: u64) -> Self {
        Self { confidence: 1.0 - ALPHA, resamples: RESAMPLES, seed }
    }

    /// The interval of a statistic. `counts` says how many observations there are of each kind,
    /// and the statistic is given the same for a resample. There is none of fewer than two.
    pub fn interval(
        &self,
        counts: &[u32],
        mut statistic: impl FnMut(&[u32]) -> f64,
    ) -> Option<(f64, f64)> {
        let total = Some(counts.iter().sum::<u32>()).filter(|&total| total >= 2)?;
        let (binomial, mut rng) = (Binomial::new(), rng(self.seed, "bootstrap"));
        let mut drawn = vec![0; counts.len()];
        let resample = |_| {
            let (mut draws, mut pool) = (total, total);
            for (drawn, &count) in drawn.iter_mut().zip(counts) {
                *drawn = binomial.draw(&mut rng, draws, f64::from(count) / f64::from(pool));
                (draws, pool) = (draws - *drawn, pool - count);
            }
            statistic(&drawn)
        };
        percentile_interval((0..self.resamples).map(resample).collect(), self.confidence)
    }

    /// The interval of the mean over rows.
    pub(super) fn mean(&self, mut made: Vec<Observation>) -> Option<(f64, f64)> {
        made.sort_by(|a, b| a.rows.cmp(&b.rows).then(a.sum.total_cmp(&b.sum)));
        let means = made.iter().map(|observation| observation.mean());
        let range = means.clone().reduce(f64::max)? - means.reduce(f64::min)?;
        let is_coarse = made.len() > RESOLUTION && range > 0.0;
        let kind = |observation: &Observation| match is_coarse {
            true => (observation.rows, (observation.mean() / range * RESOLUTION as f64).round()),
            false => (observation.rows, observation.sum),
        };
        let typical = |alike: &[Observation]| {
            let sum: f64 = alike.iter().map(|observation| observation.sum).sum();
            (Observation { sum: sum / alike.len() as f64, ..alike[0] }, alike.len() as u32)
        };
        let (kinds, counts): (Vec<_>, Vec<_>) =
            made.chunk_by(|a, b| kind(a) == kind(b)).map(typical).unzip();

        self.interval(&counts, |drawn| {
            let (mut sum, mut rows) = (0.0, 0.0);
            for (kind, &times) in kinds.iter().zip(drawn) {
                sum += f64::from(times) * kind.sum;
                rows += f64::from(times) * f64::from(kind.rows);
            }
            sum / rows
        })
    }
}

/// The central share of a bootstrap's statistics. For a higher confidence than their ranks can
/// show, the widest interval that they can is stretched as a normal one would be.
fn percentile_interval(mut statistics: Vec<f64>, confidence: f64) -> Option<(f64, f64)> {
    statistics.sort_by(f64::total_cmp);
    let ranked = confidence.min(MAX_RANKED_CONFIDENCE);
    // The nudge keeps a product that should be whole from rounding down.
    let tail = (statistics.len() as f64 * (1.0 - ranked) / 2.0 + 1e-9) as usize;
    let (low, high) = (*statistics.get(tail)?, statistics[statistics.len() - 1 - tail]);
    let (median, extra) =
        (statistics[statistics.len() / 2], erf_inv(confidence) / erf_inv(ranked) - 1.0);
    // No mean, and no difference of two, lies beyond these.
    Some(((low + extra * (low - median)).max(-1.0), (high + extra * (high - median)).min(1.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_at_the_stated_ranks() {
        let ranks = |confidence| {
            let statistics = (0..2000).rev().map(|rank| f64::from(rank) / 2048.0);
            percentile_interval(statistics.collect(), confidence)
                .map(|(low, high)| (low * 2048.0, high * 2048.0))
        };
        assert_eq!(ranks(0.95), Some((50.0, 1949.0)));
        assert_eq!(ranks(0.9), Some((100.0, 1899.0)));
        assert_eq!(ranks(1.0 - 0.05 / 6.0), Some((8.0, 1991.0)));
    }

    fn interval(values: impl IntoIterator<Item = f64>, confidence: f64) -> Option<(f64, f64)> {
        Grouped((0..).zip(values).collect()).interval(Bootstrap { confidence, ..Bootstrap::new(0) })
    }

    #[test]
    fn one_value_has_no_interval_and_equal_values_have_no_width() {
        assert_eq!([interval([], 0.95), interval([0.5], 0.95)], [None; 2]);
        assert_eq!(interval([0.5; 5_000], 0.95), Some((0.5, 0.5)));
    }

    #[test]
    fn scores_that_are_all_alike_have_an_interval_with_width() {
        for (score, low, high) in [(0.0, 0.0, 0.2646), (1.0, 0.7354, 1.0), (0.5, 0.3677, 0.6323)] {
            let scores = Grouped((0..12).map(|group| (group, score)).collect());
            let ends = scores.score_interval(Bootstrap::new(0)).unwrap();
            assert!((ends.0 - low).abs() + (ends.1 - high).abs() < 1e-3, "{ends:?}");
        }
    }

    #[test]
    fn many_distinct_values_give_the_normal_interval_at_any_confidence() {
        for (confidence, deviations) in [(0.95, 1.96), (0.999_99, 4.417)] {
            let values = (0..20_000).map(|value| (f64::from(value) + 0.5) / 20_000.0);
            let (low, high) = interval(values, confidence).unwrap();
            let reach = deviations * (1.0_f64 / 12.0 / 20_000.0).sqrt();
            assert!(((0.5 - low) / reach - 1.0).abs() < 0.12, "{low}");
            assert!(((high - 0.5) / reach - 1.0).abs() < 0.12, "{high}");
        }
    }
}
