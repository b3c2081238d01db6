//! One cell from start to end: dispatch it, have it judged, and commit it or its failure receipt.

use std::time::SystemTime;

use lathe_domain::{
    Timestamp,
    dataset::expected,
    ledger::Amount,
    model::{
        call::{Call, Request, Usage},
        program::dispatch,
        reply::Reply,
    },
    run::{Cause, Reason},
    scoring::{
        cell::{Cell, FailureReceipt, Grade, Score},
        judge::Judge,
        judgment::{Judged, Judgment, decision, judge},
    },
    task::{Booking, PendingRow, Recalled, Wanted},
    workflow::is_covered,
};
use lathe_llm::{CallError, Rejection};
use serde_json::Value;

use super::Bench;
use crate::{
    attempt::{Attempt, Setback},
    payment::Payment,
};

pub struct Course<'a> {
    bench: &'a Bench<'a>,
    row: &'a PendingRow,
    /// This is another try at a cell that has failed.
    has_failed: bool,
    cell: Cell,
    /// What judges are shown, unless the reply holds nothing to judge.
    output: Option<Value>,
    spent: Usage,
    recalled: Amount,
    /// The latest, with the attempt that made it. Its call is committed with the cell if it turns
    /// out to be the last, which saves a commit.
    unbooked: Option<(&'a Attempt<'a>, Payment)>,
}

/// Why a cell has no score.
enum Miss {
    Failed(String),
    /// Its call was dropped, as when another cell has failed the run.
    Cancelled,
    Setback(Setback),
}

impl<T: Into<Setback>> From<T> for Miss {
    fn from(setback: T) -> Self {
        Self::Setback(setback.into())
    }
}

impl<'a> Course<'a> {
    pub fn all(bench: &'a Bench<'a>, row: &'a PendingRow) -> impl Iterator<Item = Self> {
        row.repetitions.iter().map(move |&(repetition, has_failed)| {
            let batch = bench.batch;
            let expected = expected(&row.fields, batch.slice.scoring.expected.as_deref());
            let class = expected.and_then(|answer| batch.prompt.judgment.class(answer));
            let cell = Cell { repetition, class, ..Cell::failed(row.position, String::new()) };
            Self {
                bench,
                row,
                has_failed,
                cell,
                output: None,
                spent: Usage::default(),
                recalled: Amount::default(),
                unbooked: None,
            }
        })
    }

    pub fn dispatch_name(&self) -> Wanted {
        self.bench.target.name(&self.key(), &self.request())
    }

    pub fn recall(&mut self, recalled: Recalled) {
        self.cite(self.bench.target, &recalled);
        self.cell.reused = recalled.reused;
        self.read(recalled.reply, Some(recalled.latency_ms));
    }

    /// The cell with its last call, and the payment whose slot must outlast their commit.
    pub fn finish(self) -> (Booking, Option<Payment>) {
        let (attempt, payment) = self.unbooked.unzip();
        let call = payment.as_ref().and_then(|it| it.result.as_ref().ok().cloned());
        let booking = attempt.unwrap_or(self.bench.target).booking(call, Some(self.cell));
        (Booking { recalled: self.recalled, ..booking }, payment)
    }

    /// Thousands of these wait for the limiter, so their size sets a worker's memory and much of
    /// its speed. What only some cells need, or only once admitted, is boxed.
    pub async fn run(
        mut self: Box<Self>,
        wanted: Wanted,
        recalled: Option<Box<Recalled>>,
    ) -> Result<(), Setback> {
        let mut stage = None;
        let mut scored = match recalled {
            Some(recalled) => {
                self.recall(*recalled);
                Ok(())
            }
            None => self.dispatch(wanted).await,
        };
        if scored.is_ok() && !self.bench.judges.is_empty() {
            scored = Box::pin(self.score(&mut stage)).await;
        }
        let (abort, is_done) = match scored {
            Ok(()) => (None, true),
            Err(Miss::Failed(error)) => (self.fail(stage, error), true),
            Err(Miss::Cancelled) => {
                self.fail(stage, "cancelled before its reply came".into());
                (None, false)
            }
            Err(Miss::Setback(setback)) => return Err(setback),
        };
        let target = self.bench.target;
        let (booking, _payment) = self.finish();
        target.commit(vec![Booking { abort, ..booking }]).await?;
        if is_done { Ok(()) } else { Err(Setback::Released) }
    }

    async fn dispatch(&mut self, wanted: Wanted) -> Result<(), Miss> {
        let (reply, latency_ms) =
            self.pay(self.bench.target, self.key(), wanted, &self.request()).await?;
        self.read(reply, latency_ms);
        Ok(())
    }

    /// Judges go one after another, so that one's failure spares the rest their calls.
    async fn score(&mut self, stage: &mut Option<&'a Judge>) -> Result<(), Miss> {
        let (judgment, row) = (&self.bench.batch.prompt.judgment, self.row);
        let is_built_in = *judgment != Judgment::Judges && self.cell.grade.is_scored();
        if let Some(composite) = self.cell.score().filter(|_| is_built_in) {
            let (dimensions, notes) = Default::default();
            self.cell.scores.push(Score {
                judge: judgment.name(),
                composite,
                dimensions,
                notes,
                model: None,
            });
        }

        let mut passes = true;
        for (judge, attempt) in self.bench.judges.iter().filter(|it| it.0.applies_to(&row.fields)) {
            *stage = Some(judge);
            let score = match self.output.clone() {
                Some(output) => self.verdict(judge, attempt, &output).await?,
                None => judge.zero(),
            };
            passes &= score.composite >= judge.pass_at;
            self.cell.scores.push(score);
        }
        if !is_built_in && self.output.is_some() && stage.is_some() {
            self.cell.grade = if passes { Grade::Correct } else { Grade::Incorrect };
        }
        Ok(())
    }

    async fn verdict(
        &mut self,
        judge: &Judge,
        attempt: &'a Attempt<'a>,
        output: &Value,
    ) -> Result<Score, Miss> {
        if let Some((payer, Payment { result: Ok(call), .. })) = &self.unbooked {
            payer.commit(vec![payer.booking(Some(call.clone()), None)]).await?;
        }
        self.unbooked = None;

        let batch = self.bench.batch;
        let request =
            judge.request(&batch.slice.scoring, &self.row.fields, output, batch.prompt.language);
        let request = Request { repetition: self.cell.repetition, ..request };
        let key = format!("{}/{}", self.key(), judge.name);
        let wanted = attempt.name(&key, &request);
        // A program's stored verdict may lack a dimension that the job has gained since.
        if let Some(Some(recalled)) = attempt.recall(&[wanted], batch.slice.reuse).await?.pop()
            && let Ok(score) = judge.read(&recalled.reply)
        {
            attempt.accept_reply(request.schema.as_ref()).await?;
            self.cite(attempt, &recalled);
            return Ok(score);
        }
        let verdict = judge.read(&self.pay(attempt, key, wanted, &request).await?.0);
        if let Some((_, Payment { result: Ok(call), .. })) = &mut self.unbooked {
            call.is_replayable = verdict.is_ok();
        }
        verdict.map_err(Miss::Failed)
    }

    /// Returns the reply, and how long it took if it was paid for.
    async fn pay(
        &mut self,
        attempt: &'a Attempt<'a>,
        key: String,
        wanted: Wanted,
        request: &Request,
    ) -> Result<(Reply, Option<u32>), Miss> {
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
            Err(CallError::Dropped) if self.aborts() => Err(Miss::Cancelled),
            Err(CallError::Withdrawn | CallError::Dropped) => Err(Setback::Released.into()),
            Err(CallError::Failed(message) | CallError::Rejected(Rejection { message, .. })) => {
                Err(Miss::Failed(message.clone()))
            }
            Err(CallError::Unanswered(cause)) if self.is_the_rows_fault() => {
                Err(Miss::Failed(cause.message.clone()))
            }
            Err(CallError::Unanswered(cause) | CallError::Blocked(cause)) => {
                Err(Box::pin(attempt.halt(cause)).await.into())
            }
        };
        self.unbooked = Some((attempt, payment));
        result
    }

    fn cite(&mut self, attempt: &Attempt, recalled: &Recalled) {
        self.cell.receipts.push(recalled.receipt);
        self.recalled = self.recalled + attempt.worth(recalled);
    }

    /// Whether to blame the row for a call that no other can vouch for, rather than stop the run.
    fn is_the_rows_fault(&self) -> bool {
        let Bench { batch, target, .. } = self.bench;
        let left = batch.rows.len() as u32;
        // Failed rows are sent again on their own. And a bad row that is the last one left looks
        // like an outage at every resume, so if the experiment can do without it, it gets one stop.
        self.aborts()
            || self.has_failed
            || target.halts > 0 && (left == 1 || is_covered(batch.slice.whole, left))
    }

    fn read(&mut self, reply: Reply, latency_ms: Option<u32>) {
        let (batch, cell) = (self.bench.batch, &mut self.cell);
        let expected = expected(&self.row.fields, batch.slice.scoring.expected.as_deref());
        let Judged { grade, decision: judged, flaw } = judge(&batch.prompt, &reply, expected);
        (cell.grade, cell.decision, cell.cause) =
            (grade, judged, flaw.map(|flaw| flaw.to_string()));
        cell.model.clone_from(&reply.model);
        if !batch.judges.is_empty() {
            self.output = decision(&batch.prompt, &reply).ok();
        }
        (cell.reply, cell.reasoning, cell.latency_ms) =
            (Some(reply.text), reply.reasoning, latency_ms);
    }

    /// Returns the cause to fail the run with, if the job asks for that.
    fn fail(&mut self, judge: Option<&Judge>, error: String) -> Option<Cause> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.cell.failure = Some(Box::new(FailureReceipt {
            lease: self.bench.target.lease,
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
        self.bench.batch.slice.scoring.abort_on_error
    }

    /// Names the row and not the experiment, so that a cell which the tree has is not paid for again.
    fn key(&self) -> String {
        match self.cell.repetition {
            0 => format!("row {}", self.row.number),
            later => format!("row {}, repetition {}", self.row.number, later + 1),
        }
    }

    fn request(&self) -> Request {
        let Bench { batch, target, .. } = self.bench;
        dispatch(
            &target.model,
            &batch.prompt,
            &batch.slice.scoring,
            &self.row.fields,
            self.cell.repetition,
        )
    }
}
