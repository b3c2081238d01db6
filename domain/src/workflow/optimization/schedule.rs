//! Which strategies play in a round, and what that will cost.

use super::{Optimization, examples::probe_rows};
use crate::{
    job::{Search, Strategy},
    workflow::Forecast,
};

/// Five confusions, as many again for regressions and unparsed replies, a summary and a rewrite.
const OPTIMIZER_CALLS: u64 = 12;

impl Optimization {
    /// The strategies that make candidates, in the order in which they play.
    pub(super) fn strategies(&self) -> &'static [Strategy] {
        match self.plan.search.strategy {
            Strategy::Examples => &[Strategy::Examples],
            Strategy::Reflect => &[Strategy::Reflect],
            Strategy::Auto => &[Strategy::Reflect, Strategy::Examples],
        }
    }

    /// A strategy that has lost twice running sits out a round, and twice as many with each
    /// further loss. If all would sit out, the one that is due soonest plays.
    pub(super) fn strategies_due(&self, round: u32) -> Vec<Strategy> {
        let due_in = |strategy: Strategy| {
            let own = self.past().rev().filter(|(_, it)| it.strategy == strategy);
            let losses: Vec<_> = own.take_while(|(_, it)| !it.won()).collect();
            match losses[..] {
                [(last, _), _, ..] => last + 1 + (1 << (losses.len() - 2).min(6)),
                _ => round,
            }
        };
        let all = self.strategies().iter().copied();
        let due: Vec<_> = all.clone().filter(|&strategy| due_in(strategy) <= round).collect();
        if due.is_empty() { all.min_by_key(|&it| due_in(it)).into_iter().collect() } else { due }
    }

    /// From the earliest end that the goals and the patience allow, to every round played in full.
    pub(in crate::workflow) fn forecast(&self) -> Forecast {
        let plan = &self.plan;
        let selection = u64::from(plan.selection.len());
        let test = plan.test.map_or(0, |test| u64::from(test.len()));
        let is_divided = plan.train != plan.selection;
        let study = |strategy: &Strategy| match strategy {
            Strategy::Examples => u64::from(is_divided) * u64::from(probe_rows(plan)),
            _ => u64::from(is_divided) * u64::from(plan.train.len()) + OPTIMIZER_CALLS,
        };
        // Beside another strategy, a rewrite may need its parent's parent measured on train too.
        let shared = if self.strategies().len() > 1 { study(&Strategy::Reflect) } else { 0 };
        let round = shared + self.strategies().iter().map(|it| study(it) + selection).sum::<u64>();
        let opening = selection + u64::from(!self.opening.0.is_empty() || plan.start.is_none());
        let Search { max_rounds, patience, .. } = plan.search;
        let fewest_rounds = match (plan.goals.0.len(), patience) {
            (1.., _) => 0,
            (0, 0) => max_rounds,
            (0, _) => patience.min(max_rounds),
        };
        Forecast {
            least: opening + selection * u64::from(fewest_rounds) + test,
            most: opening + round * u64::from(max_rounds) + 2 * test,
        }
    }
}
