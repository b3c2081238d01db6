//! Intervals, significance and power.

pub const ALPHA: f64 = 0.05;
pub const RESAMPLES: usize = 2_000;
/// For 95% confidence and 80% power.
const POWER_Z: f64 = 2.80;

/// The central 95% of a bootstrap's statistics.
pub fn percentile_interval(mut statistics: Vec<f64>) -> Option<(f64, f64)> {
    statistics.sort_by(f64::total_cmp);
    // The nudge keeps 2000 × 0.025 from rounding down to 49.
    let tail = (statistics.len() as f64 * ALPHA / 2.0 + 1e-9) as usize;
    Some((*statistics.get(tail)?, statistics[statistics.len() - 1 - tail]))
}

/// The chance of at least this many wins if wins and losses were equally likely.
pub fn sign_test(wins: u32, losses: u32) -> f64 {
    let n = f64::from(wins + losses);
    // Summed in logarithms, from P(no losses) up, since 2^-n underflows.
    let mut log_term = -n * std::f64::consts::LN_2;
    let mut chance = log_term.exp();
    for k in (1..=losses).map(f64::from) {
        log_term += ((n - k + 1.0) / k).ln();
        chance += log_term.exp();
    }
    chance.min(1.0)
}

/// How many test rows show a gain of this size four times in five, given the deviation of a
/// row's score.
pub fn rows_to_detect(gain: f64, deviation: f64) -> u32 {
    (POWER_Z * std::f64::consts::SQRT_2 * deviation / gain.max(0.01)).powi(2).ceil() as u32
}

/// The deviation of right-or-wrong scores with this mean.
pub fn deviation(accuracy: f64) -> f64 {
    (accuracy * (1.0 - accuracy)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_at_the_stated_ranks() {
        let statistics = (0..2000).rev().map(f64::from).collect();
        assert_eq!(percentile_interval(statistics), Some((50.0, 1949.0)));
    }

    #[test]
    fn the_sign_test_is_the_binomial_tail() {
        for (wins, losses, chance) in [(0, 0, 1.0), (6, 0, 1.0 / 64.0), (8, 2, 56.0 / 1024.0)] {
            assert!((sign_test(wins, losses) - chance).abs() < 1e-12);
        }
        assert!((sign_test(5001, 5000) - 0.5).abs() < 1e-6);
    }

    #[test]
    fn smaller_gains_need_more_rows() {
        assert_eq!(rows_to_detect(0.5, 0.5), 16);
        assert_eq!(rows_to_detect(0.1188, 0.3), 100);
    }
}
