//! Which strategies play in a round.
//!
//! `auto` keeps one lineage and no Pareto front, which costs more calls than it gains. It gives each
//! strategy a turn, the cheap ones first, and then goes by what they have gained for their cost.

use super::{Candidate, Optimization, Round, Standing, race, turn::proposer};
use crate::job::Strategy;

/// What an optimizer's call is taken to cost, in cells.
const OPTIMIZER_CALL: u32 = 30;
/// A strategy has lost a round in which its returns were at most this share of the highest.
const POOR_RETURNS: f64 = 0.5;

/// What a strategy's candidates among these have gained, for each cell that they cost.
fn returns<'a>(strategy: Strategy, candidates: impl Iterator<Item = &'a Candidate>) -> f64 {
    let (mut gain, mut cost) = (0.0, 1);
    for candidate in candidates.filter(|it| it.strategy == strategy) {
        // A candidate can be better in a second goal alone. Joined edits count for those who made them.
        let has_gained = candidate.gained() || candidate.standing == Some(Standing::RunnerUp);
        if has_gained && !candidate.trace.is_combined {
            gain += candidate.trace.gain.unwrap_or(0.0).max(1e-3);
        }
        let calls =
            if strategy.needs_optimizer() { candidate.trace.rules.len().max(1) as u32 } else { 0 };
        let studied = candidate.studied.map_or(0, |span| span.len()) / proposer(strategy).width();
        cost += candidate.rows + studied + calls * OPTIMIZER_CALL;
    }
    gain / f64::from(cost)
}

impl Optimization {
    /// The strategies that make candidates. Those that need no optimizer and no look at train come
    /// first, and the simpler of those before the other, which must then beat it.
    pub(super) fn strategies(&self) -> Vec<Strategy> {
        let design = &self.design;
        if design.search.strategy != Strategy::Auto {
            return vec![design.search.strategy];
        }
        let examples = design.has_examples().then_some(Strategy::Examples);
        let retrieve = design.retrieval.as_ref().map(|_| Strategy::Retrieve);
        // A rule says how to answer, and nothing tells which of an agent's steps does that.
        let rules = (!design.has_steps).then_some(Strategy::Rules);
        [examples, retrieve, rules, Some(Strategy::Revise)].into_iter().flatten().collect()
    }

    /// The strategies that play in a round, those that have paid best first.
    ///
    /// After one loss a strategy sits out three rounds, and twice as many after each further loss:
    /// one that loses round 1 plays again in round 5, and if it loses that, in round 12. The
    /// strategies with the fewest losses always play.
    pub(super) fn strategies_due(&self, round: u32) -> Vec<Strategy> {
        let mut due = self.strategies();
        due.retain(|&strategy| proposer(strategy).has_more(self));
        let fewest = due.iter().map(|&strategy| self.losses(strategy).len()).min().unwrap_or(0);
        due.retain(|&strategy| match &self.losses(strategy)[..] {
            lost @ [last, ..] if lost.len() > fewest => {
                round > last + (3 << (lost.len() - 1).min(6))
            }
            _ => true,
        });
        let returns = |strategy| returns(strategy, self.past().map(|(_, it)| it));
        due.sort_by(|&a, &b| returns(b).total_cmp(&returns(a)));
        due
    }

    /// The rounds that a strategy has played since it last paid, the latest first.
    fn losses(&self, strategy: Strategy) -> Vec<u32> {
        let played = self
            .rounds
            .iter()
            .rev()
            .filter(|it| it.candidates.iter().any(|it| it.strategy == strategy));
        let has_lost = |round: &&Round| {
            let of = |strategy| returns(strategy, round.candidates.iter());
            let top = self.strategies().into_iter().map(of).fold(0.0, f64::max);
            of(strategy) <= top * POOR_RETURNS
        };
        played.take_while(has_lost).map(|round| round.number).collect()
    }

    /// How many candidates a strategy has in a cohort that so many share. In `auto`, one that has never
    /// gained gets half as many after each loss, and none gets more than `max_evaluations` can measure.
    pub(super) fn width(&self, strategy: Strategy, sharers: u32) -> u32 {
        let most = proposer(strategy).width();
        if matches!(strategy, Strategy::Fusion | Strategy::Pareto) {
            return most;
        }
        let has_gained = self.past().any(|(_, it)| it.strategy == strategy && it.gained());
        let halvings = if has_gained || self.strategies().len() == 1 {
            0
        } else {
            self.losses(strategy).len().min(8)
        };
        let rows_left = self.meter.rows_left(&self.design).unwrap_or(u32::MAX);
        (most >> halvings).min(rows_left / sharers / race::batch(&self.design, 1).len()).max(1)
    }
}
