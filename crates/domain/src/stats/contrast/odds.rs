//! How likely a challenger is to beat the incumbent, from the rows so far.

use serde::{Deserialize, Serialize};

use super::{Contrast, Pairing, confusions};
use crate::{
    digest::rng,
    scoring::{goal::Goals, metrics::Metrics},
};

/// A race needs the chance to a point or two, and asks for it often.
const RESAMPLES: u32 = 200;

/// How a challenger stands to an incumbent, in brief.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Duel {
    /// The chance that the challenger is better.
    pub odds: f64,
    /// On these very rows. Neither is set in a tie.
    pub is_better: bool,
    pub is_worse: bool,
    /// It meets the goals, and the incumbent does not.
    pub reaches_goals: bool,
    /// In the headline measure, signed so that positive is towards the goal.
    pub gain: Option<f64>,
}

impl Pairing {
    pub fn duel(self, goals: &Goals, seed: u64) -> Duel {
        let Contrast { incumbent, challenger, .. } = &self.contrast();
        let scores = goals.score(challenger).zip(goals.score(incumbent));
        Duel {
            // By the rule that picks the best, so that every goal counts in its own measure. A tie
            // counts half, which keeps a few rows from deciding.
            odds: self.odds(seed, |incumbent, challenger| {
                let wins = goals.is_better(challenger, incumbent);
                let loses = goals.is_better(incumbent, challenger);
                (1.0 + f64::from(wins) - f64::from(loses)) / 2.0
            }),
            is_better: goals.is_better(challenger, incumbent),
            is_worse: goals.is_better(incumbent, challenger),
            reaches_goals: goals.are_met(challenger) && !goals.are_met(incumbent),
            gain: scores.map(|(new, old)| (new - old) * goals.headline().1),
        }
    }

    /// The mean over resamples of what `outcome` makes of the incumbent's and the challenger's metrics.
    pub(super) fn odds(mut self, seed: u64, outcome: impl Fn(&Metrics, &Metrics) -> f64) -> f64 {
        self.pairs.sort_by_key(|pair| pair.group);
        let groups: Vec<_> = self.pairs.chunk_by(|a, b| a.group == b.group).collect();
        let mut rng = rng(seed, "odds");
        let resample = |_| {
            let drawn = groups.iter().map(|_| (groups[rng.u32(..groups.len() as u32) as usize], 1));
            let (incumbent, challenger) = confusions(drawn);
            outcome(&incumbent.metrics(&self.names), &challenger.metrics(&self.names))
        };
        (0..RESAMPLES).map(resample).sum::<f64>() / f64::from(RESAMPLES)
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{BROKEN, FIXED, SAME, pairing};
    use crate::scoring::{
        goal::{Bound, Goals, tests::goal},
        metrics::Metric,
    };

    #[test]
    fn the_odds_grow_with_the_lead() {
        let odds = |fixed, broken| {
            pairing(&[(fixed, FIXED), (broken, BROKEN), (30, SAME)]).duel(&Goals::default(), 0).odds
        };
        assert_eq!(odds(0, 0), 0.5);
        assert!((0.75..0.9).contains(&odds(1, 0)) && odds(6, 0) > 0.99 && odds(1, 6) < 0.06);
    }

    #[test]
    fn they_are_in_the_goals_measure() {
        let trade = || pairing(&[(5, FIXED), (15, ("b>b", "b>a")), (20, SAME)]);
        let recall = Goals::from(vec![goal(Metric::Recall, Some("a"), Bound::AtLeast, 0.9)]);
        assert!(
            trade().duel(&Goals::default(), 0).odds < 0.05 && trade().duel(&recall, 0).odds > 0.95
        );
    }
}
