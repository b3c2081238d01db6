//! What a strategy is, and what it has to go on.

use lathe_domain::{
    dataset::split::Span,
    id::VersionId,
    prompt::Prompt,
    run::{Cause, Reason},
};

use super::{
    Candidate, Contender, Meter, Optimization, Standing, examples, fusion, pareto, reflect, revise,
};
use crate::{
    design::Design,
    job::Strategy,
    search::{analysis::Proposal, paste::Paste},
    workflow::{
        Effect,
        context::{Break, Context, Flow},
        experiment::Measured,
        query::Question,
    },
};

/// A strategy only proposes. Measuring and deciding are the search's.
pub(super) trait Proposer {
    /// How many candidates a cohort of it has.
    fn width(&self, _design: &Design) -> u32 {
        1
    }

    /// False if a cohort's candidates may all end on train.
    fn always_reaches_selection(&self) -> bool {
        false
    }

    /// The most that proposing a cohort may take.
    fn study(&self, design: &Design) -> Study;

    /// Does what the cohort's candidates share, and then writes each through [`Turn::each`]. It is
    /// run again at every event, until it returns with each written or given a standing.
    fn propose(&self, cx: &mut Context, turn: &mut Turn, cohort: &mut [Candidate]) -> Flow<()>;
}

pub(super) struct Study {
    pub train_rows: u32,
    pub optimizer_calls: u32,
}

pub(super) fn proposer(strategy: Strategy) -> &'static dyn Proposer {
    match strategy {
        Strategy::Examples => &examples::Examples,
        Strategy::Fusion => &fusion::Fusion,
        Strategy::Pareto => &pareto::Pareto,
        Strategy::Reflect => &reflect::Reflect,
        Strategy::Revise | Strategy::Auto => &revise::Revise,
    }
}

/// One cohort's view of the search, in which the cohort itself has no place yet.
pub(super) struct Turn<'a> {
    pub search: &'a Optimization,
    pub round: u32,
    pub best: &'a Contender,
    /// Prefixes the keys of answers that are forgotten after the cohort.
    pub scope: &'a str,
    pub meter: &'a mut Meter,
    /// The experiments that it has been found to wait for, during this event.
    pub awaited: Vec<(VersionId, Span)>,
}

impl Turn<'_> {
    /// For an answer that the cohort shares.
    pub fn key(&self, name: &str) -> String {
        format!("{}{name}", self.scope)
    }

    pub fn own_key(&self, candidate: &Candidate, name: &str) -> String {
        self.key(&format!("{}/{name}", candidate.place))
    }

    pub fn prompt(&self, cx: &mut Context, version: VersionId) -> Flow<Prompt> {
        Ok(cx.version(self.scope, version)?.prompt)
    }

    /// The component that a candidate is to rewrite. They take turns.
    pub fn component(&self, parent: &Prompt, candidate: &Candidate) -> String {
        // A fusion's four authors all rewrite one.
        let took_a_turn = |it: &Candidate| {
            it.component.is_some() && (it.strategy != Strategy::Fusion || it.place == 0)
        };
        let earlier = self.search.past().filter(|(_, it)| took_a_turn(it)).count();
        let mut names: Vec<_> = parent.components().into_keys().collect();
        names.swap_remove((earlier + candidate.place as usize) % names.len())
    }

    /// Measures an earlier version. This takes `&mut self` so that it cannot be called within
    /// [`Self::each`], where the order in which answers come would decide what fits the meter.
    pub fn measure(&mut self, cx: &mut Context, version: VersionId, span: Span) -> Flow<Measured> {
        self.measure_as(cx, version, span, &self.search.label_of(version))
    }

    pub fn measure_as(
        &mut self,
        cx: &mut Context,
        version: VersionId,
        span: Span,
        label: &str,
    ) -> Flow<Measured> {
        if !self.meter.admits(&self.search.design, version, span) {
            let message = "it would pass search.max_evaluations";
            return Err(Break::Fail(Cause::new(Reason::MaxEvaluations, message)));
        }
        // Only a study of all of train is wanted again by later cohorts.
        let scope = if span == self.search.design.train { "" } else { self.scope };
        // Side by side, both would pay for the rows that they share.
        let shares_rows =
            |&(other, rows): &(VersionId, Span)| other == version && rows.overlaps(span);
        let flow = match self.awaited.iter().any(shares_rows) {
            true => Err(Break::Waiting),
            false => self.search.experiment(cx, scope, version, span, label),
        };
        if flow == Err(Break::Waiting) {
            self.awaited.push((version, span));
        }
        flow
    }

    fn pasted(
        &self,
        cx: &mut Context,
        candidate: &Candidate,
        parent: &Prompt,
        child: &Prompt,
    ) -> Flow<Vec<u32>> {
        let [before, after] =
            [parent, child].map(|it| Vec::from_iter(it.components().into_values()).join("\n"));
        if before == after {
            return Ok(Vec::new());
        }
        let design = &self.search.design;
        let question = || Question::Pasted(Paste::new(&design.fields, &before, &after).into());
        cx.scan(
            &self.own_key(candidate, "pasted"),
            candidate.studied.unwrap_or(design.train),
            &[],
            question,
        )
    }

    /// Has every candidate that lacks a version written, side by side, as a child of its `parent`.
    pub fn each(
        &self,
        cx: &mut Context,
        cohort: &mut [Candidate],
        mut write: impl FnMut(&mut Context, &mut Candidate) -> Flow<Proposal>,
    ) -> Flow<()> {
        side_by_side(self.search, cx, cohort, |cx, candidate| {
            if candidate.version.is_none() {
                let parent = cx.version(self.scope, candidate.parent)?;
                let proposal = write(cx, candidate)?;
                candidate.pasted = self.pasted(cx, candidate, &parent.prompt, &proposal.prompt)?;
                let version = parent.child(proposal.prompt.clone(), proposal.notes.clone());
                candidate.adopt(version.id, proposal);
                cx.emit(Effect::Freeze(Box::new(version)));
            }
            Ok(())
        })
    }
}

/// Takes each undecided candidate as far as `work` goes, and waits for them all.
///
/// A candidate that waits does not hold up the next, so the whole cohort's requests are in flight
/// together. One that fails is given up while another is left to carry the round. When the last one
/// fails too, the search fails, and the candidates that were never written are opened again so that
/// a resume retries them all.
pub(super) fn side_by_side(
    search: &Optimization,
    cx: &mut Context,
    cohort: &mut [Candidate],
    mut work: impl FnMut(&mut Context, &mut Candidate) -> Flow<()>,
) -> Flow<()> {
    let mut flow = Ok(());
    for place in 0..cohort.len() {
        if cohort[place].standing.is_some() {
            continue;
        }
        let is_lost =
            |it: &&Candidate| matches!(it.standing, Some(Standing::Refused | Standing::Failed));
        let is_last = cohort.iter().filter(is_lost).count() + 1 == cohort.len();
        match work(cx, &mut cohort[place]) {
            Ok(()) => {}
            Err(Break::Waiting) => flow = Err(Break::Waiting),
            Err(Break::Fail(cause)) if search.can_get_over(&cause, !is_last) => {
                cohort[place].give_up(&cause, cx.now);
            }
            // Which one failed last is chance, so a resume has them all written again.
            Err(Break::Fail(cause)) if search.can_get_over(&cause, true) => {
                let unwritten =
                    cohort.iter_mut().filter(|it| !it.is_proposed && it.version.is_none());
                unwritten.for_each(|candidate| candidate.standing = None);
                return Err(Break::Fail(cause));
            }
            Err(other) => return Err(other),
        }
    }
    flow
}
