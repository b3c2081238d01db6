//! Exact binomial draws, in time that grows with the square root of the number of trials.

use std::f64::consts::TAU;

use fastrand::Rng;

/// From here on, Stirling's series is as exact as a float.
const TABULATED: u32 = 1_024;

pub struct Binomial {
    log_factorials: Vec<f64>,
}

impl Binomial {
    pub fn new() -> Self {
        let sums = (0..TABULATED).scan(0.0, |sum, k| {
            *sum += f64::from(k.max(1)).ln();
            Some(*sum)
        });
        Self { log_factorials: sums.collect() }
    }

    fn log_factorial(&self, k: u32) -> f64 {
        let n = f64::from(k);
        let stirling = || n * n.ln() - n + (TAU * n).ln() / 2.0 + (12.0 * n).recip();
        self.log_factorials.get(k as usize).copied().unwrap_or_else(stirling)
    }

    /// Inverts the distribution from its mode outwards, where nearly all of its mass is.
    pub fn draw(&self, rng: &mut Rng, trials: u32, chance: f64) -> u32 {
        if trials == 0 || chance >= 1.0 {
            return trials;
        }
        let (n, odds) = (f64::from(trials), chance / (1.0 - chance));
        let mode = (((n + 1.0) * chance) as u32).min(trials);
        let log = |k| self.log_factorial(k);
        let ways = log(trials) - log(mode) - log(trials - mode);
        let peak = (ways + f64::from(mode) * odds.ln() + n * (-chance).ln_1p()).exp();

        let (mut low, mut high, mut at_low, mut at_high) = (mode, mode, peak, peak);
        let (mut drawn, mut left) = (mode, rng.f64() - peak);
        // Rounding may leave a sliver of the mass unspent when both tails have run out.
        while left > 0.0 {
            let below = at_low * f64::from(low) / f64::from(trials - low + 1) / odds;
            let above = at_high * f64::from(trials - high) / f64::from(high + 1) * odds;
            if below.max(above) < f64::EPSILON {
                return mode;
            } else if below > above {
                (low, at_low) = (low - 1, below);
                (drawn, left) = (low, left - below);
            } else {
                (high, at_high) = (high + 1, above);
                (drawn, left) = (high, left - above);
            }
        }
        drawn
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Histogram;

    #[test]
    fn the_series_goes_on_where_the_table_ends() {
        let [last, next] = [TABULATED - 1, TABULATED].map(|k| Binomial::new().log_factorial(k));
        assert!((next - last - f64::from(TABULATED).ln()).abs() < 1e-9);
    }

    #[test]
    fn draws_have_the_binomials_mean_and_spread() {
        let (binomial, mut rng) = (Binomial::new(), Rng::with_seed(1));
        for (trials, chance) in [(1, 0.5), (10, 0.03), (100, 0.99), (100_000, 0.3)] {
            let draws: Histogram =
                (0..10_000).map(|_| f64::from(binomial.draw(&mut rng, trials, chance))).collect();
            let mean = f64::from(trials) * chance;
            let spread = (mean * (1.0 - chance)).sqrt();
            assert!((draws.mean().unwrap() - mean).abs() < 0.04 * spread);
            assert!((draws.deviation().unwrap() / spread - 1.0).abs() < 0.04);
        }
    }
}
