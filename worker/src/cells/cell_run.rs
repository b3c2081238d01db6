//! One cell from start to end: dispatch it, have it judged, and commit it or its failure receipt.

use std::time::SystemTime;

use lathe_domain::{
    Timestamp,
    ledger::Amount,
    model::{
        call::{Call, Request, Usage},
        reply::Reply,
    },
    run::{Cause, Reason},
    scoring::{
        cell::{Cell, Expense, FailureReceipt, Grade, Retrieved},
        judge::Judge,
        judgment::Graded,
    },
    version::{Input, Step},
};
use lathe_llm::{CallError, Rejection};
use lathe_workflows::{
    slice::{PendingRow, Slice, SliceWork},
    task::{CallRecord, Recalled, Wanted},
    workflow::is_covered,
};
use serde_json::Value;

use super::SliceContext;
use crate::{
    attempt::{Attempt, Payment, StepError},
    retrieval::Found,
};

pub struct CellRun<'a> {
    pub(super) context: &'a SliceContext<'a>,
    pub(super) row: &'a PendingRow,
    found: &'a Result<Found, String>,
    /// This is another try at a cell that has failed.
    has_failed: bool,
    pub(super) cell: Cell,
    replies: Vec<Reply>,
    /// What judges are shown, unless the reply holds nothing to judge.
    pub(super) output: Option<Value>,
    spent: Usage,
    recalled: Amount,
    /// The latest, with the attempt that made it. Its call is committed with the cell if it turns
    /// out to be the last, which saves a commit.
    pub(super) unbooked: Option<(&'a Attempt<'a>, Payment)>,
}

/// Why a cell has no score.
pub(super) enum CellError {
    Failed(String),
    /// The cell's call was dropped, as when another cell has failed the run.
    Cancelled,
    StepError(StepError),
}

impl<T: Into<StepError>> From<T> for CellError {
    fn from(error: T) -> Self {
        Self::StepError(error.into())
    }
}

impl<'a> CellRun<'a> {
    pub fn all(
        context: &'a SliceContext<'a>,
        row: &'a PendingRow,
        found: &'a Result<Found, String>,
    ) -> impl Iterator<Item = Self> {
        row.repetitions.iter().map(move |&(repetition, has_failed)| {
            let work = context.work;
            let expected = work.slice.scoring.expected(&row.fields);
            let class = expected.and_then(|answer| work.slice.scoring.judgment.class(&answer));
            let (expense, retrieved) = match found {
                Ok(Found { neighbours, expense }) => {
                    (Some(*expense), Retrieved::of(neighbours).map(Box::new))
                }
                Err(_) => (None, None),
            };
            let cell = Cell {
                repetition,
                class,
                expense,
                retrieved,
                ..Cell::failed(row.position, String::new())
            };
            let mut run = Self {
                context,
                row,
                found,
                has_failed,
                cell,
                replies: Vec::new(),
                output: None,
                spent: Usage::default(),
                recalled: Amount::default(),
                unbooked: None,
            };
            if let Some(outputs) = &work.slice.scoring.outputs {
                run.read(outputs.reply(&row.fields), None);
            }
            run
        })
    }

    /// The call that the version asks for next. If it has its answer instead, that is graded.
    pub fn next_call(&mut self) -> Option<Request> {
        let SliceWork { version, slice: Slice { scoring, .. }, judges, .. } = self.context.work;
        let neighbours = &self.found.as_ref().ok()?.neighbours;
        let input =
            Input { neighbours, ..version.input(scoring, &self.row.fields, self.cell.repetition) };
        let answer = match version.next(&input, &self.replies) {
            Step::Call(request) => return Some(request),
            Step::Answer(answer) => answer,
        };
        if !judges.is_empty() {
            self.output = answer.clone().ok();
        }
        let Graded { grade, decision, flaw, credit } = scoring.grade(&self.row.fields, answer);
        let cell = &mut self.cell;
        cell.credit = credit.map(Box::new);
        (cell.grade, cell.decision, cell.cause) =
            (grade, decision, flaw.map(|flaw| flaw.to_string()));
        None
    }

    pub fn is_answered(&mut self) -> bool {
        self.found.is_ok() && self.next_call().is_none()
    }

    pub fn name(&self, request: &Request) -> Wanted {
        self.context.target.name(&self.key(), request)
    }

    pub fn recall(&mut self, recalled: Recalled) {
        self.cite(self.context.target, &recalled);
        self.cell.reused = recalled.reused;
        self.add_expense(self.context.target.expense(recalled.tokens));
        self.read(recalled.reply, recalled.latency_ms);
    }

    /// The cell with its last call, and the payment whose slot must outlast their commit.
    pub fn finish(self) -> (CallRecord, Option<Payment>) {
        let (attempt, payment) = self.unbooked.unzip();
        let call = payment.as_ref().and_then(|it| it.result.as_ref().ok().cloned());
        let call_record = attempt.unwrap_or(self.context.target).call_record(call, Some(self.cell));
        (CallRecord { recalled: self.recalled, ..call_record }, payment)
    }

    /// Thousands of these wait for the limiter, so their size sets a worker's memory and much of
    /// its speed. What only some cells need, or only once admitted, is boxed.
    ///
    /// `first` names the first call, if that is still to be made.
    pub async fn run(mut self: Box<Self>, first: Option<Wanted>) -> Result<(), StepError> {
        let mut stage = None;
        let mut scored = self.answer(first).await;
        if scored.is_ok() && !self.context.judges.is_empty() {
            scored = match self.context.work.slice.scoring.graded_outputs() {
                Some(outputs) => Box::pin(self.score_agreement(outputs, &mut stage)).await,
                None => Box::pin(self.score(&mut stage)).await,
            };
        }
        let (abort, is_done) = match scored {
            Ok(()) => (None, true),
            Err(CellError::Failed(error)) => (self.fail(stage, error), true),
            Err(CellError::Cancelled) => {
                self.fail(stage, "cancelled before its reply came".into());
                (None, false)
            }
            Err(CellError::StepError(error)) => return Err(error),
        };
        let target = self.context.target;
        let (call_record, _payment) = self.finish();
        target.commit(vec![CallRecord { abort, ..call_record }]).await?;
        if is_done { Ok(()) } else { Err(StepError::Released) }
    }

    async fn answer(&mut self, mut first: Option<Wanted>) -> Result<(), CellError> {
        self.found.as_ref().map_err(|error| CellError::Failed(error.clone()))?;
        while let Some(request) = self.next_call() {
            let wanted = first.take().unwrap_or_else(|| self.name(&request));
            if let Some(proxied) = &self.context.proxied {
                Box::pin(self.dispatch_with(proxied, wanted, request)).await?;
                continue;
            }
            let (reply, latency_ms) =
                self.pay(self.context.target, self.key(), wanted, &request).await?;
            self.read(reply, latency_ms);
            if let Some((target, Payment { result: Ok(call), .. })) = &self.unbooked {
                self.add_expense(target.expense(call.tokens));
            }
        }
        Ok(())
    }

    pub(super) fn add_expense(&mut self, expense: Option<Expense>) {
        self.cell.expense = self.cell.expense.zip(expense).map(|(so_far, more)| so_far + more);
    }

    /// Returns the reply, and how long it took if it was paid for.
    pub(super) async fn pay(
        &mut self,
        attempt: &'a Attempt<'a>,
        key: String,
        wanted: Wanted,
        request: &Request,
    ) -> Result<(Reply, Option<u32>), CellError> {
        let payment = attempt.pay(key, wanted, request).await?;
        for call in payment.earlier.iter().chain(&payment.result) {
            self.spent += Usage::of(call);
            self.cell.receipts.push(call.receipt);
        }
        let result = match &payment.result {
            Ok(Call { reply, latency_ms, .. }) => {
                Ok((reply.clone().unwrap_or_default(), Some(*latency_ms)))
            }
            Err(CallError::Flawed(flaw, message)) => {
                Ok((Reply::new(message.clone(), None, Some(*flaw)), None))
            }
            Err(CallError::Dropped) if self.aborts() => Err(CellError::Cancelled),
            Err(CallError::Withdrawn | CallError::Dropped) => Err(StepError::Released.into()),
            Err(CallError::Failed(message) | CallError::Rejected(Rejection { message, .. })) => {
                Err(CellError::Failed(message.clone()))
            }
            Err(CallError::Unanswered(cause)) if self.is_the_rows_fault() => {
                Err(CellError::Failed(cause.message.clone()))
            }
            Err(CallError::Unanswered(cause) | CallError::Blocked(cause)) => {
                Err(Box::pin(attempt.halt(cause)).await.into())
            }
        };
        self.unbooked = Some((attempt, payment));
        result
    }

    pub(super) fn cite(&mut self, attempt: &Attempt, recalled: &Recalled) {
        self.cell.receipts.push(recalled.receipt);
        self.recalled = self.recalled + attempt.worth(recalled);
    }

    /// Whether to fail only this row when its call has spent its attempts and no other call got
    /// through meanwhile. That looks the same as an outage, which should stop the run.
    ///
    /// The row is blamed in three cases. The job aborts at any failed cell, so the run ends either
    /// way. The row has failed before, and is being sent again with no healthy rows beside it. Or
    /// the task has already stopped the run once, and either this row is its last or the experiment
    /// has enough rows without those left: else one bad row would stop every resume.
    fn is_the_rows_fault(&self) -> bool {
        let SliceContext { work, target, .. } = self.context;
        let left = work.rows.len() as u32;
        let is_dispensable = left == 1 || is_covered(work.slice.whole, left);
        self.aborts() || self.has_failed || (target.halts > 0 && is_dispensable)
    }

    pub(super) fn read(&mut self, reply: Reply, latency_ms: Option<u32>) {
        let cell = &mut self.cell;
        (cell.reply, cell.reasoning) = (Some(reply.text.clone()), reply.reasoning.clone());
        (cell.model, cell.latency_ms) = (reply.model.clone(), latency_ms);
        cell.trace = reply.trace.clone();
        self.replies.push(reply);
    }

    /// Returns the cause to fail the run with, if the job asks for that.
    fn fail(&mut self, judge: Option<&Judge>, error: String) -> Option<Cause> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.cell.failure = Some(Box::new(FailureReceipt {
            lease: self.context.target.lease,
            time: now.as_millis() as Timestamp,
            judge: judge.map(|judge| judge.name.clone()),
            scores: std::mem::take(&mut self.cell.scores),
            usage: self.spent,
        }));
        let error = match judge {
            Some(judge) => format!("the judge \"{}\" failed: {error}", judge.name),
            None => error,
        };
        let abort = self.aborts().then(|| Cause::new(Reason::CellFailed, &error).at(self.key()));
        (self.cell.grade, self.cell.cause) = (Grade::Failed, Some(error));
        abort
    }

    fn aborts(&self) -> bool {
        self.context.work.slice.scoring.abort_on_error
    }

    /// Names the row and not the experiment, so that a cell which the tree has is not paid for again.
    pub fn key(&self) -> String {
        match self.cell.repetition {
            0 => format!("row {}", self.row.number),
            later => format!("row {}, repetition {}", self.row.number, later + 1),
        }
    }
}
