//! What a test of some size could show, before it is paid for.

use super::{DETECTABLE, Histogram};

/// For 95% confidence and 80% power, in the difference of two arms.
const REACH: f64 = DETECTABLE * std::f64::consts::SQRT_2;
/// The most that scores from 0 to 1 can deviate.
const WIDEST_DEVIATION: f64 = 0.5;
const FEWEST_SCORES: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Power {
    /// The smallest lift that would be shown four times in five.
    pub detectable: f64,
    pub deviation: f64,
    /// What the baseline leaves to gain, if its scores are known.
    pub headroom: Option<f64>,
    /// How many rows it would take, if not even a perfect candidate could be shown with these.
    pub rows_needed: Option<u32>,
}

impl Power {
    /// The power of a test of `rows` that must show a lift above `threshold`.
    pub fn new(baseline: &Histogram, rows: u32, threshold: f64) -> Self {
        let known = baseline.deviation().filter(|_| baseline.count() >= FEWEST_SCORES);
        let headroom = known.and(baseline.mean()).map(|mean| 1.0 - mean);
        let (deviation, room) = (known.unwrap_or(WIDEST_DEVIATION), headroom.unwrap_or(1.0));
        let detectable = threshold + REACH * deviation / f64::from(rows).sqrt();
        let rows_needed = (detectable > room).then(|| rows_to_detect(room - threshold, deviation));
        Self { detectable, deviation, headroom, rows_needed }
    }
}

/// How many test rows show a gain of this size four times in five, given the deviation of a
/// row's score.
pub fn rows_to_detect(gain: f64, deviation: f64) -> u32 {
    (REACH * deviation / gain.max(0.01)).powi(2).ceil() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_detectable_lift_follows_the_baselines_deviation() {
        let power = Power::new(&Histogram::from_iter([0.2, 0.5, 0.8]), 100, 0.05);
        assert!((power.deviation - 0.3).abs() < 1e-12);
        assert!((power.detectable - 0.1688).abs() < 5e-5, "{power:?}");
        assert_eq!((power.headroom, power.rows_needed), (Some(0.5), None));
    }

    #[test]
    fn too_few_scores_are_taken_to_be_as_noisy_as_can_be() {
        let power = Power::new(&Histogram::from_iter([1.0, 1.0]), 100, 0.0);
        assert_eq!((power.deviation, power.headroom), (0.5, None));
    }

    #[test]
    fn little_headroom_asks_for_more_rows() {
        assert_eq!(
            Power::new(&Histogram::from_iter([0.8, 0.9, 1.0]), 10, 0.05).rows_needed,
            Some(63)
        );
    }

    #[test]
    fn smaller_gains_need_more_rows() {
        assert_eq!(rows_to_detect(0.5, 0.5), 16);
        assert_eq!(rows_to_detect(0.1188, 0.3), 100);
    }
}
