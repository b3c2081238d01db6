//! The `fusion` strategy: three models each write the rewrite, and a fourth merges them. A merge
//! need not beat its drafts, so all four are measured.
//!
//! Identical drafts are measured once.

use std::collections::BTreeMap;

use lathe_domain::{
    id::RunId,
    run::{Cause, Reason},
    scoring::goal::Goals,
};

use super::{
    Candidate, Round, StepName, reflect,
    round::together,
    study,
    turn::{Proposer, Study, Turn},
};
use crate::{
    design::Design,
    fusion::{Input, Seat, names},
    job::Strategy,
    query::{Query, Question},
    search::analysis::{Proposal, Rewrite},
    task::Consult,
    workflow,
    workflow::{
        Need, Workflow,
        context::{Break, Context, Flow},
    },
};

/// Who writes the candidate at each place. The merge is judged first, so ties go to it.
const AUTHORS: [Seat; 4] = [Seat::Merger, Seat::Slot1, Seat::Slot2, Seat::Slot3];
/// The training rows that the authors see, beside the analysis.
const ROWS_SHOWN: u32 = 8;

pub(super) struct Fusion;

/// Each author's prompt, or why it is left out.
type Vetted = Vec<Result<Proposal, Cause>>;

impl Proposer for Fusion {
    fn width(&self) -> u32 {
        AUTHORS.len() as u32
    }

    fn study(&self, design: &Design) -> Study {
        let optimizer_calls = reflect::analysis_calls(design) + Seat::ALL.len() as u32;
        Study { train_rows: study::whole(design).len(), optimizer_calls }
    }

    fn propose(&self, cx: &mut Context, turn: &mut Turn, cohort: &mut Vec<Candidate>) -> Flow<()> {
        let (rewrite, warnings) = reflect::diagnose(cx, turn, cohort)?;
        for candidate in cohort.iter_mut() {
            candidate.component = Some(rewrite.component.clone());
        }
        if let Some(merge) = cohort.first_mut().filter(|it| it.findings.is_none()) {
            (merge.findings, merge.warnings) = (Some(rewrite.bundle.clone()), warnings);
        }
        let vetted = together(StepName::Generate, cx, cohort, |cx| write(cx, turn, &rewrite))?;
        // Even if that leaves none, it only uses up the round: the next one asks anew.
        for (candidate, vetted) in cohort.iter_mut().zip(&vetted) {
            if let (None, Err(cause)) = (candidate.standing, vetted) {
                let refusal = |_: &mut Context| Flow::<()>::Err(Break::Fail(cause.clone()));
                let _ = candidate.steps.run(StepName::Generate, cx, refusal);
                candidate.give_up(cause, cx.now);
            }
        }
        turn.each(cx, cohort, |_, it| vetted[it.place as usize].clone().map_err(Break::Fail))
    }
}

fn write(cx: &mut Context, turn: &Turn, rewrite: &Rewrite) -> Flow<Vetted> {
    let design = &turn.search.design;
    let (span, question) =
        (design.train.slice(0, ROWS_SHOWN), || Question::Samples(design.fields.clone()));
    let samples = cx.scan(&turn.key("samples"), span, &[], question)?;
    let commission = || Consult::Commission { rewrite: rewrite.clone(), samples };
    let input: Input = cx.consult(&turn.key("commission"), commission)?;

    // A fusion that has got as far as its labels has drafts to measure, however it ends.
    let key = turn.key("fusion");
    let failure = cx.failure(&key).filter(|cause| cause.reason != Reason::User);
    let run = match failure {
        Some(_) => cx.child(&key),
        None => fuse(cx, turn, "fusion", input.clone())?,
    };
    let wanted = AUTHORS.map(Seat::output).into_iter().chain([names::LABELS.into()]);
    let query = || Need::Query(Query::Artifacts(run, wanted.collect()));
    let mut texts: BTreeMap<String, String> = cx.ask(&turn.key(&format!("texts/{run}")), query)?;
    if !texts.contains_key(names::LABELS) {
        fuse(cx, turn, "fusion", input)?;
    }

    let written = AUTHORS.map(|author| texts.remove(&author.output()));
    let vet = || Consult::Vet { rewrite: rewrite.clone(), texts: written.to_vec() };
    let vetted: Vec<Option<Result<Proposal, Cause>>> = cx.consult(&turn.key("vet"), vet)?;
    let verdict = |(author, vetted): (Seat, Option<_>)| match (vetted, &failure) {
        (Some(vetted), _) => Result::map_err(vetted, |cause: Cause| cause.at(author)),
        (None, Some(failure)) if author == Seat::Merger => Err(failure.clone()),
        (None, _) => Err(Cause::new(Reason::CallFailed, format!("{author} gave no draft"))),
    };
    Ok(AUTHORS.into_iter().zip(vetted).map(verdict).collect())
}

/// Runs a fusion as a child, and returns its id once it has completed.
pub(super) fn fuse(cx: &mut Context, turn: &Turn, name: &str, input: Input) -> Flow<RunId> {
    let (design, key) = (&turn.search.design, turn.key(name));
    let seatless = || Break::Fail(Cause::new(Reason::Internal, "the design has no fusion"));
    let fusion =
        workflow::Fusion::new(input, design.panel.clone().ok_or_else(seatless)?, design.seed);
    let fusion =
        fusion.map_err(|it| Break::Fail(Cause::new(Reason::WindowExceeded, it.message)))?;
    let workflow = Workflow::Fusion(fusion.within(&key, cx.retries(&key)).into());
    let name = cx.child_name(&format!("R{} · {name}", turn.round));
    cx.ask(&key, || Need::Child { name, workflow }).map_err(|stop| match stop {
        // A slot's provider has failed the fusion. To a search that is cause to wait.
        Break::Fail(cause) if matches!(cause.reason, Reason::Outage | Reason::Configuration) => {
            Break::Stop(cause)
        }
        other => other,
    })
}

impl Candidate {
    /// The seat that wrote it, if it comes from a fusion.
    pub fn author(&self) -> Option<Seat> {
        AUTHORS.get(self.place as usize).copied().filter(|_| self.strategy == Strategy::Fusion)
    }
}

impl Round {
    /// The merge's score less that of the best draft that was measured on as many rows.
    pub fn merge_lead(&self, goals: &Goals) -> Option<f64> {
        let merge = self.candidates.iter().find(|it| it.author() == Some(Seat::Merger))?;
        let is_draft = |it: &&Candidate| it.author().is_some_and(Seat::is_slot);
        let drafts = self.candidates.iter().filter(is_draft).filter(|it| it.rows == merge.rows);
        let best = drafts
            .filter_map(|draft| draft.metrics.as_ref())
            .reduce(|best, next| if goals.is_better(next, best) { next } else { best })?;
        Some(goals.score(merge.metrics.as_ref()?)? - goals.score(best)?)
    }
}
