//! Which strategies play in a round, and what that will cost.
//!
//! `auto` keeps one lineage and no Pareto front, which on the simulated tasks cost more than it
//! found. It gives each strategy a turn, the cheap ones first, and then goes by what they have gained
//! for their cost.

use lathe_domain::invalid::Invalid;

use super::{
    Candidate, Optimization, Round, Standing, examples::max_examples, meter::cells, race,
    retrieve::USUAL_K, turn::proposer,
};
use crate::{design::Design, job::Strategy, workflow::CallRange};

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

impl Design {
    pub fn check_evaluations(&self) -> Result<(), Invalid> {
        let baseline = cells(self, self.judged().len());
        match self.search.max_evaluations {
            Some(limit) if limit <= baseline => {
                let message = format!("the baseline alone takes {baseline}; allow more than that");
                Err(Invalid::new("search.max_evaluations", message))
            }
            _ => Ok(()),
        }
    }

    pub fn few_evaluations(&self) -> Option<String> {
        let baseline = cells(self, self.judged().len());
        let limit = self.search.max_evaluations.filter(|&limit| limit < 3 * baseline)?;
        Some(format!(
            "search.max_evaluations is {limit}, and the baseline alone takes {baseline}, so a \
             search may end before it has measured a candidate."
        ))
    }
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

    /// How many worked examples the search may give a prompt.
    pub fn most_examples(&self) -> usize {
        let retrieved = self.design.retrieval.as_ref().map_or(0, |it| it.k.unwrap_or(2 * USUAL_K));
        let fixed =
            self.strategies().contains(&Strategy::Examples).then(|| max_examples(&self.design));
        fixed.unwrap_or(0).max(retrieved as usize)
    }

    fn searches(&self) -> u32 {
        1 + self.design.folds.unwrap_or(0)
    }

    /// The part of the forecast that goes to the optimizer.
    pub fn optimizer_calls(&self) -> CallRange {
        let design = &self.design;
        let draft = u64::from(!self.opening.0.is_empty() || design.start.is_none());
        let round: u32 =
            self.strategies().iter().map(|&it| proposer(it).study(design).optimizer_calls).sum();
        CallRange {
            least: draft,
            most: draft + u64::from(round * design.search.max_rounds * self.searches()),
        }
    }

    /// From being dropped on the first rows, to a whole search and the best's arm of the test.
    pub(in crate::workflow) fn forecast_of_an_alternative(&self) -> CallRange {
        let design = &self.design;
        let first = design.scoring.calls(race::first_rows(design, 0).len());
        let test = design.test.map_or(0, |test| design.scoring.calls(test.len()));
        CallRange {
            least: first,
            most: self.forecast().most - test
                + design.scoring.calls(design.judged().len())
                + 2 * first,
        }
    }

    /// From a baseline that leaves nothing to gain, to every round played in full.
    pub(in crate::workflow) fn forecast(&self) -> CallRange {
        let design = &self.design;
        let selection = cells(design, design.judged().len());
        let test = design.test.map_or(0, |test| cells(design, test.len()));
        let mut round = 0;
        for proposer in self.strategies().into_iter().map(proposer) {
            let study = proposer.study(design);
            let studied = if design.train == design.judged() { 0 } else { study.train_rows };
            let candidates = proposer.width() + u32::from(proposer.has_siblings());
            round += cells(design, studied) + u64::from(candidates) * selection;
        }
        let optimizer = self.optimizer_calls();
        let room =
            design.search.max_evaluations.map_or(u64::MAX, |it| it.saturating_sub(selection));
        let search = selection + room.min(round * u64::from(design.search.max_rounds));
        let folded =
            design.folds.map_or(0, |_| cells(design, design.train.len() + design.selection.len()));
        let confirming = design.confirming_judge.as_ref().map_or(0, |_| test);
        let calls = |cells: u64| cells * u64::from(design.scoring.calls_a_cell());
        CallRange {
            least: optimizer.least + calls(selection + test) + confirming,
            most: optimizer.most
                + 2 * confirming
                + calls(search * u64::from(self.searches()) + 2 * (test + folded)),
        }
    }
}
