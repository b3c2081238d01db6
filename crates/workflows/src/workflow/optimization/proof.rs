//! The proof: baseline and best, once, on rows that the search never saw.

use lathe_domain::{
    id::{RunId, VersionId},
    ledger::HoldBack,
    scoring::{goal::Goals, metrics::Metrics},
    stats::{
        ALPHA, Bootstrap,
        contrast::{Contrast, Gain, Terms, Verdict, is_a_loss},
        deviation, level, rows_to_detect,
    },
    text::count,
};
use serde::{Deserialize, Serialize};

use super::{Contender, Optimization, Vote};
use crate::{
    design::{Design, FEW_TEST_ROWS, TOO_FEW_ROWS},
    query::{Query, Question},
    workflow::{
        Effect, Need,
        context::{Break, Context, Flow, at},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Test {
    pub gain: Gain,
    /// How many searches these rows have judged, this one included.
    pub looks: u32,
    pub baseline_experiment: RunId,
    pub best_experiment: RunId,
    /// The best's own, which allow for the rows that it failed on.
    best_metrics: Option<Metrics>,
    pub vote: Option<Vote>,
    /// What a row cost here, in dollars: for the baseline, and for the best.
    pub costs: Option<[f64; 2]>,
    /// The mean length of their replies, if judges scored those. Most judges like long ones.
    pub reply_chars: Option<[f64; 2]>,
    /// The gain in the eyes of the judge that confirms.
    pub confirmation: Option<Gain>,
}

impl Test {
    pub fn goals_met(&self, goals: &Goals) -> bool {
        goals.are_met(self.metrics())
    }

    /// The best's.
    pub fn metrics(&self) -> &Metrics {
        self.best_metrics.as_ref().unwrap_or(&self.gain.contrast.challenger)
    }
}

impl Optimization {
    pub fn result(&self) -> Option<VersionId> {
        if self.has_lost() { &self.baseline } else { &self.best }
            .as_ref()
            .map(|chosen| chosen.version)
    }

    /// Whether the test speaks for the baseline. A version that was chosen for its cost may lose
    /// a little, and any amount while it meets the goals. Those say nothing of the second judge.
    pub fn has_lost(&self) -> bool {
        let Some(test) = &self.test else { return false };
        let Design { search, goals, .. } = &self.design;
        let tolerance = search.minimize.map_or(0.0, |_| search.tolerance());
        let is_lost = |it: &Gain| it.gain.is_some_and(|gain| is_a_loss(gain + tolerance));
        let is_good_enough = search.minimize.is_some() && test.goals_met(goals);
        test.confirmation.as_ref().is_some_and(is_lost) || is_lost(&test.gain) && !is_good_enough
    }

    /// Set if the verdict can be `no_worse`.
    pub fn tolerance(&self) -> Option<f64> {
        let search = &self.design.search;
        search.minimize.map(|_| search.tolerance()).or(search.tolerance)
    }

    pub(super) fn prove(
        &mut self,
        cx: &mut Context,
        baseline: &Contender,
        best: &Contender,
    ) -> Flow<()> {
        let Some(span) = self.design.test else { return Ok(()) };
        let scope =
            if self.retests == 0 { String::new() } else { format!("retest{}/", self.retests) };
        // If the baseline is the best, these are one experiment.
        let before = at("test", self.experiment(cx, &scope, baseline.version, span, "baseline"));
        // A batch takes hours, so the arms go out together, unless both would pay for the same calls.
        let are_two_models =
            self.alternative_of(baseline.version) != self.alternative_of(best.version);
        let shares_calls =
            self.design.has_embedder() || self.shortlist.is_some() && !are_two_models;
        if before == Err(Break::Waiting) && self.design.is_batched && !shares_calls {
            at("test", self.experiment(cx, &scope, best.version, span, "best"))?;
        }
        let before = before?;
        let after = at("test", self.experiment(cx, &scope, best.version, span, "best"))?;
        let experiments = [before.experiment, after.experiment];
        let looks =
            cx.ask(&format!("looks/{}", best.version), || Need::Query(Query::Look(span)))?;
        let bootstrap = self.bootstrap(looks);
        let terms = Terms {
            are_two_models,
            tolerance: self.tolerance().filter(|_| baseline.version != best.version),
        };
        let question = || Question::Gain { goals: self.design.goals.clone(), bootstrap, terms };
        let mut gain: Gain =
            cx.scan(&format!("{scope}gain/{}", best.version), span, &experiments, question)?;
        if let Some(drift) = &gain.drift {
            self.retests += 1;
            return Err(cx.stop_for_drift(drift));
        }
        if baseline.version == best.version {
            gain.verdict = Verdict::Unchanged;
        } else if let failed @ 1.. = before.summary.counts.failed + after.summary.counts.failed {
            cx.warn(format!(
                "On test, {} failed. The interval allows for any answer that they might have had.",
                count(failed, "call")
            ));
        }
        self.warn_of_too_few_rows(cx, &gain);
        let mut confirmation: Option<Gain> = None;
        if let Some(judge) =
            self.design.confirming_judge.as_ref().filter(|_| baseline.version != best.version)
        {
            let question = || Question::Gain { goals: Goals::raising(judge), bootstrap, terms };
            confirmation = Some(cx.scan(
                &format!("{scope}confirmation/{}", best.version),
                span,
                &experiments,
                question,
            )?);
        }
        // A verdict is no stronger than the second judge's.
        gain.verdict = match (gain.verdict, confirmation.as_ref().map(|it| it.verdict)) {
            (Verdict::Improved, Some(Verdict::NoWorse)) => Verdict::NoWorse,
            (
                Verdict::Improved | Verdict::NoWorse,
                Some(Verdict::Inconclusive | Verdict::Worse),
            ) => Verdict::Inconclusive,
            (own, _) => own,
        };
        let reply_chars = before.summary.judged_chars.zip(after.summary.judged_chars);
        let reply_chars = reply_chars.filter(|_| !self.design.target.is_judge).map(Into::into);
        let vote = at("vote", self.vote(cx, baseline.version, span))?;
        let [old, new] = [&before, &after].map(|it| it.summary.per_row?.cost);
        let costs = old.zip(new).map(Into::into);
        let ([baseline_experiment, best_experiment], best_metrics) =
            (experiments, Some(after.summary.metrics));
        self.test = Some(Test {
            gain,
            looks,
            baseline_experiment,
            best_experiment,
            best_metrics,
            vote,
            costs,
            reply_chars,
            confirmation,
        });
        Ok(())
    }

    /// Each further look at the same rows needs more confidence.
    pub(super) fn bootstrap(&self, looks: u32) -> Bootstrap {
        Bootstrap { confidence: 1.0 - level(ALPHA, looks), ..Bootstrap::new(self.design.seed) }
    }

    /// Says how many rows would show a gain that these could not. That replaces any earlier guess.
    fn warn_of_too_few_rows(&self, cx: &mut Context, gain: &Gain) {
        let Contrast { rows, incumbent, .. } = &gain.contrast;
        if gain.verdict == Verdict::Improved {
            cx.retract(TOO_FEW_ROWS);
        } else if gain.verdict == Verdict::Inconclusive
            && self.design.search.minimize.is_none()
            && !self.design.goals.go_by_score()
            && let Some((size, accuracy)) =
                gain.gain.filter(|&size| size > 0.0).zip(incumbent.accuracy)
            && let needed = rows_to_detect(size, deviation((accuracy + size / 2.0).min(0.99)))
            && needed > *rows
        {
            cx.retract(TOO_FEW_ROWS);
            cx.warn(format!(
                "{TOO_FEW_ROWS}: the test has {}, and a gain of this size takes about {needed}.",
                count(*rows, "row"),
            ));
        }
    }

    /// From here on there is something to prove, so the search may not spend all of a budget.
    pub(super) fn hold_back(&self, cx: &mut Context) {
        if let Some(test) = self.design.test {
            // The arms share one embedding of each row.
            let embeddings = if self.design.has_embedder() { test.len().div_ceil(2) } else { 0 };
            let cells = u64::from(test.len() * self.design.scoring.repetitions);
            let others =
                u64::from(self.chats_a_cell) + u64::from(self.design.confirming_judge.is_some());
            let calls_an_arm =
                self.design.scoring.calls(test.len()) + cells * others + u64::from(embeddings);
            let is_baseline_tested = self.test.is_some();
            cx.emit(Effect::HoldBack(HoldBack { calls_an_arm, is_baseline_tested }));
        }
    }

    /// Warns, before the rounds are paid for, if not even a perfect prompt could be proved better.
    pub(super) fn warn_of_little_headroom(&self, cx: &mut Context, baseline: &Contender) {
        if let (Some(test), Some(accuracy)) = (self.design.test, baseline.metrics.accuracy)
            && self.design.search.minimize.is_none()
            && !self.design.goals.go_by_score()
            && !self.design.goals.are_met(&baseline.metrics)
            && let needed = rows_to_detect(1.0 - accuracy, deviation(accuracy))
            && (FEW_TEST_ROWS..needed).contains(&test.len())
        {
            cx.warn(format!(
                "{TOO_FEW_ROWS}: the baseline leaves so little to gain that it takes about \
                 {needed} test rows, and there are {}.",
                test.len(),
            ));
        }
    }
}
