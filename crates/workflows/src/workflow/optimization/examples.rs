//! The `examples` strategy: show the model training rows. Which rows make a good set cannot be told
//! ahead, so several sets are drawn, and the race soon drops the poor ones.

use lathe_domain::{
    dataset::split::Span,
    digest::rng,
    id::RunId,
    prompt::{Example, Language, Prompt},
    run::{Cause, Reason},
};

use super::{
    Candidate, Optimization, StepName,
    round::together,
    study,
    turn::{Proposer, Study, Turn},
};
use crate::{
    design::Design,
    job::Strategy,
    query::Question,
    search::{analysis::Proposal, examples::Pick},
    workflow::context::{Break, Context, Flow},
};

/// Examples come from this many of the first training rows.
const ROWS: u32 = 5_000;
/// What examples may add to a prompt when the job sets no limit. Every call pays for them.
const DEFAULT_CHARS: usize = 32_000;
/// By a candidate's place, the size of its set, as a multiple of two a class. Small models go on
/// gaining from more, so the largest are judged first, and a smaller one must then do as well.
const SCALES: [usize; 4] = [3, 3, 2, 1];
/// A longer reply in plain text is more than an answer.
const ANSWER_TOKENS: f64 = 25.0;
/// One draw differs from another by far less than this.
const OUT_OF_REACH: f64 = 0.25;

pub(super) struct Examples;

impl Proposer for Examples {
    fn width(&self) -> u32 {
        SCALES.len() as u32
    }

    /// A fixed set takes the place of retrieved examples. If every set under the present instruction
    /// is far short of those, so will the next be.
    fn has_more(&self, search: &Optimization) -> bool {
        let (past, goals) = (search.past().rev().map(|(_, it)| it), &search.design.goals);
        let merit = |metrics| Some(goals.score(metrics)? * goals.headline().1);
        let recent = past.take_while(|it| !(it.won() && it.strategy.needs_optimizer()));
        let sets = recent.filter(|it| it.strategy == Strategy::Examples);
        let highest = sets.filter_map(|it| merit(it.metrics.as_ref()?)).reduce(f64::max);
        let best = search.best.as_ref().and_then(|best| merit(&best.metrics));
        search.source_of_examples().is_none_or(|it| it.strategy != Strategy::Retrieve)
            || highest.zip(best).is_none_or(|(set, best)| best - set < OUT_OF_REACH)
    }

    fn study(&self, design: &Design) -> Study {
        Study { train_rows: design.train.len().min(study::MAX_ROWS), optimizer_calls: 0 }
    }

    fn propose(&self, cx: &mut Context, turn: &mut Turn, cohort: &mut Vec<Candidate>) -> Flow<()> {
        let (design, parent) = (&turn.search.design, turn.prompt(cx, turn.best.version)?);
        // Where a set has room for only one of each class, all sets are much alike.
        if design.labels.len() > max_examples(design) / 2 {
            cohort.truncate(1);
        }
        // A first set needs no look at train, unless it is to show the model's own working.
        let has_working = has_working(turn, &parent);
        let probe = match has_working || !parent.examples.is_empty() {
            true => Some(probe(cx, turn, cohort)?),
            false => None,
        };
        let is_reworded = turn
            .search
            .past()
            .rev()
            .find(|(_, it)| it.won())
            .is_some_and(|(_, it)| it.strategy.needs_optimizer());
        turn.each(cx, cohort, |cx, candidate| {
            // A better instruction may have made the examples needless.
            if candidate.place == 1 && is_reworded && parent != parent.bare() {
                let summary = design.language.pick("No worked examples.", "不含示例。");
                return Ok(Proposal::new(parent.bare(), summary.into()));
            }
            let pick = Pick {
                parent: parent.showing(parent.examples.clone()),
                extend: candidate.place == 0 && !parent.examples.is_empty(),
                scale: SCALES[candidate.place as usize],
                // One set has every class, also those that the model never gets right.
                with_working: has_working && candidate.place != 2,
                fields: design.fields.clone(),
                judgment: design.scoring.judgment.clone(),
                labels: design.labels.clone(),
                max_examples: max_examples(design),
                max_chars: max_chars(design, &parent),
                seed: rng(design.seed, &turn.own_key(candidate, "examples")).u64(..),
            };
            let key = turn.own_key(candidate, "pick");
            candidate.steps.run(StepName::Generate, cx, |cx| draw(cx, design, &key, pick, probe))
        })
    }
}

fn has_working(turn: &Turn, parent: &Prompt) -> bool {
    match &parent.output {
        Some(schema) => schema.has_working(),
        None => {
            !turn.search.design.goals.go_by_score()
                && turn.best.per_row.is_some_and(|it| it.output_tokens > ANSWER_TOKENS)
        }
    }
}

/// Tries the best on some training rows.
fn probe(cx: &mut Context, turn: &mut Turn, cohort: &mut [Candidate]) -> Flow<(Span, RunId)> {
    let (best, span) = (turn.best.version, study::next(turn));
    cohort.iter_mut().for_each(|it| (it.analyzed, it.studied) = (Some(best), Some(span)));
    Ok((
        span,
        together(StepName::Analyze, cx, cohort, |cx| turn.measure(cx, best, span))?.experiment,
    ))
}

fn draw(
    cx: &mut Context,
    design: &Design,
    key: &str,
    pick: Pick,
    probe: Option<(Span, RunId)>,
) -> Flow<Proposal> {
    let parent = pick.parent.clone();
    let rows =
        design.train.slice(design.train.start, probe.map_or(0, |(span, _)| span.end).max(ROWS));
    // Errors are often odd rows, so they only add to a set.
    let probe =
        probe.filter(|_| pick.extend || pick.with_working).map(|(_, experiment)| experiment);
    let examples: Vec<Example> =
        cx.scan(key, rows, probe.as_slice(), || Question::Examples(pick.into()))?;

    let (all, new) =
        (examples.len(), examples.iter().filter(|it| !parent.examples.contains(it)).count());
    if new == 0 {
        let message = "no other training row fits within the prompt's length limit";
        return Err(Break::Fail(Cause::new(Reason::NoExamples, message)));
    }
    let summary = match design.language {
        Language::English => format!("Worked examples: {all}, of which {new} new."),
        Language::Chinese => format!("示例：共 {all} 个，其中 {new} 个为新增。"),
    };
    Ok(Proposal::new(Prompt { language: design.language, ..parent.showing(examples) }, summary))
}

pub(super) fn max_examples(design: &Design) -> usize {
    design.search.max_examples.map_or(design.labels.len().clamp(32, 100), |limit| limit as usize)
}

pub(super) fn max_chars(design: &Design, parent: &Prompt) -> usize {
    let bare = parent.bare().chars();
    let limit = design.search.max_prompt_chars.map_or(bare + DEFAULT_CHARS, |limit| limit as usize);
    // At four characters a token, this leaves half of the window for the row and the reply.
    design.context_window.map_or(limit, |window| limit.min(2 * window as usize))
}
