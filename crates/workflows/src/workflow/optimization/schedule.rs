//! Which strategies play in a round, and what that will cost.
//!
//! `auto` keeps one lineage and no Pareto front, which on the simulated tasks cost more than it
//! found. Examples cost it a little there, and stay for what they gain with a real model.

use lathe_domain::invalid::Invalid;

use super::{Optimization, examples::max_examples, meter::cells, race, turn::proposer};
use crate::{
    design::Design,
    job::{Search, Strategy},
    workflow::CallRange,
};

impl Design {
    pub fn check_evaluations(&self) -> Result<(), Invalid> {
        let baseline = cells(self, self.selection.len());
        match self.search.max_evaluations {
            Some(limit) if limit <= baseline => {
                let message = format!("the baseline alone takes {baseline}; allow more than that");
                Err(Invalid::new("search.max_evaluations", message))
            }
            _ => Ok(()),
        }
    }

    pub fn few_evaluations(&self) -> Option<String> {
        let baseline = cells(self, self.selection.len());
        let limit = self.search.max_evaluations.filter(|&limit| limit < 3 * baseline)?;
        Some(format!(
            "search.max_evaluations is {limit}, and the baseline alone takes {baseline}, so a \
             search may end before it has measured a candidate."
        ))
    }
}

impl Optimization {
    /// The strategies that make candidates, in the order in which they play. A revision is a
    /// small step, so a round has two.
    pub(super) fn strategies(&self) -> &[Strategy] {
        match &self.design.search.strategy {
            Strategy::Auto => &[Strategy::Revise, Strategy::Revise, Strategy::Examples],
            Strategy::Revise => &[Strategy::Revise, Strategy::Revise],
            other => std::slice::from_ref(other),
        }
    }

    pub(super) fn is_mixed(&self) -> bool {
        self.strategies().windows(2).any(|pair| pair[0] != pair[1])
    }

    /// The strategies that play in a round.
    ///
    /// A strategy's losses are the rounds that it has played since it last gained. After one loss
    /// it sits out three rounds, and twice as many after each further loss: one that loses round 1
    /// plays again in round 5, and if it loses that, in round 12. The strategies with the fewest
    /// losses always play, so no round is empty.
    pub(super) fn strategies_due(&self, round: u32) -> Vec<Strategy> {
        let losses = |strategy: Strategy| {
            let own = self.past().rev().filter(|(_, it)| it.strategy == strategy);
            let won = own.clone().find(|(_, it)| it.gained()).map_or(0, |(round, _)| round);
            let mut lost: Vec<_> = own.map(|(round, _)| round).filter(|&it| it > won).collect();
            lost.dedup();
            lost
        };
        let all = self.strategies().iter().copied();
        let fewest = all.clone().map(|strategy| losses(strategy).len()).min().unwrap_or(0);
        let is_due = |&strategy: &Strategy| match &losses(strategy)[..] {
            lost @ [last, ..] if lost.len() > fewest => {
                round > last + (3 << (lost.len() - 1).min(6))
            }
            _ => true,
        };
        all.filter(is_due).collect()
    }

    /// How many worked examples the search may give a prompt.
    pub fn most_examples(&self) -> usize {
        if self.strategies().contains(&Strategy::Examples) { max_examples(&self.design) } else { 0 }
    }

    /// The part of the forecast that goes to the optimizer.
    pub fn optimizer_calls(&self) -> CallRange {
        let design = &self.design;
        let draft = u64::from(!self.opening.0.is_empty() || design.start.is_none());
        let round: u32 =
            self.strategies().iter().map(|&it| proposer(it).study(design).optimizer_calls).sum();
        CallRange { least: draft, most: draft + u64::from(round * design.search.max_rounds) }
    }

    /// From the earliest end that the goals and the patience allow, to every round played in full.
    pub(in crate::workflow) fn forecast(&self) -> CallRange {
        let design = &self.design;
        let selection = cells(design, design.selection.len());
        let test = design.test.map_or(0, |test| cells(design, test.len()));
        let mut round = 0;
        for proposer in self.strategies().iter().copied().map(proposer) {
            let study = proposer.study(design);
            let studied = if design.train == design.selection { 0 } else { study.train_rows };
            round += cells(design, studied) + u64::from(proposer.width(design)) * selection;
        }
        let optimizer = self.optimizer_calls();
        let Search { max_rounds, patience, .. } = design.search;
        let fewest_rounds = match (design.goals.listed.len(), patience) {
            (1.., _) => 0,
            (0, 0) => max_rounds,
            (0, _) => patience.min(max_rounds),
        };
        // Under max_evaluations a batch fits whole or not at all.
        let is_measured = design.search.max_evaluations.is_none()
            && self.strategies().iter().all(|&it| proposer(it).always_reaches_selection());
        let least_a_round =
            if is_measured { cells(design, race::batch(design, 0).len()) } else { 0 };
        let room =
            design.search.max_evaluations.map_or(u64::MAX, |it| it.saturating_sub(selection));
        let (fewest_rounds, max_rounds) = (u64::from(fewest_rounds), u64::from(max_rounds));
        let calls = |cells: u64| cells * u64::from(1 + design.scoring.judges);
        CallRange {
            least: optimizer.least + calls(selection + least_a_round * fewest_rounds + test),
            most: optimizer.most + calls(selection + room.min(round * max_rounds) + 2 * test),
        }
    }
}
