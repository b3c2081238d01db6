//! Cells on the wire.

use lathe_domain::{
    model::trace::Step,
    scoring::cell::{Cell, FailureReceipt, Score},
};

use crate::{timestamp, v1, word::Word};

impl v1::Cell {
    /// Fills in what a pending cell lacks.
    pub fn with(self, cell: Cell) -> Self {
        Self {
            grade: v1::Grade::number(cell.grade),
            score: cell.score(),
            scores: cell.scores.into_iter().map(Into::into).collect(),
            decision: cell.decision,
            faults: cell
                .credit
                .iter()
                .flat_map(|it| it.faults())
                .map(|(name, fault)| (name.into(), fault.into()))
                .collect(),
            cause: cell.cause,
            reply: cell.reply,
            reasoning: cell.reasoning,
            latency_ms: cell.latency_ms,
            reused: cell.reused,
            receipts: cell.receipts.iter().map(ToString::to_string).collect(),
            failure: cell.failure.map(|failure| (*failure).into()),
            trace: cell
                .trace
                .0
                .into_iter()
                .map(|Step { step, input, output }| v1::TraceStep { step, input, output })
                .collect(),
            ..self
        }
    }
}

impl From<Score> for v1::Score {
    fn from(Score { judge, composite, dimensions, notes, steps, .. }: Score) -> Self {
        Self { judge, composite, dimensions, notes, steps }
    }
}

impl From<FailureReceipt> for v1::FailureReceipt {
    fn from(FailureReceipt { lease, time, judge, scores, usage }: FailureReceipt) -> Self {
        Self {
            attempt: format!("{}/{}", lease.task, lease.attempt),
            time: timestamp(time),
            stage: if judge.is_some() { "judge" } else { "dispatch" }.into(),
            judge,
            scores: scores.into_iter().map(Into::into).collect(),
            usage: Some(usage.into()),
        }
    }
}
