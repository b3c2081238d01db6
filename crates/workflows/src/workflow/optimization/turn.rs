//! What a strategy is, and what it has to go on.

use lathe_domain::{
    dataset::split::Span,
    id::VersionId,
    prompt::{Prompt, components::Rewritable},
    run::{Cause, Reason},
};

use super::{
    Candidate, Contender, Meter, Optimization, examples, fusion, meter, pareto, reflect, retrieve,
    revise, rules, study,
};
use crate::{
    design::Design,
    job::Strategy,
    query::Question,
    search::{analysis::Proposal, paste::Paste},
    workflow::{
        Effect,
        context::{Break, Context, Flow},
        experiment::Measured,
    },
};

/// A strategy only proposes. Measuring and deciding are the search's.
pub(super) trait Proposer {
    /// The most candidates that a cohort of it has.
    fn width(&self) -> u32 {
        1
    }

    /// A cohort's candidates make separate edits to one parent, whose gains may add up.
    fn has_siblings(&self) -> bool {
        false
    }

    /// False if it has tried all that it can on the present best.
    fn has_more(&self, _search: &Optimization) -> bool {
        true
    }

    /// The most that proposing a cohort may take.
    fn study(&self, design: &Design) -> Study;

    /// Does what the cohort's candidates share, and then writes each through [`Turn::each`]. It is
    /// run again at every event, until it returns with each written or given a standing. It may
    /// leave out the last candidates, but not the first.
    fn propose(&self, cx: &mut Context, turn: &mut Turn, cohort: &mut Vec<Candidate>) -> Flow<()>;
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
        Strategy::Retrieve => &retrieve::Retrieve,
        Strategy::Rules => &rules::Rules,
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

    /// The rows that `max_evaluations` had room for when the cohort began.
    pub fn rows_left(&self) -> u32 {
        self.search.rounds.last().and_then(|round| round.rows_left).unwrap_or(u32::MAX)
    }

    /// Has each of the cohort's strategies write its candidates. One that waits holds up no other.
    pub fn propose(&mut self, cx: &mut Context, cohort: &mut Vec<Candidate>) -> Flow<()> {
        let shares =
            Vec::from_iter(cohort.chunk_by(|a, b| a.strategy == b.strategy).map(<[_]>::to_vec));
        let mut flow = Ok(());
        cohort.clear();
        for mut own in shares {
            if own.iter().any(|it| it.standing.is_none() && !it.is_proposed)
                && matches!(flow, Ok(()) | Err(Break::Waiting))
            {
                let proposed = proposer(own[0].strategy).propose(cx, self, &mut own);
                match give_up(cx, &mut own, proposed) {
                    Ok(()) => own.iter_mut().for_each(|candidate| candidate.is_proposed = true),
                    stop => flow = stop,
                }
            }
            cohort.extend(own);
        }
        flow
    }

    pub fn prompt(&self, cx: &mut Context, version: VersionId) -> Flow<Prompt> {
        Ok(cx.version(self.scope, version)?.prompt)
    }

    /// The component that a candidate is to rewrite. Unless traces show which is at fault, they take turns.
    pub fn component(&self, parent: &Prompt, candidate: &Candidate) -> String {
        // A fusion's four authors all rewrite one.
        let took_a_turn = |it: &Candidate| {
            it.component.is_some() && (it.strategy != Strategy::Fusion || it.place == 0)
        };
        let earlier = self.search.past().filter(|(_, it)| took_a_turn(it)).count();
        let mut names: Vec<_> =
            parent.components_in(self.search.design.rewritable).into_keys().collect();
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
            return Err(meter::spent());
        }
        // Only a study of all of train is wanted again by later cohorts.
        let scope = if span == study::whole(&self.search.design) { "" } else { self.scope };
        // Side by side, both would pay for the rows that they share, or for those rows' embeddings.
        let embeds = self.search.design.has_embedder();
        let shares_rows = |&(other, rows): &(VersionId, Span)| {
            (embeds || other == version) && rows.overlaps(span)
        };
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
        let [before, after] = [parent, child]
            .map(|it| Vec::from_iter(it.components_in(Rewritable::Both).into_values()).join("\n"));
        if before == after {
            return Ok(Vec::new());
        }
        let design = &self.search.design;
        let question = || Question::Pasted(Paste::new(&design.fields, &before, &after).into());
        cx.scan(
            &self.own_key(candidate, "pasted"),
            candidate.studied.unwrap_or(study::whole(design)),
            &[],
            question,
        )
    }

    pub fn freeze(
        &self,
        cx: &mut Context,
        candidate: &mut Candidate,
        proposal: Proposal,
    ) -> Flow<()> {
        let parent = cx.version(self.scope, candidate.parent)?;
        let instructs_once =
            !proposal.prompt.examples.is_empty() || proposal.prompt.retrieval.is_some();
        let version = parent
            .child(Prompt { instructs_once, ..proposal.prompt.clone() }, proposal.notes.clone());
        candidate.adopt(version.id, proposal);
        cx.emit(Effect::Freeze(Box::new(version)));
        Ok(())
    }

    /// Has every candidate that lacks a version written, side by side, as a child of its `parent`.
    pub fn each(
        &self,
        cx: &mut Context,
        cohort: &mut [Candidate],
        mut write: impl FnMut(&mut Context, &mut Candidate) -> Flow<Proposal>,
    ) -> Flow<()> {
        side_by_side(cx, cohort, |cx, candidate| {
            if candidate.version.is_none() {
                let parent = self.prompt(cx, candidate.parent)?;
                let proposal = write(cx, candidate)?;
                candidate.pasted = self.pasted(cx, candidate, &parent, &proposal.prompt)?;
                self.freeze(cx, candidate, proposal)?;
            }
            Ok(())
        })
    }
}

/// Takes each undecided candidate as far as `work` goes, and waits for them all. A candidate that
/// waits does not hold up the next, so the whole cohort's requests are in flight together.
pub(super) fn side_by_side(
    cx: &mut Context,
    cohort: &mut [Candidate],
    mut work: impl FnMut(&mut Context, &mut Candidate) -> Flow<()>,
) -> Flow<()> {
    let mut flow = Ok(());
    for candidate in cohort.iter_mut().filter(|it| it.standing.is_none()) {
        let worked = work(cx, candidate);
        match give_up(cx, std::slice::from_mut(candidate), worked) {
            Ok(()) => {}
            Err(Break::Waiting) => flow = Err(Break::Waiting),
            Err(other) => return Err(other),
        }
    }
    flow
}

/// Whether a failure ends only the candidates that met it. An experiment that failed says nothing
/// about the next, and an optimizer that is of no use must not keep other strategies from their
/// turn, or a gain from its test. Any other cause, such as a wrong key, is the user's to mend.
pub(super) fn costs_only_candidates(cause: &Cause) -> bool {
    is_optimizers(cause)
        || matches!(
            cause.reason,
            Reason::AllRowsFailed | Reason::User | Reason::NoExamples | Reason::MaxEvaluations
        )
}

fn is_optimizers(cause: &Cause) -> bool {
    use Reason::{
        CallFailed, EvaluationInvalid, InvalidReply, Lost, OutputTooLarge, WindowExceeded,
    };
    matches!(
        cause.reason,
        InvalidReply | EvaluationInvalid | OutputTooLarge | WindowExceeded | CallFailed | Lost
    )
}

/// Gets over a failure that costs only these candidates. A run that then completes must still say
/// if it could not use its optimizer.
pub(super) fn give_up(cx: &mut Context, candidates: &mut [Candidate], flow: Flow<()>) -> Flow<()> {
    const OPENING: &str = "Some candidates could not be written:";
    let cause = match flow {
        Err(Break::Fail(cause)) if costs_only_candidates(&cause) => cause,
        other => return other,
    };
    if is_optimizers(&cause) {
        cx.retract(OPENING);
        cx.warn(format!("{OPENING} {}.", cause.message.trim_end_matches('.')));
    }
    candidates
        .iter_mut()
        .filter(|it| it.standing.is_none())
        .for_each(|it| it.give_up(&cause, cx.now));
    Ok(())
}
