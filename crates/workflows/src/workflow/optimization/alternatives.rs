//! Trying the job's other task models.
//!
//! Each is first given the best prompt as it is, on a few rows, and on all of selection if it comes
//! close. Then those that might still win are taken in turn, the most promising first. One that does
//! little better than guessing, even with retrieved examples, is dropped. Any other gets a search of
//! its own as a child run, and what that finds is where the next one starts.

use lathe_domain::{
    id::{RunId, VersionId},
    scoring::goal::{Bound, Goal, Goals},
};
use serde::{Deserialize, Serialize};

use super::{
    Contender, Meter, Optimization, race, retrieve, shortlist::SCOPE, turn::costs_only_candidates,
};
use crate::{
    design::Design,
    job::Search,
    workflow::{
        Context, Need, Workflow,
        context::{Break, Flow, at},
    },
};

/// A score on the first rows that is within this of the level may be good enough as it is.
const CLOSE: f64 = 0.15;
/// A model is hopeless if it gets less than this share of the way from guessing to the level.
const PROMISE: f64 = 1.0 / 3.0;
/// An alternative's search aims this many standard errors above the bar, to clear it with a margin.
const HEADROOM: f64 = 1.5;

/// How one alternative has fared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// Unset while it is under way.
    pub fate: Option<Fate>,
    /// Its latest result.
    pub contender: Option<Contender>,
    pub search: Option<RunId>,
}

lathe_domain::words! {
    pub enum Fate {
        /// It had the best prompt as it was, and no better one was needed.
        Measured = "measured",
        Searched = "searched",
        Hopeless = "hopeless",
        /// A version that costs no more was good enough already.
        Dearer = "dearer",
        /// None of its rows had a reply, or `max_evaluations` had no room for it.
        Failed = "failed",
    }
}

/// What an alternative's search hands back.
#[derive(Deserialize)]
struct Found {
    best: VersionId,
    meter: Meter,
}

impl Optimization {
    pub(super) fn try_alternatives(&mut self, cx: &mut Context) -> Flow<()> {
        while let Some((index, is_screened)) = self.next_trial() {
            let name = self.design.alternatives[index].name.clone();
            let flow = if is_screened {
                self.improve(cx, index, &name)
            } else {
                self.screen(cx, index, &name)
            };
            let trial = match at(&name, flow) {
                Err(Break::Fail(cause)) if costs_only_candidates(&cause) => {
                    cx.warn(format!(
                        "An alternative was given up. {}.",
                        cause.message.trim_end_matches('.')
                    ));
                    Trial { fate: Some(Fate::Failed), ..self.trial(index) }
                }
                flow => flow?,
            };
            self.shortlist.iter_mut().for_each(|list| list.trials[index] = trial.clone());
        }
        Ok(())
    }

    fn trial(&self, index: usize) -> Trial {
        self.shortlist.as_ref().map(|list| list.trials[index].clone()).unwrap_or_default()
    }

    /// With whether it has been screened.
    fn next_trial(&self) -> Option<(usize, bool)> {
        let open =
            self.shortlist.as_ref()?.trials.iter().enumerate().filter(|(_, it)| it.fate.is_none());
        let rank = |trial: &Trial| trial.contender.as_ref().map_or(f64::MAX, mean_score);
        let (index, trial) = open.rev().max_by(|a, b| rank(a.1).total_cmp(&rank(b.1)))?;
        Some((index, trial.contender.is_some()))
    }

    fn screen(&mut self, cx: &mut Context, index: usize, name: &str) -> Flow<Trial> {
        let mut contender = self.try_leader(cx, index, name)?;
        if contender.rows == self.design.judged().len()
            || mean_score(&contender) >= self.level() - CLOSE
        {
            contender = self.contend(cx, contender.version, self.design.judged(), name)?;
            self.enlist(cx, contender.clone(), false)?;
        }
        Ok(Trial { contender: Some(contender), ..Trial::default() })
    }

    fn improve(&mut self, cx: &mut Context, index: usize, name: &str) -> Flow<Trial> {
        let trial = self.trial(index);
        if let Some(fate) = trial.contender.as_ref().and_then(|it| self.needs_no_search(it)) {
            return Ok(Trial { fate: Some(fate), ..trial });
        }
        let mut start = self.try_leader(cx, index, name)?;
        if self.is_hopeless(&start)
            && let Some(aided) = self.try_with_neighbours(cx, &start, name)?
        {
            start = if mean_score(&aided) > mean_score(&start) { aided } else { start };
        }
        if self.is_hopeless(&start) {
            return Ok(Trial { fate: Some(Fate::Hopeless), contender: Some(start), search: None });
        }

        let (key, child) =
            (format!("{SCOPE}search/{index}"), cx.child_name(&format!("{name} · search")));
        if !cx.has_asked(&key)
            && !self.meter.admits(&self.design, start.version, self.design.judged())
        {
            return Err(super::meter::spent());
        }
        let search =
            || Self { meter: self.meter.clone(), ..Self::new(self.design_for(index, &start)) };
        let Found { best, meter } = cx.ask(&key, || Need::Child {
            name: child,
            workflow: Workflow::Optimization(search().into()),
        })?;
        self.meter = meter;
        self.shortlist.iter_mut().for_each(|list| list.versions.extend([(best, Some(index))]));
        // Its search has paid for these replies.
        let found = self.contend(cx, best, self.design.judged(), name)?;
        let leads = mean_score(&found) >= self.level();
        self.enlist(cx, found.clone(), false)?;
        self.shortlist.iter_mut().filter(|_| leads).for_each(|list| list.leader = best);
        Ok(Trial {
            fate: Some(Fate::Searched),
            contender: Some(found),
            search: Some(cx.child(&key)),
        })
    }

    /// The best prompt so far, on this model and the first rows.
    fn try_leader(&mut self, cx: &mut Context, index: usize, name: &str) -> Flow<Contender> {
        let leader = self.shortlist.as_ref().map(|list| list.leader).ok_or(Break::Waiting)?;
        let moved = self.design.alternatives[index].take(&cx.version(SCOPE, leader)?);
        let version = self.register(cx, moved, Some(index));
        self.contend(cx, version, race::first_rows(&self.design, 0), name)
    }

    /// A small model that cannot follow an instruction can often follow examples, which take no
    /// optimizer to find.
    fn try_with_neighbours(
        &mut self,
        cx: &mut Context,
        tried: &Contender,
        name: &str,
    ) -> Flow<Option<Contender>> {
        let (parent, alternative) =
            (cx.version(SCOPE, tried.version)?, self.alternative_of(tried.version));
        let Some(index) = alternative.filter(|_| parent.prompt.retrieval.is_none()) else {
            return Ok(None);
        };
        let Some(proposal) = retrieve::usual(cx, &self.design_for(index, tried), &parent.prompt)?
        else {
            return Ok(None);
        };
        let version = self.register(cx, parent.child(proposal.prompt, proposal.notes), alternative);
        self.contend(cx, version, race::first_rows(&self.design, 0), &format!("{name} · retrieve"))
            .map(Some)
    }

    fn needs_no_search(&self, screened: &Contender) -> Option<Fate> {
        let list = self.shortlist.as_ref()?;
        if self.design.search.minimize.is_none() {
            return (self.goals_met() || self.is_perfect()).then_some(Fate::Measured);
        } else if list.is_good_enough(screened.version) {
            return Some(Fate::Measured);
        }
        (list.cheapest(&self.design.goals)?.cost()? <= screened.cost()?).then_some(Fate::Dearer)
    }

    /// The mean score that an alternative has to reach, roughly: goals may be in other measures.
    fn level(&self) -> f64 {
        let Design { goals, search, .. } = &self.design;
        let finalists = self.shortlist.iter().flat_map(|list| &list.finalists);
        let top = finalists.map(|it| mean_score(&it.contender)).fold(0.0, f64::max);
        match (search.minimize, goals.listed.first(), &self.baseline) {
            (Some(_), Some(goal), _)
                if goal.bound != Bound::AtMost && goal.measure.class.is_none() =>
            {
                top.min(goal.target)
            }
            (Some(_), None, Some(baseline)) => mean_score(baseline) - search.tolerance(),
            _ => top,
        }
    }

    fn is_hopeless(&self, contender: &Contender) -> bool {
        let guessing = match self.design.labels.len() {
            0 | 1 => 0.0,
            classes => 1.0 / classes as f64,
        };
        let level = self.level();
        mean_score(contender) < level.min(guessing + PROMISE * (level - guessing))
    }

    fn design_for(&self, index: usize, start: &Contender) -> Design {
        let (design, alternative) = (self.design.clone(), &self.design.alternatives[index]);
        // One that starts far behind must gain in every round.
        let patience =
            if mean_score(start) < self.level() - CLOSE { 1 } else { design.search.patience };
        Design {
            start: Some(start.version),
            test: None,
            goals: self.goals_with_headroom(),
            search: Search { minimize: None, patience, ..design.search },
            target: alternative.target.clone(),
            context_window: alternative.context_window,
            is_batched: false,
            alternatives: Vec::new(),
            alternative: Some(index),
            ..design
        }
    }

    fn goals_with_headroom(&self) -> Goals {
        let Design { mut goals, search, .. } = self.design.clone();
        let Some(baseline) = self.baseline.as_ref().filter(|_| search.minimize.is_some()) else {
            return goals;
        };
        if goals.listed.is_empty() {
            let target = (mean_score(baseline) - search.tolerance()).max(0.0);
            goals.listed.push(Goal {
                measure: goals.headline().0,
                bound: Bound::AtLeast,
                target,
                is_for_each: false,
            });
        }
        for Goal { bound, target, .. } in &mut goals.listed {
            let error = (*target * (1.0 - *target) / f64::from(baseline.rows)).sqrt();
            let step = if *bound == Bound::AtMost { -HEADROOM * error } else { HEADROOM * error };
            // It is shown to the optimizer and to users.
            *target = ((*target + step).clamp(0.0, 1.0) * 1e3).round() / 1e3;
        }
        goals
    }
}

fn mean_score(contender: &Contender) -> f64 {
    contender.metrics.score.unwrap_or(0.0)
}
