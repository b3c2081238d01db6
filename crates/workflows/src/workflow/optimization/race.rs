//! Measuring a cohort's candidates on selection, and deciding which is the best.
//!
//! Without racing, each is measured on every row. With it, they and the best are measured on the
//! first rows, then on twice as many, and so on. After each batch a candidate may be dropped, or
//! take the best's place. No answer is acted on until the whole batch is in.
//!
//! Racing helps early, and takes more optimizer calls. By the end it costs `reflect` and `pareto` a
//! little, so they do not race by default.

use lathe_domain::{dataset::split::Span, stats::contrast::Contrast};

use super::{
    Candidate, Contender, Optimization, Standing, StepName,
    turn::{Turn, side_by_side},
};
use crate::{
    design::Design,
    job::Strategy,
    workflow::{
        context::{Break, Context, Flow, at},
        experiment::Measured,
        query::Question,
    },
};

/// The first batch has this many rows, or this fraction of a large selection.
const FIRST_ROWS: u32 = 32;
const FIRST_FRACTION: u32 = 10;
/// By batch, the odds under which a candidate is dropped, and those at which it wins. They are
/// lax, since a wrong call costs one step of the search, and certainty would cost several.
const LINES: [(f64, f64); 3] = [(0.35, 0.8), (0.45, 0.7), (0.55, 0.7)];
/// Worked examples are paid for at every call, so more of them must be clearly better.
const TO_ADD_EXAMPLES: f64 = 0.95;

/// The rows of a batch, counted from 0. It holds those of the one before.
pub(super) fn batch(design: &Design, number: u32) -> Span {
    let all = design.selection;
    let rows = FIRST_ROWS.max(all.len() / FIRST_FRACTION) << number;
    // A batch that leaves few rows out is not worth its wait.
    if design.search.races() && rows < all.len() / 3 * 2 { all.slice(all.start, rows) } else { all }
}

/// Takes the cohort one step on. Returns the best, if it has been replaced or measured further.
///
/// The step works on the earliest batch that an undecided candidate has not passed. It has the best
/// and all candidates measured that far, at once, and then judges one candidate against the best.
/// Only one is judged, since a winner becomes the best that the next must beat. With 300 rows of
/// selection, a candidate is thus judged on 32 rows, then on 64, on 128 and on all 300, unless the
/// odds drop or crown it sooner.
pub(super) fn step(
    cx: &mut Context,
    turn: &mut Turn,
    cohort: &mut [Candidate],
) -> Flow<Option<Contender>> {
    let open = cohort.iter().filter(|candidate| candidate.standing.is_none());
    let Some(number) = open.map(|candidate| candidate.batch).min() else { return Ok(None) };
    let (search, span) = (turn.search, batch(&turn.search.design, number));

    let is_best_behind = turn.best.rows < span.len();
    if is_best_behind {
        match turn.measure(cx, turn.best.version, span) {
            Err(Break::Waiting) => {}
            measured => return Ok(Some(turn.best.further(measured?, span))),
        }
    }
    side_by_side(search, cx, cohort, |cx, candidate| {
        if let Some(version) = candidate.version.filter(|_| candidate.rows < span.len()) {
            let label = search.label(turn.round, candidate);
            let measure = |cx: &mut Context| turn.measure_as(cx, version, span, &label);
            let measured = candidate.steps.run(StepName::Experiment, cx, measure)?;
            candidate.record(measured, span);
        }
        Ok(())
    })?;
    if is_best_behind {
        return Err(Break::Waiting);
    }

    let next = cohort.iter_mut().find(|it| it.standing.is_none() && it.batch == number);
    let Some((challenger, candidate)) = next.and_then(|it| Some((it.contender(turn.round)?, it)))
    else {
        return Ok(None);
    };
    let key = turn.own_key(candidate, &format!("batch{number}"));
    candidate.standing = match span == search.design.selection {
        true => Some(finish(cx, turn, &key, &challenger)?),
        false => call_early(cx, turn, &key, &challenger, number)?,
    };
    candidate.batch += 1;
    Ok(candidate.won().then_some(challenger))
}

fn call_early(
    cx: &mut Context,
    turn: &Turn,
    key: &str,
    challenger: &Contender,
    number: u32,
) -> Flow<Option<Standing>> {
    let (design, pair) = (&turn.search.design, [turn.best.experiment, challenger.experiment]);
    let question = || Question::Odds { goals: design.goals.clone(), seed: design.seed };
    let odds: f64 = cx.scan(key, batch(design, number), &pair, question)?;
    let (new, old) = (turn.prompt(cx, challenger.version)?, turn.prompt(cx, turn.best.version)?);
    let (mut drop, mut win) = LINES[(LINES.len() - 1).min(number as usize)];
    if new.examples.len() > old.examples.len() {
        win = TO_ADD_EXAMPLES;
    }
    if new.chars() < old.chars() {
        // It needs only a tie.
        drop = drop.min(0.5);
    }
    Ok(if odds >= win {
        Some(Standing::Better)
    } else {
        (odds < drop).then_some(Standing::Dropped)
    })
}

fn finish(cx: &mut Context, turn: &Turn, key: &str, challenger: &Contender) -> Flow<Standing> {
    let (design, pair) = (&turn.search.design, [turn.best.experiment, challenger.experiment]);
    let contrast: Contrast = cx.scan(key, design.selection, &pair, || Question::Contrast)?;
    Ok(if design.goals.is_better(&contrast.challenger, &contrast.incumbent) {
        Standing::Better
    } else if design.goals.is_better(&contrast.incumbent, &contrast.challenger) {
        Standing::Worse
    } else if design.search.strategy == Strategy::Fusion && turn.best.round == turn.round {
        // Among a fusion's prompts, a tie goes to the merge.
        Standing::Tied
    } else if turn.prompt(cx, challenger.version)?.chars()
        < turn.prompt(cx, turn.best.version)?.chars()
    {
        Standing::Shorter
    } else {
        Standing::Tied
    })
}

impl Contender {
    fn further(&self, Measured { experiment, summary }: Measured, span: Span) -> Self {
        Self { experiment, rows: span.len(), metrics: summary.metrics, ..*self }
    }
}

impl Optimization {
    /// A best that won early, and on all of selection falls short of an earlier one, gives way.
    pub(super) fn crown(&mut self, mut best: Contender) {
        if best.rows == self.design.selection.len() {
            let is_same = self.best.as_ref().is_some_and(|it| it.version == best.version);
            let is_ahead = |it: &&Contender| {
                is_same && self.design.goals.is_better(&it.metrics, &best.metrics)
            };
            best = self.confirmed.as_ref().filter(is_ahead).cloned().unwrap_or(best);
            self.confirmed = Some(best.clone());
        }
        self.best = Some(best);
    }

    /// Measures a best that won early on the rest of selection, if the search would end on it and
    /// the evaluations allow. Returns whether it did.
    pub(super) fn confirm(&mut self, cx: &mut Context, best: &Contender) -> Flow<bool> {
        let (all, round) = (self.design.selection, self.rounds.last());
        let would_end = round.is_some_and(|round| match round.is_finished() {
            true if self.ending().is_some() => true,
            _ => !round.has_open_cohort() && self.design.goals.are_met(&best.metrics),
        });
        if best.rows == all.len()
            || !would_end
            || !self.meter.admits(&self.design, best.version, all)
        {
            return Ok(false);
        }
        let measured = self.experiment(cx, "", best.version, all, &self.label_of(best.version));
        self.crown(best.further(at("selection", measured)?, all));
        self.close_round_if_over();
        Ok(true)
    }
}
