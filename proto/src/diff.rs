//! The parts of a diff on the wire.

use lathe_domain::{
    gate::{Ruling, diff::Change},
    stats::Lift,
};

use crate::{v1, word::Word};

impl v1::Lift {
    pub fn new(lift: &Lift, confidence: f64) -> Self {
        let (low, high) = lift.interval.unzip();
        let (mean, median, ties) = (lift.mean, lift.median, lift.ties());
        Self { mean, low, high, confidence, median, ties, distinct_rows: lift.distinct }
    }
}

impl From<Ruling> for v1::Ruling {
    fn from(Ruling { gate, verdict, reason, figures }: Ruling) -> Self {
        Self {
            gate: v1::GateKind::number(gate),
            verdict: v1::GateVerdict::number(verdict),
            reason,
            figures: figures.into_iter().map(|(name, figure)| (name.into(), figure)).collect(),
        }
    }
}

impl From<Change> for v1::RowChange {
    fn from(Change { row, input, expected, scores, answers }: Change) -> Self {
        let ([baseline, candidate], [baseline_answer, candidate_answer]) = (scores, answers);
        Self { row, input, expected, baseline, candidate, baseline_answer, candidate_answer }
    }
}
