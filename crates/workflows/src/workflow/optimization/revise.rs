//! The `revise` strategy: run the best on only as many training rows as it takes to find some
//! errors, and have it rewritten from those in one call.

use lathe_domain::{dataset::split::Span, scoring::metrics::Metrics};

use super::{
    Candidate, Standing, StepName, reflect,
    round::together,
    turn::{Proposer, Study, Turn},
};
use crate::{
    design::Design,
    search::{
        analysis::{Brief, Bundle, Proposal, Rewrite},
        evidence::Sample,
    },
    task::Consult,
    workflow::{
        context::{Context, Flow},
        query::Question,
    },
};

/// A step looks for this many errors, in at most this many new rows.
const ERRORS: f64 = 20.0;
const MAX_ROWS: u32 = 100;
/// The most errors that the optimizer is shown.
const SHOWN: usize = 40;

pub(super) struct Revise;

impl Proposer for Revise {
    fn study(&self, design: &Design) -> Study {
        Study { train_rows: design.train.len().min(MAX_ROWS), optimizer_calls: 1 }
    }

    fn propose(&self, cx: &mut Context, turn: &mut Turn, cohort: &mut [Candidate]) -> Flow<()> {
        let (best, span) = (turn.best.version, rows(turn));
        for candidate in cohort.iter_mut() {
            (candidate.analyzed, candidate.studied) = (Some(best), Some(span));
        }
        let (errors, metrics) = together(StepName::Analyze, cx, cohort, |cx| {
            let tried = turn.measure(cx, best, span)?;
            let question =
                || Question::Errors { fields: turn.search.design.fields.clone(), limit: SHOWN };
            let errors: Vec<Sample> =
                cx.scan(&turn.key("errors"), span, &[tried.experiment], question)?;
            Ok((errors, tried.summary.metrics))
        })?;
        if errors.is_empty() {
            cohort.iter_mut().for_each(|candidate| candidate.conclude(Standing::Skipped, cx.now));
        }
        turn.each(cx, cohort, |cx, candidate| {
            write(cx, turn, candidate, || turn.search.brief(), metrics.clone(), errors.clone())
        })
    }
}

/// Has the candidate's parent rewritten from how it did on these rows.
pub(super) fn write(
    cx: &mut Context,
    turn: &Turn,
    candidate: &mut Candidate,
    brief: impl FnOnce() -> Brief,
    metrics: Metrics,
    trials: Vec<Sample>,
) -> Flow<Proposal> {
    let parent = turn.prompt(cx, candidate.parent)?;
    let (key, component) =
        (turn.own_key(candidate, "generate"), turn.component(&parent, candidate));
    candidate.component = Some(component.clone());
    let rewrite = || Rewrite {
        brief: brief(),
        wishes: reflect::wishes(turn, &parent),
        parent,
        component,
        metrics,
        bundle: Bundle::default(),
        trials,
        is_retry: false,
    };
    candidate
        .steps
        .run(StepName::Generate, cx, |cx| cx.consult(&key, || Consult::Rewrite(rewrite())))
}

/// Each new best is tried on the next rows. One that has seen off a challenger keeps its rows,
/// which cost nothing now, and gets as many more, so that the optimizer has more to go on.
fn rows(turn: &Turn) -> Span {
    let train = turn.search.design.train;
    let error_rate = 1.0 - turn.best.metrics.score.unwrap_or(0.0);
    let wanted = ((ERRORS / error_rate) as u32).min(MAX_ROWS).min(train.len());
    match turn.search.past().rev().find_map(|(_, it)| Some((it.parent, it.studied?))) {
        Some((parent, last)) if parent == turn.best.version => {
            let length = (last.len() + wanted).min(train.len());
            train.slice(last.start.min(train.end - length), length)
        }
        Some((_, last)) if last.end + wanted <= train.end => train.slice(last.end, wanted),
        _ => train.slice(train.start, wanted),
    }
}
