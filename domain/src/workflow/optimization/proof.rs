//! The proof: baseline and best, once, on rows that the search never saw.

use serde::{Deserialize, Serialize};

use super::{Contender, Optimization};
use crate::{
    design::FEW_TEST_ROWS,
    id::RunId,
    ledger::HoldBack,
    stats::{
        Bootstrap,
        contrast::{Gain, Verdict},
        deviation, rows_to_detect,
    },
    workflow::{
        Effect, Need,
        context::{Context, Flow, at},
        query::{Query, Question},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Test {
    pub gain: Gain,
    /// How many searches these rows have judged, this one included.
    pub looks: u32,
    pub baseline_experiment: RunId,
    pub best_experiment: RunId,
}

impl Optimization {
    pub(super) fn prove(
        &mut self,
        cx: &mut Context,
        baseline: &Contender,
        best: &Contender,
    ) -> Flow<()> {
        let Some(span) = self.design.test else { return Ok(()) };
        // If the baseline is the best, these are one experiment.
        let before =
            at("test", self.experiment(cx, "", baseline.version, span, "baseline"))?.experiment;
        let after = at("test", self.experiment(cx, "", best.version, span, "best"))?.experiment;
        let looks =
            cx.ask(&format!("looks/{}", best.version), || Need::Query(Query::Look(span)))?;
        let question = || Question::Gain {
            goals: self.design.goals.clone(),
            bootstrap: Bootstrap::new(self.design.seed),
        };
        let mut gain: Gain =
            cx.scan(&format!("gain/{}", best.version), span, &[before, after], question)?;
        if before == after {
            gain.verdict = Verdict::Unchanged;
        }

        if let (Verdict::Inconclusive, Some(size), Some(accuracy)) = (
            gain.verdict,
            gain.gain.filter(|&it| it > 0.0),
            gain.contrast.incumbent.accuracy.filter(|_| !self.design.goals.has_judges),
        ) && let needed = rows_to_detect(size, deviation((accuracy + size / 2.0).min(0.99)))
            && needed > span.len()
        {
            cx.warn(format!(
                "{} test rows are too few to tell a gain of this size from luck; about {needed} \
                 would do.",
                span.len(),
            ));
        }
        self.test = Some(Test { gain, looks, baseline_experiment: before, best_experiment: after });
        Ok(())
    }

    /// From here on there is something to prove, so the search may not spend all of a budget.
    pub(super) fn hold_back(&self, cx: &mut Context) {
        if let Some(test) = self.design.test {
            let calls_an_arm = self.design.scoring.calls(test.len());
            let is_baseline_tested = self.test.is_some();
            cx.emit(Effect::HoldBack(HoldBack { calls_an_arm, is_baseline_tested }));
        }
    }

    /// Warns, before the rounds are paid for, if not even a perfect prompt could be proved better.
    pub(super) fn warn_of_little_headroom(&self, cx: &mut Context, baseline: &Contender) {
        if let (Some(test), Some(accuracy)) = (self.design.test, baseline.metrics.accuracy)
            && !self.design.goals.has_judges
            && !self.design.goals.are_met(&baseline.metrics)
            && let needed = rows_to_detect(1.0 - accuracy, deviation(accuracy))
            && (FEW_TEST_ROWS..needed).contains(&test.len())
        {
            cx.warn(format!(
                "The baseline leaves so little to gain that {} test rows are too few to show it; \
                 about {needed} would do.",
                test.len(),
            ));
        }
    }
}
