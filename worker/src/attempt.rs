//! One attempt at a task, and what any step may do in it.

use lathe_domain::{
    id::RunId,
    ledger::{Account, Amount, Budget, IMPLIED_OUTPUT_CAP},
    model::{
        Model,
        call::{Call, Request},
        reply::Reply,
    },
    run::{Cause, Reason},
    scoring::cell::Cell,
    task::{Assignment, Booking, Exit, Lease, Recalled, Wanted, Work},
    workflow::artifact::{Artifact, Deposit},
};
use lathe_llm::{CallError, Endpoint};
use lathe_telemetry::metrics::METRICS;
use tonic::Status;

use crate::{Shared, cells, fusion, holds::Hold, method, optimizer};

/// How often a question to the optimizer may stop its run, before it counts as failed.
const MAX_HALTS: u32 = 3;

pub struct Attempt<'a> {
    pub(crate) shared: &'a Shared,
    pub hold: &'a Hold,
    pub endpoint: Endpoint,
    pub lease: Lease,
    pub run: RunId,
    pub root: RunId,
    pub account: Account,
    pub budget: Budget,
    pub model: Model,
    pub key: String,
    pub retries: u32,
    pub halts: u32,
    /// Its workflow may get by without its model, so it fails where others would stop the run.
    is_expendable: bool,
}

/// Why a step did not get what it wanted.
pub enum Setback {
    /// It was told to leave off, or has stopped its run.
    Released,
    Failed(Cause),
    /// The coordinator refuses to hear from it.
    Unheard(Status),
}

impl From<Status> for Setback {
    fn from(status: Status) -> Self {
        Self::Unheard(status)
    }
}

impl From<Cause> for Setback {
    fn from(cause: Cause) -> Self {
        Self::Failed(cause)
    }
}

pub async fn perform(shared: &Shared, hold: &Hold, assignment: Assignment) -> Result<Exit, Status> {
    let Assignment { lease, run, root, key, retries, halts, model, account, budget, work } =
        assignment;
    let endpoint = match endpoint(shared, &model, budget, root) {
        Ok(endpoint) => endpoint,
        Err(cause) => return shared.link.halt(lease, &cause).await.map(|()| Exit::Released),
    };
    let is_expendable = matches!(&work, Work::Fusion(step) if step.seat().is_slot());
    let attempt = Attempt {
        shared,
        hold,
        endpoint,
        lease,
        run,
        root,
        account,
        budget,
        model,
        key,
        retries,
        halts,
        is_expendable,
    };
    let result = match work {
        Work::Cells(batch) => cells::record(&attempt, &batch).await.map(|()| Default::default()),
        Work::Consult(consult) => optimizer::consult(&attempt, *consult).await,
        Work::Fusion(step) => fusion::sit(&attempt, &step).await.map(Into::into),
        Work::Launch(launch) => method::run(&attempt, &launch).await.map(|()| Default::default()),
    };
    match result {
        Ok(result) => Ok(Exit::Done(result)),
        Err(Setback::Failed(cause)) => Ok(Exit::Failed(cause)),
        Err(Setback::Released) => {
            Ok(hold.unaffordable.get().cloned().map_or(Exit::Released, Exit::Unaffordable))
        }
        Err(Setback::Unheard(status)) => Err(status),
    }
}

/// An implied cap is no part of a call's name, so setting a budget wastes no stored reply.
fn endpoint(
    shared: &Shared,
    model: &Model,
    budget: Budget,
    root: RunId,
) -> Result<Endpoint, Cause> {
    let implied = budget.max_cost.filter(|_| model.program.is_none()).map(|_| IMPLIED_OUTPUT_CAP);
    let implied = implied.map(|cap| cap.min(model.context_window.map_or(cap, |window| window / 4)));
    let written = ["max_tokens", "max_completion_tokens"].map(|key| model.extra_body.get(key));
    let written = written.into_iter().find_map(|cap| cap?.as_u64()?.try_into().ok());
    let max_output_tokens = model.max_output_tokens.or(implied.map(|cap| written.unwrap_or(cap)));
    shared.client.endpoint(&Model { max_output_tokens, ..model.clone() }, root)
}

impl Attempt<'_> {
    /// The same attempt, calling another model.
    pub async fn with(&self, role: String, model: &Model) -> Result<Self, Setback> {
        let endpoint = match endpoint(self.shared, model, self.budget, self.root) {
            Ok(endpoint) => endpoint,
            Err(cause) => return Err(self.halt(&cause).await),
        };
        let account = Account { role, ..self.account.clone() };
        Ok(Self { endpoint, account, model: model.clone(), key: self.key.clone(), ..*self })
    }

    /// Names a call. The name is the same whenever the same step sends the same request.
    pub fn name(&self, key: &str, request: &Request) -> Wanted {
        let fingerprint = request.fingerprint(&self.model);
        Wanted { id: self.root.call(key, fingerprint), fingerprint }
    }

    pub async fn recall(
        &self,
        wanted: &[Wanted],
        reuse: bool,
    ) -> Result<Vec<Option<Recalled>>, Status> {
        let recalled = self.shared.link.recall(self.root, self.run, wanted, reuse).await?;
        let reused = recalled.iter().flatten().filter(|it| it.reused).count();
        METRICS.reused.of([METRICS.model(&self.model)]).inc_by(reused as u64);
        Ok(recalled)
    }

    pub fn booking(&self, call: Option<Call>, cell: Option<Cell>) -> Booking {
        let (task, run, root) = (self.lease.task, self.run, self.root);
        let warnings = self.endpoint.take_warnings();
        Booking {
            task,
            run,
            root,
            call,
            cell,
            released: None,
            recalled: Amount::default(),
            abort: None,
            warnings,
        }
    }

    pub async fn commit(&self, bookings: Vec<Booking>) -> Result<(), Status> {
        let ends_the_run = bookings.iter().any(|booking| booking.abort.is_some());
        let committed = self.shared.reporter.report(bookings).await;
        // Replies that cannot be kept must not be bought.
        if committed.is_err() || ends_the_run {
            self.shared.holds.drain(self.root);
        }
        committed
    }

    pub async fn keep(&self, artifact: Artifact, warning: Option<String>) -> Result<(), Status> {
        self.shared.link.keep(&Deposit { run: self.run, artifact, warning }).await
    }

    /// Stops the whole run, because its model cannot be used.
    pub async fn halt(&self, cause: &Cause) -> Setback {
        if self.is_expendable && matches!(cause.reason, Reason::Outage | Reason::Configuration) {
            return Setback::Failed(cause.clone());
        }
        self.hold.permission.revoke();
        let stored = self.shared.link.halt(self.lease, cause).await;
        // Only now, or its other tasks would be handed back to a running run and claimed again.
        self.shared.holds.drain(self.root);
        stored.map_or_else(Setback::Unheard, |()| Setback::Released)
    }

    /// The reply to a request: from the record if it is there, else paid for and recorded first.
    pub async fn ask(&self, key: String, request: &Request) -> Result<Reply, Setback> {
        let wanted = self.name(&key, request);
        if let Some(Some(recalled)) = self.recall(&[wanted], false).await?.pop() {
            return Ok(recalled.reply);
        }
        let payment = self.pay(key, wanted, request).await?;
        match payment.result {
            Ok(call) => {
                let reply = call.reply.clone().unwrap_or_default();
                self.commit(vec![self.booking(Some(call), None)]).await?;
                Ok(reply)
            }
            Err(CallError::Withdrawn | CallError::Dropped) => Err(Setback::Released),
            // Resume after resume has not helped, so it may be this request that is at fault.
            Err(CallError::Unanswered(cause)) if self.halts >= MAX_HALTS => {
                Err(Setback::Failed(Cause { reason: Reason::CallFailed, ..cause }))
            }
            Err(CallError::Flawed(_, message) | CallError::Failed(message)) => {
                Err(Setback::Failed(Cause::new(Reason::CallFailed, message)))
            }
            Err(CallError::Unanswered(cause) | CallError::Blocked(cause)) => {
                Err(self.halt(&cause).await)
            }
        }
    }
}
