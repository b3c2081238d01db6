//! The fewest and the most calls that a search can make.

use super::{
    Optimization, examples::max_examples, meter::cells, race, retrieve::USUAL_K, turn::proposer,
};
use crate::{job::Strategy, workflow::CallRange};

impl Optimization {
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

    /// What a confirming judge takes for each arm of the test.
    pub fn confirming_calls(&self) -> u64 {
        let test = self.design.test.filter(|_| self.design.confirming_judge.is_some());
        test.map_or(0, |test| cells(&self.design, test.len()))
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
        let confirming = self.confirming_calls();
        let calls = |cells: u64| cells * u64::from(design.scoring.calls_a_cell());
        CallRange {
            least: optimizer.least + calls(selection + test) + confirming,
            most: optimizer.most
                + 2 * confirming
                + calls(search * u64::from(self.searches()) + 2 * (test + folded)),
        }
    }
}
