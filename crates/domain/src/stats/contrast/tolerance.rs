//! Whether a challenger that need not be better is good enough.

use serde::{Deserialize, Serialize};
use statrs::function::erf::erf_inv;

use super::Pairing;
use crate::scoring::{
    goal::{Goals, TIE},
    metrics::Metrics,
};

/// What a cheaper version must reach: the goals or, with none, the baseline less a tolerance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bar {
    pub goals: Goals,
    pub tolerance: f64,
}

impl Bar {
    fn is_cleared(&self, baseline: &Metrics, challenger: &Metrics) -> bool {
        if !self.goals.listed.is_empty() {
            return self.goals.are_met(challenger);
        }
        let scores = self.goals.score(challenger).zip(self.goals.score(baseline));
        scores.is_some_and(|(new, old)| new - old >= -self.tolerance - TIE)
    }
}

impl Pairing {
    /// The chance that the challenger would clear the bar on other rows like these.
    pub fn odds_of_clearing(self, bar: &Bar, seed: u64) -> f64 {
        self.odds(seed, |baseline, challenger| bar.is_cleared(baseline, challenger).into())
    }
}

/// The largest true loss that could have left this `gain` on so many groups, if any could.
///
/// A bootstrap knows only the rows that it was given. Where two versions agree on all 50, its
/// interval has no width, although a version that fails one row in twenty would look the same quite
/// often. A true loss of `t` may come from a share `t` of rows going wrong, which gives each row's
/// difference a variance of about `t`. So this solves `gain + t = z·√(t/n)`, as Wilson's interval
/// does. With many changed rows the bootstrap's own lower end lies further out, and stands.
pub(super) fn hidden_loss(gain: f64, groups: usize, confidence: f64) -> Option<f64> {
    let reach = 2.0 * erf_inv(confidence).powi(2) / groups.max(1) as f64;
    let discriminant = reach * (reach - 4.0 * gain);
    (discriminant >= 0.0).then(|| ((reach - 2.0 * gain + discriminant.sqrt()) / 2.0).min(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        scoring::cell::tests::row,
        stats::{
            bootstrap::Bootstrap,
            contrast::{Terms, Verdict},
        },
    };

    const TOLERANCE: f64 = 0.03;

    /// Each row is broken or fixed by the challenger with these chances.
    fn verdict(rows: u64, broken: f64, fixed: f64, seed: u64) -> Verdict {
        let (mut pairing, mut rng) = (Pairing::default(), fastrand::Rng::with_seed(seed));
        let (right, wrong) = (row("a>a"), row("a>b"));
        for group in 0..rows {
            match rng.f64() {
                draw if draw < broken => pairing.push(group, &right, &wrong),
                draw if draw < broken + fixed => pairing.push(group, &wrong, &right),
                _ => pairing.push(group, &right, &right),
            }
        }
        let terms = Terms { tolerance: Some(TOLERANCE), ..Terms::default() };
        let bootstrap = Bootstrap { resamples: 400, ..Bootstrap::new(seed) };
        pairing.gain(terms, &Goals::default(), bootstrap).verdict
    }

    fn passes(rows: u64, broken: f64, fixed: f64) -> usize {
        let passes = |&seed: &u64| {
            matches!(verdict(rows, broken, fixed, seed), Verdict::NoWorse | Verdict::Improved)
        };
        (0..200).filter(passes).count()
    }

    #[test]
    fn a_loss_just_over_the_tolerance_passes_in_at_most_5_percent_of_seeds() {
        for (rows, fixed) in
            [(30, 0.0), (90, 0.0), (130, 0.0), (130, 0.02), (300, 0.0), (300, 0.01), (300, 0.1)]
        {
            let passed = passes(rows, fixed + TOLERANCE + 0.001, fixed);
            println!("{rows} rows, {fixed} fixed: {passed} of 200");
            assert!(passed <= 10, "{passed} of 200, on {rows} rows of which {fixed} are fixed");
        }
    }

    #[test]
    fn an_equal_version_passes_once_there_are_rows_enough() {
        assert_eq!(verdict(100, 0.0, 0.0, 0), Verdict::Inconclusive);
        assert_eq!(verdict(130, 0.0, 0.0, 0), Verdict::NoWorse);
        assert!(passes(500, 0.01, 0.01) >= 180);
    }

    #[test]
    fn a_loss_that_is_sure_and_small_is_no_worse() {
        assert_eq!(verdict(3_000, 0.01, 0.0, 0), Verdict::NoWorse);
        assert_eq!(verdict(3_000, 0.06, 0.0, 0), Verdict::Worse);
    }
}
