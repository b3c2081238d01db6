//! The `revise` strategy: run the best on only as many training rows as it takes to find some
//! errors, and have it rewritten several times at once, each time from other errors.

use lathe_domain::{dataset::split::Span, id::RunId, scoring::metrics::Metrics};

use super::{
    Candidate, Standing, StepName, reflect,
    round::together,
    study,
    turn::{Proposer, Study, Turn},
};
use crate::{
    design::Design,
    job::Strategy,
    query::Question,
    search::{
        analysis::{Background, Brief, Bundle, Loser, Proposal, Rewrite},
        evidence::Sample,
        lessons::Lessons,
    },
    task::Consult,
    workflow::context::{Context, Flow},
};

const WIDTH: u32 = 6;
/// A rewrite that lost is tried on this many of the studied rows, to show what it broke.
const LOSERS_ROWS: u32 = 16;

pub(super) struct Revise;

impl Proposer for Revise {
    fn width(&self) -> u32 {
        WIDTH
    }

    fn has_siblings(&self) -> bool {
        true
    }

    fn study(&self, design: &Design) -> Study {
        Study {
            train_rows: design.train.len().min(study::MAX_ROWS) + LOSERS_ROWS,
            optimizer_calls: WIDTH,
        }
    }

    fn propose(&self, cx: &mut Context, turn: &mut Turn, cohort: &mut Vec<Candidate>) -> Flow<()> {
        let span = cohort[0].studied.unwrap_or_else(|| study::next(turn));
        for candidate in cohort.iter_mut() {
            (candidate.analyzed, candidate.studied) = (Some(turn.best.version), Some(span));
        }
        let (lessons, metrics, loser) = together(StepName::Analyze, cx, cohort, |cx| {
            let tried = turn.measure(cx, turn.best.version, span)?;
            let lessons = lessons(cx, turn, "lessons", span, &[tried.experiment])?;
            Ok((lessons, tried.summary.metrics, loser(cx, turn, span, tried.experiment)?))
        })?;

        let shown = turn.search.past().flat_map(|(_, it)| &it.trace.shown).copied().collect();
        let hands = lessons.deal(cohort.len(), &shown);
        cohort.truncate(hands.len().max(1));
        if hands.is_empty() {
            cohort[0].conclude(Standing::Skipped, cx.now);
        }
        let first = cohort[0].place;
        let background = Background { confusions: lessons.confusions, right: lessons.right, loser };
        turn.each(cx, cohort, |cx, candidate| {
            let errors = hands[(candidate.place - first) as usize].clone();
            candidate.trace.shown = errors.iter().map(|error| error.id).collect();
            write(
                cx,
                turn,
                candidate,
                || turn.search.brief(),
                metrics.clone(),
                errors,
                background.clone(),
            )
        })
    }
}

fn lessons(
    cx: &mut Context,
    turn: &Turn,
    name: &str,
    span: Span,
    experiments: &[RunId],
) -> Flow<Lessons> {
    cx.scan(&turn.key(name), span, experiments, || {
        Question::Lessons(turn.search.design.fields.clone())
    })
}

/// The best's last rewrite that did worse. Its errors on selection may not be shown, so it is tried
/// on a few of the rows that the best has just been `tried` on.
fn loser(cx: &mut Context, turn: &mut Turn, span: Span, tried: RunId) -> Flow<Option<Loser>> {
    let has_lost = |it: &&Candidate| {
        it.strategy == Strategy::Revise
            && it.parent == turn.best.version
            && it.trace.gain.is_some_and(|gain| gain < 0.0)
    };
    let last = turn.search.past().rev().map(|(_, it)| it).find(has_lost);
    let Some((version, component)) = last.and_then(|it| it.version.zip(it.component.as_ref()))
    else {
        return Ok(None);
    };
    let text = turn.prompt(cx, version)?.text_of(component).0;
    let span = span.slice(span.end.saturating_sub(LOSERS_ROWS), LOSERS_ROWS);
    if turn.rows_left() < 8 * LOSERS_ROWS {
        return Ok(Some(Loser { text, broken: Vec::new() }));
    }
    let own = turn.measure(cx, version, span)?.experiment;
    Ok(Some(Loser { text, broken: lessons(cx, turn, "broken", span, &[own, tried])?.errors }))
}

/// Has the candidate's parent rewritten from how it did on these rows.
pub(super) fn write(
    cx: &mut Context,
    turn: &Turn,
    candidate: &mut Candidate,
    brief: impl FnOnce() -> Brief,
    metrics: Metrics,
    trials: Vec<Sample>,
    background: Background,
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
        is_traced: trials.iter().any(Sample::is_traced),
        trials,
        is_retry: false,
        background,
    };
    candidate
        .steps
        .run(StepName::Generate, cx, |cx| cx.consult(&key, || Consult::Rewrite(rewrite())))
}
