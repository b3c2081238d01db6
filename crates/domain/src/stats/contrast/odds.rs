//! How likely a challenger is to beat the incumbent, from the rows so far.

use super::{Pairing, confusions};
use crate::{digest::rng, scoring::goal::Goals};

/// A race needs the chance to a point or two, and asks for it often.
const RESAMPLES: u32 = 200;

impl Pairing {
    /// The share of resamples that the challenger wins by the rule that picks the best, so every
    /// goal counts in its own measure. A tie counts half, which keeps a few rows from deciding.
    pub fn odds(mut self, goals: &Goals, seed: u64) -> f64 {
        self.pairs.sort_by_key(|pair| pair.group);
        let groups: Vec<_> = self.pairs.chunk_by(|a, b| a.group == b.group).collect();
        let mut rng = rng(seed, "odds");
        let resample = |_| {
            let drawn = groups.iter().map(|_| (groups[rng.u32(..groups.len() as u32) as usize], 1));
            let (incumbent, challenger) = confusions(drawn);
            let [incumbent, challenger] = [incumbent, challenger].map(|it| it.metrics(&self.names));
            let wins = goals.is_better(&challenger, &incumbent);
            let loses = goals.is_better(&incumbent, &challenger);
            (1.0 + f64::from(wins) - f64::from(loses)) / 2.0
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
            pairing(&[(fixed, FIXED), (broken, BROKEN), (30, SAME)]).odds(&Goals::default(), 0)
        };
        assert_eq!(odds(0, 0), 0.5);
        assert!((0.75..0.9).contains(&odds(1, 0)) && odds(6, 0) > 0.99 && odds(1, 6) < 0.06);
    }

    #[test]
    fn they_are_in_the_goals_measure() {
        let trade = || pairing(&[(5, FIXED), (15, ("b>b", "b>a")), (20, SAME)]);
        let recall = Goals::from(vec![goal(Metric::Recall, Some("a"), Bound::AtLeast, 0.9)]);
        assert!(trade().odds(&Goals::default(), 0) < 0.05 && trade().odds(&recall, 0) > 0.95);
    }
}
