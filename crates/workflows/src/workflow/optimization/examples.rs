//! The `examples` strategy: show the model training rows, drawn from its errors.

use lathe_domain::{
    dataset::split::Span,
    digest::rng,
    id::RunId,
    prompt::{Example, Language, Prompt},
    run::{Cause, Reason},
};

use super::{
    Candidate, StepName,
    round::together,
    turn::{Proposer, Study, Turn},
};
use crate::{
    design::Design,
    job::Strategy,
    search::{analysis::Proposal, examples::Pick},
    workflow::{
        context::{Break, Context, Flow},
        query::Question,
    },
};

/// Examples come from this many of the first training rows.
const POOL: u32 = 20_000;
/// What examples may add to a prompt when the job sets no limit. Every call pays for them.
const DEFAULT_CHARS: usize = 32_000;

pub(super) struct Examples;

impl Proposer for Examples {
    fn study(&self, design: &Design) -> Study {
        Study { train_rows: probe_rows(design), optimizer_calls: 0 }
    }

    fn propose(&self, cx: &mut Context, turn: &mut Turn, cohort: &mut [Candidate]) -> Flow<()> {
        let (best, span) = (turn.best.version, probe(turn));
        cohort.iter_mut().for_each(|candidate| candidate.studied = Some(span));
        let probe = together(StepName::Analyze, cx, cohort, |cx| turn.measure(cx, best, span))?;
        turn.each(cx, cohort, |cx, candidate| pick(cx, turn, candidate, probe.experiment))
    }
}

fn pick(cx: &mut Context, turn: &Turn, candidate: &mut Candidate, probe: RunId) -> Flow<Proposal> {
    let (design, parent) = (&turn.search.design, &turn.prompt(cx, candidate.parent)?);
    candidate.analyzed = Some(candidate.parent);

    // Build on what there is, until that has just been tried and lost.
    let last = turn.search.past().rev().find(|(_, it)| it.strategy == Strategy::Examples);
    let extend =
        !parent.examples.is_empty() && last.is_none_or(|(_, last)| last.won() || !last.extended);
    candidate.extended = extend;

    candidate.steps.run(StepName::Generate, cx, |cx| {
        let pick = || Pick {
            judgment: design.scoring.judgment.clone(),
            parent: parent.clone(),
            extend,
            fields: design.fields.clone(),
            labels: design.labels.clone(),
            max_examples: max_examples(design),
            max_chars: max_chars(design, parent),
            seed: rng(design.seed, &format!("examples/{}", turn.round)).u64(..),
        };
        let (key, pool) = (turn.key("pick"), design.train.slice(0, POOL));
        let examples: Vec<Example> =
            cx.scan(&key, pool, &[probe], || Question::Examples(pick().into()))?;
        let new = examples.iter().filter(|example| !parent.examples.contains(example)).count();
        if new == 0 {
            let message = "no other training row fits within the prompt's length limit";
            return Err(Break::Fail(Cause::new(Reason::NoExamples, message)));
        }
        let all = examples.len();
        let summary = match design.language {
            Language::English => format!("Worked examples: {all}, of which {new} new."),
            Language::Chinese => format!("示例：共 {all} 个，其中 {new} 个为新增。"),
        };
        let prompt = Prompt { examples, language: design.language, ..parent.clone() };
        Ok(Proposal::new(prompt, summary))
    })
}

/// A few errors for each class are enough, and all of train would cost as much as a round.
fn probe_rows(design: &Design) -> u32 {
    (5 * design.labels.len() as u32).max(48).min(design.train.len())
}

/// Each new best is tried on the next rows, where it has errors that no example was drawn from.
/// Rows that it has been tried on for a revision serve as well, and cost nothing.
fn probe(turn: &Turn) -> Span {
    let design = &turn.search.design;
    let (pool, rows) = (design.train.slice(0, POOL), probe_rows(design));
    let studied = turn.search.past().rev().filter(|(_, it)| it.parent == turn.best.version);
    let studied =
        studied.filter(|(_, it)| it.strategy == Strategy::Revise).find_map(|(_, it)| it.studied);
    if let Some(studied) = studied.filter(|it| it.len() >= rows && it.end <= pool.end) {
        return studied;
    }
    let bests = turn.search.past().filter(|(_, it)| it.won()).count() as u32;
    pool.slice(bests % (pool.len() / rows) * rows, rows)
}

pub(super) fn max_examples(design: &Design) -> usize {
    design.search.max_examples.map_or(design.labels.len().clamp(32, 100), |limit| limit as usize)
}

pub(super) fn max_chars(design: &Design, parent: &Prompt) -> usize {
    let bare = Prompt { examples: vec![], ..parent.clone() }.chars();
    let limit = design.search.max_prompt_chars.map_or(bare + DEFAULT_CHARS, |limit| limit as usize);
    // At four characters a token, this leaves half of the window for the row and the reply.
    design.context_window.map_or(limit, |window| limit.min(2 * window as usize))
}
