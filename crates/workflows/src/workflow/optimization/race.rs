//! Measuring a cohort's candidates on selection, and deciding which is the best.
//!
//! Without racing, each is measured on every row. With it, they and the best are measured on the
//! first rows, then on twice as many, and so on. After each batch a candidate may be dropped, or
//! take the best's place. No answer is acted on until the whole batch is in.
//!
//! Racing helps early, and takes more optimizer calls. By the end it costs `reflect` and `pareto` a
//! little, so they do not race by default. Nor does `fusion`.

use lathe_domain::{
    dataset::split::Span,
    id::{RunId, VersionId},
    prompt::Prompt,
    stats::contrast::Duel,
};

use super::{
    Candidate, Contender, Optimization, Standing, StepName,
    turn::{Turn, proposer, side_by_side},
};
use crate::{
    design::Design,
    job::Strategy,
    query::Question,
    workflow::{
        context::{Break, Context, Flow, at},
        experiment::Measured,
    },
};

/// The first batch has a tenth of selection and at least this many rows, or half as many if
/// selection is small.
const FIRST_ROWS: u32 = 32;
/// By batch, the odds under which a candidate is dropped, and those at which it wins. They are
/// lax, since a wrong call costs one step of the search, and certainty would cost several.
const LINES: [(f64, f64); 3] = [(0.35, 0.8), (0.45, 0.7), (0.55, 0.7)];
/// The same for edits that have each won already.
const COMBINED_LINE: (f64, f64) = (0.2, 0.55);
/// The odds that a longer prompt needs: if it is barely longer, and if it doubles a request.
const PRICE: (f64, f64) = (0.6, 0.95);
/// What a row is taken to add to a request.
const ROW_CHARS: usize = 400;

/// The rows of a batch, counted from 0. It holds those of the one before.
pub(super) fn batch(design: &Design, number: u32) -> Span {
    if design.search.races() { first_rows(design, number) } else { design.judged() }
}

/// The same, whether or not the search races its candidates.
pub(super) fn first_rows(design: &Design, number: u32) -> Span {
    let all = design.judged();
    let first = if all.len() <= FIRST_ROWS * 3 / 2 {
        FIRST_ROWS / 2
    } else {
        FIRST_ROWS.max(all.len() / 10)
    };
    // A batch that leaves few rows out is not worth its wait.
    if first << number < all.len() / 3 * 2 { all.slice(all.start, first << number) } else { all }
}

/// Takes the cohort one step on. Returns the best, if it has been replaced or measured further.
///
/// The step works on the earliest batch that an undecided candidate has not passed. It has all
/// candidates and their rival measured that far, at once. With 300 rows of selection, a candidate
/// is thus judged on 32 rows, then on 64, on 128 and on all 300, unless the odds drop or crown it
/// sooner.
///
/// Most candidates' rival is the best, and only one is judged in a step, since a winner becomes the
/// best that the next must beat. Siblings are all judged against their parent: one of those that
/// beat it is crowned, and the rest are runners-up, whose edits are then joined to its own.
pub(super) fn step(
    cx: &mut Context,
    turn: &mut Turn,
    cohort: &mut [Candidate],
) -> Flow<Option<Contender>> {
    let open = cohort.iter().filter(|candidate| candidate.standing.is_none());
    let Some(next) = open.min_by_key(|candidate| candidate.batch) else { return Ok(None) };
    let (search, number, are_siblings) =
        (turn.search, next.batch, proposer(next.strategy).has_siblings());
    let (span, rival) =
        (batch(&search.design, number), if are_siblings { next.parent } else { turn.best.version });
    let has_winner = rival != turn.best.version;
    let measured = match has_winner || turn.best.rows < span.len() {
        true => match turn.measure(cx, rival, span) {
            Err(Break::Waiting) => None,
            measured if has_winner => Some(measured?.experiment),
            measured => return Ok(Some(turn.best.further(measured?, span))),
        },
        false => Some(turn.best.experiment),
    };
    side_by_side(cx, cohort, |cx, candidate| measure(cx, turn, candidate, span))?;
    let rival = (rival, measured.ok_or(Break::Waiting)?);

    let due = cohort.iter_mut().filter(|it| it.standing.is_none() && it.batch == number);
    let mut due = Vec::from_iter(due.take(if are_siblings { usize::MAX } else { 1 }));
    let verdicts = Vec::from_iter(due.iter().map(|candidate| judge(cx, turn, candidate, rival)));
    for (candidate, (standing, gain)) in
        due.iter_mut().zip(verdicts.into_iter().collect::<Flow<Vec<_>>>()?)
    {
        (candidate.standing, candidate.batch) = (standing, number + 1);
        (candidate.trace.gain, candidate.trace.met_parent) = (gain, rival.0 == candidate.parent);
    }
    due.retain(|candidate| candidate.won());
    due.sort_by(|a, b| b.trace.gain.unwrap_or(0.0).total_cmp(&a.trace.gain.unwrap_or(0.0)));
    due.iter_mut()
        .skip(usize::from(!has_winner))
        .for_each(|it| it.standing = Some(Standing::RunnerUp));
    Ok(due.iter().find(|it| it.won()).and_then(|winner| winner.contender(turn.round)))
}

fn measure(cx: &mut Context, turn: &mut Turn, candidate: &mut Candidate, span: Span) -> Flow<()> {
    let Some(version) = candidate.version.filter(|_| candidate.rows < span.len()) else {
        return Ok(());
    };
    let label = turn.search.label(turn.round, candidate);
    let measured = candidate
        .steps
        .run(StepName::Experiment, cx, |cx| turn.measure_as(cx, version, span, &label))?;
    const OPENING: &str = "A candidate's replies could not be read:";
    if let Some(advice) =
        measured.summary.advice().filter(|_| 2 * measured.summary.counts.unparsed > span.len())
    {
        cx.retract(OPENING);
        cx.warn(format!("{OPENING} {advice}"));
    }
    candidate.record(measured, span);
    Ok(())
}

/// The candidate's standing, unless it is to go on to the next batch, and its gain.
fn judge(
    cx: &mut Context,
    turn: &Turn,
    candidate: &Candidate,
    (rival, rivals_experiment): (VersionId, RunId),
) -> Flow<(Option<Standing>, Option<f64>)> {
    let Some((version, experiment)) = candidate.version.zip(candidate.experiment) else {
        return Ok((Some(Standing::Skipped), None));
    };
    let (design, key) =
        (&turn.search.design, turn.own_key(candidate, &format!("duel{}", candidate.batch)));
    let span = batch(design, candidate.batch);
    let question = || Question::Duel { goals: design.goals.clone(), seed: design.seed };
    let duel: Duel = cx.scan(&key, span, &[rivals_experiment, experiment], question)?;
    let (new, old) = (burden(&turn.prompt(cx, version)?), burden(&turn.prompt(cx, rival)?));
    let price = price(new, old);

    let standing = if span != design.judged() {
        let usual = LINES[(LINES.len() - 1).min(candidate.batch as usize)];
        let (drop, win) = if candidate.trace.is_combined { COMBINED_LINE } else { usual };
        // A simpler prompt needs only a tie, and a much longer one is given up sooner.
        let drop = if new < old { drop.min(0.5) } else { drop + 0.6 * (price - PRICE.0).max(0.0) };
        match duel.odds {
            odds if odds >= win.max(price) => Some(Standing::Better),
            odds => (odds < drop).then_some(Standing::Dropped),
        }
    } else if duel.is_better {
        Some(if duel.odds >= price || duel.reaches_goals {
            Standing::Better
        } else {
            Standing::Costlier
        })
    } else if duel.is_worse {
        Some(Standing::Worse)
    } else {
        // Among a fusion's prompts, a tie goes to the merge.
        let is_merges = design.search.strategy == Strategy::Fusion && turn.best.round == turn.round;
        Some(if new < old && !is_merges { Standing::Shorter } else { Standing::Tied })
    };
    Ok((standing, duel.gain))
}

/// What it takes to ship a prompt: whether it needs a pool, whether it has examples, and its length.
type Burden = (bool, bool, usize);

fn burden(prompt: &Prompt) -> Burden {
    (prompt.retrieval.is_some(), !prompt.examples.is_empty(), prompt.chars())
}

/// Length is paid for at every call, so the more a prompt adds, the surer its gain must be.
fn price(new: Burden, old: Burden) -> f64 {
    if (new.0, new.1) > (old.0, old.1) {
        PRICE.1
    } else if new.2 > old.2 {
        let growth = (new.2 - old.2) as f64 / (old.2 + ROW_CHARS) as f64;
        PRICE.0 + (PRICE.1 - PRICE.0) * growth.min(1.0)
    } else {
        0.0
    }
}

impl Contender {
    fn further(&self, measured: Measured, span: Span) -> Self {
        Self::new(self.version, self.round, span, measured)
    }
}

impl Optimization {
    /// A best that won early, and on all of selection falls short of an earlier one, gives way.
    pub(super) fn crown(&mut self, mut best: Contender) {
        if best.rows == self.design.judged().len() {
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
        let (all, round) = (self.design.judged(), self.rounds.last());
        let goals = &self.design.goals;
        let would_end = round.is_some_and(|round| match round.is_finished() {
            true if self.ending().is_some() => true,
            _ => {
                !round.has_open_cohort()
                    && (goals.are_met(&best.metrics) || goals.cannot_be_beaten(&best.metrics))
            }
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
