//! Intervals, significance and power.

mod bet;
mod binomial;
mod bootstrap;
pub mod contrast;
pub mod drift;
mod histogram;
mod lift;
mod power;

pub use bet::Bet;
pub use bootstrap::{Bootstrap, Grouped};
pub use histogram::Histogram;
pub use lift::{Lift, Paired};
pub use power::{Power, rows_to_detect};

pub const ALPHA: f64 = 0.05;
pub const RESAMPLES: usize = 2_000;
/// The standard errors that a difference must have to be shown: the sum of the normal quantiles for
/// a one-sided 2.5% and a power of 80%.
pub(crate) const DETECTABLE: f64 = 2.8;

/// The level for rows that are judging their `looks`th search. With each at `alpha`, one search in
/// a few dozen would pass by luck. These add up to 1.65 `alpha` however many there are, and since
/// only half of a level is the chance of a false gain, that chance stays under `alpha` in all.
pub fn level(alpha: f64, looks: u32) -> f64 {
    alpha / f64::from(looks.max(1)).powi(2)
}

/// The looks whose [`level`] this is the confidence of.
pub fn looks_at(confidence: f64) -> u32 {
    (ALPHA / (1.0 - confidence)).sqrt().round() as u32
}

/// The interval, widened to hold 0. A bootstrap over a few changed rows is too narrow, so where an
/// exact test cannot rule out luck, the interval must not seem to.
fn with_zero((low, high): (f64, f64)) -> (f64, f64) {
    (low.min(0.0), high.max(0.0))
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

/// The deviation of right-or-wrong scores with this mean.
pub fn deviation(accuracy: f64) -> f64 {
    (accuracy * (1.0 - accuracy)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sign_test_is_the_binomial_tail() {
        for (wins, losses, chance) in [(0, 0, 1.0), (6, 0, 1.0 / 64.0), (8, 2, 56.0 / 1024.0)] {
            assert!((sign_test(wins, losses) - chance).abs() < 1e-12);
        }
        assert!((sign_test(5001, 5000) - 0.5).abs() < 1e-6);
    }
}
