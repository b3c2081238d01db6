//! The percentile bootstrap.
//!
//! A resample is told by how often it holds each kind of observation, so those counts are drawn
//! directly. A million rows that are right or wrong then cost one draw a resample.

use super::{ALPHA, RESAMPLES, binomial::Binomial};
use crate::digest::rng;

/// Among more observations than this, those within this fraction of their range are one kind.
const RESOLUTION: usize = 4_096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bootstrap {
    pub confidence: f64,
    pub resamples: usize,
    pub seed: u64,
}

/// Rows that are drawn together, since they are duplicates.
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

    /// The interval of the mean over rows, from observations and how often each was made.
    pub(super) fn mean(
        &self,
        made: impl Iterator<Item = (Observation, u32)>,
    ) -> Option<(f64, f64)> {
        let mut made: Vec<_> = made.collect();
        made.sort_by(|(a, _), (b, _)| a.rows.cmp(&b.rows).then(a.sum.total_cmp(&b.sum)));
        let means = made.iter().map(|(it, _)| it.mean());
        let range = means.clone().reduce(f64::max)? - means.reduce(f64::min)?;
        let is_coarse = made.len() > RESOLUTION && range > 0.0;
        let kind = |it: &Observation| match is_coarse {
            true => (it.rows, (it.mean() / range * RESOLUTION as f64).round()),
            false => (it.rows, it.sum),
        };
        let typical = |alike: &[(Observation, u32)]| {
            let times: u32 = alike.iter().map(|(_, times)| times).sum();
            let sum: f64 = alike.iter().map(|&(it, times)| it.sum * f64::from(times)).sum();
            (Observation { sum: sum / f64::from(times), ..alike[0].0 }, times)
        };
        let (kinds, counts): (Vec<_>, Vec<_>) =
            made.chunk_by(|a, b| kind(&a.0) == kind(&b.0)).map(typical).unzip();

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

/// The central share of a bootstrap's statistics.
fn percentile_interval(mut statistics: Vec<f64>, confidence: f64) -> Option<(f64, f64)> {
    statistics.sort_by(f64::total_cmp);
    // The nudge keeps a product that should be whole from rounding down.
    let tail = (statistics.len() as f64 * (1.0 - confidence) / 2.0 + 1e-9) as usize;
    Some((*statistics.get(tail)?, statistics[statistics.len() - 1 - tail]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_at_the_stated_ranks() {
        let ranks =
            |confidence| percentile_interval((0..2000).rev().map(f64::from).collect(), confidence);
        assert_eq!(ranks(0.95), Some((50.0, 1949.0)));
        assert_eq!(ranks(0.9), Some((100.0, 1899.0)));
        assert_eq!(ranks(1.0 - 0.05 / 6.0), Some((8.0, 1991.0)));
    }
}
