//! Release gates: whether a candidate's scores are reason enough to ship it.
//!
//! For a prompt that a search has tuned, `alpha` shrinks with the searches that the remaining rows
//! have judged.

pub mod diff;
mod held_out;
mod objectives;
mod placebo;
pub mod regression;
mod sequential;

pub use placebo::placebo;
use serde::{Deserialize, Serialize};

use crate::stats::{ALPHA, Bootstrap, Lift, Paired, level};

/// Not the job's, so that no choice of seed can tip a verdict.
const SEED: u64 = 1337;

/// The loss that still counts as no worse, unless a job says otherwise.
pub const USUAL_TOLERANCE: f64 = 0.03;

/// Part of the candidate's job, so that it is settled before a row is scored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    /// The lift that must be exceeded.
    pub threshold: f64,
    pub alpha: f64,
    /// Distinct rows, like `max_rows`.
    pub min_rows: u32,
    /// With it, the sequential gate takes the place of the held-out one.
    pub max_rows: Option<u32>,
    pub placebo: bool,
    /// The gate on several objectives takes the place of the held-out one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub weighs_cost_and_latency: bool,
}

crate::words! {
    /// In rising order of precedence: any hold wins, and shipping must be unanimous.
    pub enum GateVerdict {
        Ship = "ship",
        NeedMoreWork = "need_more_work",
        Hold = "hold",
    }
}

crate::words! {
    pub enum GateKind {
        HeldOut = "held_out",
        Sequential = "sequential",
        CriticalDimension = "critical_dimension",
        Placebo = "placebo",
        Objectives = "objectives",
        Regression = "regression",
    }
}

/// What one gate says, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Ruling {
    pub gate: GateKind,
    pub verdict: GateVerdict,
    pub reason: String,
    pub figures: Vec<(&'static str, f64)>,
}

/// All that the gates go by.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    pub scores: Paired,
    pub parts: regression::Parts,
    /// Of the rows for which both are known.
    pub costs: Paired,
    pub latencies: Paired,
    /// The critical dimensions, by name.
    pub critical: Vec<(String, Paired)>,
    /// The placebo's mean score, if the gate has one.
    pub placebo: Option<f64>,
    /// The arms have the same prompt and model, so any difference is chance.
    pub is_unchanged: bool,
    /// A search made or chose an arm by these rows.
    pub is_seen: bool,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            threshold: 0.0,
            alpha: ALPHA,
            min_rows: 20,
            max_rows: None,
            placebo: false,
            weighs_cost_and_latency: false,
        }
    }
}

impl Gate {
    pub fn sequential(max_rows: u32) -> Self {
        Self { min_rows: 5, max_rows: Some(max_rows), ..Self::default() }
    }

    /// As a lift, so never above 0. Where cost and latency count, some loss must be allowed, since no
    /// number of rows can show that there is none.
    fn allowed_loss(&self) -> f64 {
        if self.weighs_cost_and_latency && self.threshold >= 0.0 {
            -USUAL_TOLERANCE
        } else {
            self.threshold.min(0.0)
        }
    }

    /// The gate for rows that have judged so many searches.
    pub fn after(self, looks: u32) -> Self {
        Self { alpha: level(self.alpha, looks), ..self }
    }

    pub fn bootstrap(&self) -> Bootstrap {
        Bootstrap { confidence: 1.0 - self.alpha, ..Bootstrap::new(SEED) }
    }

    /// The sequential gate's ruling, if this is one.
    pub fn sequence(&self, scores: &Paired) -> Option<Ruling> {
        Some(sequential::rule(self, self.max_rows?, &scores.deltas()))
    }

    /// The lift, and every gate's ruling. There is neither over no rows.
    pub fn rule(&self, trial: &Trial) -> Option<(Lift, Vec<Ruling>)> {
        let lift = trial.scores.lift(self.bootstrap())?;
        let mut main = match self.weighs_cost_and_latency {
            true => objectives::rule(self, trial)?,
            false => self.sequence(&trial.scores).unwrap_or_else(|| held_out::rule(self, &lift)),
        };
        if trial.is_unchanged {
            let reason = "The candidate is the baseline: the same prompt on the same model.";
            (main.verdict, main.reason) = (GateVerdict::Hold, reason.into());
        } else if trial.is_seen && main.verdict == GateVerdict::Ship {
            let reason = "The search has seen these rows, so they prove nothing; use its test.";
            (main.verdict, main.reason) = (GateVerdict::NeedMoreWork, reason.into());
        }
        let critical = trial.critical.iter().filter_map(|(name, scores)| {
            Some(held_out::critical(name, &scores.lift(self.bootstrap())?))
        });
        let placebo = trial.placebo.map(|score| placebo::rule(lift.mean, score - lift.baseline));
        let regressions = regression::find(self, &trial.scores, &trial.parts)
            .into_iter()
            .filter(|_| !trial.is_unchanged);
        Some((lift, [main].into_iter().chain(critical).chain(placebo).chain(regressions).collect()))
    }
}

impl Ruling {
    /// For a diff that has no row left to go by.
    pub fn all_seen() -> Self {
        let reason =
            "A prompt was tuned on every one of these rows, so they prove nothing; add new ones."
                .into();
        Self {
            gate: GateKind::HeldOut,
            verdict: GateVerdict::NeedMoreWork,
            reason,
            figures: vec![("rows", 0.0)],
        }
    }
}

pub fn verdict(rulings: &[Ruling]) -> Option<GateVerdict> {
    rulings.iter().map(|ruling| ruling.verdict).max()
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::{GateVerdict::*, *};

    const FIXED: (f64, f64) = (0.0, 1.0);
    const BROKEN: (f64, f64) = (1.0, 0.0);
    const SAME: (f64, f64) = (1.0, 1.0);

    fn scores(runs: &[(usize, (f64, f64))]) -> Paired {
        runs.iter().flat_map(|&(count, pair)| repeat_n(pair, count)).collect()
    }

    fn trial(runs: &[(usize, (f64, f64))]) -> Trial {
        Trial { scores: scores(runs), ..Trial::default() }
    }

    fn clear_gain() -> Trial {
        trial(&[(30, FIXED), (70, SAME)])
    }

    fn of(gate: Gate, trial: Trial) -> GateVerdict {
        verdict(&gate.rule(&trial).unwrap().1).unwrap()
    }

    #[test]
    fn the_lower_bound_must_clear_the_threshold() {
        let at = |threshold| of(Gate { threshold, ..Gate::default() }, clear_gain());
        assert_eq!([0.0, 0.15, 0.25].map(at), [Ship, Ship, Hold]);
        assert_eq!(of(Gate::default(), trial(&[(10, FIXED), (8, BROKEN), (82, SAME)])), Hold);
    }

    #[test]
    fn nineteen_rows_are_too_few_however_good() {
        let at = |rows| of(Gate::default(), trial(&[(rows, FIXED)]));
        assert_eq!([19, 20].map(at), [NeedMoreWork, Ship]);
    }

    #[test]
    fn right_or_wrong_scores_must_pass_the_sign_test_too() {
        let at = |fixed| of(Gate::default(), trial(&[(fixed, FIXED), (45, SAME)]));
        assert_eq!([5, 6].map(at), [Hold, Ship]);
    }

    #[test]
    fn a_tie_ships_under_a_negative_threshold_only_on_enough_rows() {
        let at = |rows| of(Gate { threshold: -0.05, ..Gate::default() }, trial(&[(rows, SAME)]));
        assert_eq!([71, 72].map(at), [NeedMoreWork, Ship]);
        assert_eq!(of(Gate { threshold: -0.01, ..Gate::default() }, clear_gain()), Ship);
    }

    #[test]
    fn other_scores_must_vary() {
        assert_eq!(of(Gate::default(), trial(&[(50, (0.5, 0.7))])), NeedMoreWork);
        assert_eq!(of(Gate::default(), trial(&[(25, (0.5, 0.7)), (25, (0.5, 0.6))])), Ship);
    }

    #[test]
    fn a_critical_dimension_that_may_have_fallen_holds_any_gain() {
        let with = |broken| {
            let critical =
                vec![("safety".into(), scores(&[(broken, BROKEN), (100 - broken, SAME)]))];
            of(Gate::default(), Trial { critical, ..clear_gain() })
        };
        assert_eq!([1, 4].map(with), [Ship, Hold]);
    }

    #[test]
    fn a_placebo_that_gains_half_as_much_holds() {
        let with = |score| of(Gate::default(), Trial { placebo: Some(score), ..clear_gain() });
        assert_eq!([0.6, 0.84, 0.85].map(with), [Ship, Ship, Hold]);
    }

    #[test]
    fn a_hold_outweighs_a_call_for_more_rows() {
        let few = Trial { placebo: Some(1.0), ..trial(&[(10, FIXED)]) };
        assert_eq!(of(Gate::default(), few), Hold);
    }

    #[test]
    fn neither_the_baseline_itself_nor_rows_that_a_search_saw_can_ship() {
        for gate in [Gate::default(), Gate::sequential(100)] {
            assert_eq!(of(gate, clear_gain()), Ship);
            assert_eq!(of(gate, Trial { is_unchanged: true, ..clear_gain() }), Hold);
            assert_eq!(of(gate, Trial { is_seen: true, ..clear_gain() }), NeedMoreWork);
        }
    }
}
