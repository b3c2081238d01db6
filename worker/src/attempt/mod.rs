//! One attempt at a task, and what any step may do in it.

mod adapt;
mod payment;
mod pools;
mod shared;
mod truncation;

use std::sync::{Arc, atomic::AtomicBool};

use lathe_domain::{
    digest::Digest,
    id::{CallId, Lease, RunId},
    ledger::{Amount, Budget},
    model::{
        Model,
        adaptation::{Adaptation, Adaptations},
        call::{Account, Call, Request, Tokens},
        reply::{Flaw, Reply},
    },
    run::{Cause, Reason},
    scoring::cell::Cell,
};
use lathe_llm::{CallError, Endpoint, Rejection};
use lathe_telemetry::metrics::METRICS;
use lathe_workflows::{
    task::{Assignment, CallRecord, Recalled, Wanted, Work},
    workflow::artifact::{Artifact, Deposit},
};
use tonic::Status;
use uuid::Uuid;

use self::adapt::Adapter;
pub use self::{
    payment::{Payment, has_run_out_thinking},
    shared::Shared,
};
use crate::leases::HeldLease;

/// How often a question to the optimizer may stop its run, before it counts as failed.
const MAX_HALTS: u32 = 3;

pub struct Attempt<'a> {
    pub(crate) shared: &'a Shared,
    pub hold: &'a HeldLease,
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
    pub adapter: Arc<Adapter>,
    /// The roles whose adaptations were settled when the task was claimed.
    pub settled: &'a [String],
    /// The attempt's replies become scores.
    pub is_scored: bool,
    /// The run's user has been told that its calls wait, and none has been answered since.
    pub is_waiting: AtomicBool,
    /// The task's workflow may get by without its model, so it fails where others would stop the
    /// run.
    is_expendable: bool,
}

/// Why a step did not get what it wanted.
pub enum StepError {
    /// The worker was told to leave off, or has stopped its run.
    Released,
    Failed(Cause),
    /// The step's model now has these adaptations, and its requests must be made anew.
    Adapted(Adaptations),
    /// The coordinator refuses to hear from it.
    Coordinator(Status),
}

/// A reply, whether it was paid for just now or came from the record.
pub struct Answered {
    pub call: CallId,
    /// Unset if the provider gave no reply to book.
    pub receipt: Option<Uuid>,
    pub reply: Reply,
    pub tokens: Tokens,
}

impl From<Status> for StepError {
    fn from(status: Status) -> Self {
        Self::Coordinator(status)
    }
}

impl From<Cause> for StepError {
    fn from(cause: Cause) -> Self {
        Self::Failed(cause)
    }
}

fn adapter(shared: &Shared, root: RunId, account: &Account, model: &Model) -> Arc<Adapter> {
    let key = Digest::of(&(root, &account.role, &model.adaptations)).uuid();
    shared.adapters.get_or_insert_with(key, Adapter::default)
}

impl<'a> Attempt<'a> {
    /// Fails if the assignment's model cannot be called from here, as for want of its key.
    pub fn new(
        shared: &'a Shared,
        hold: &'a HeldLease,
        assignment: &'a Assignment,
    ) -> Result<Self, Cause> {
        let &Assignment { lease, run, root, retries, halts, budget, .. } = assignment;
        let Assignment { key, model, settled, account, work, .. } = assignment;
        Ok(Self {
            endpoint: shared.client.endpoint(model, root)?,
            adapter: adapter(shared, root, account, model),
            is_scored: matches!(work, Work::Cells(_) | Work::Batch(_)),
            is_waiting: AtomicBool::new(false),
            is_expendable: matches!(work, Work::Fusion(step) if step.seat().is_slot()),
            account: account.clone(),
            model: model.clone(),
            key: key.clone(),
            shared,
            hold,
            lease,
            run,
            root,
            budget,
            retries,
            halts,
            settled,
        })
    }

    /// The same attempt, calling another model.
    pub async fn with(&self, role: String, model: &Model) -> Result<Self, StepError> {
        let endpoint = match self.shared.client.endpoint(model, self.root) {
            Ok(endpoint) => endpoint,
            Err(cause) => return Err(self.halt(&cause).await),
        };
        let account = Account { role, ..self.account.clone() };
        Ok(Self {
            adapter: adapter(self.shared, self.root, &account, model),
            is_waiting: AtomicBool::new(false),
            endpoint,
            account,
            model: model.clone(),
            key: self.key.clone(),
            ..*self
        })
    }

    /// The same, for a model whose replies are not scored.
    pub async fn beside(&self, role: String, model: &Model) -> Result<Self, StepError> {
        Ok(Self { is_scored: false, ..self.with(role, model).await? })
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
        let recalled = self.shared.coordinator.recall(self.root, self.run, wanted, reuse).await?;
        let reused = recalled.iter().flatten().filter(|it| it.reused).count();
        METRICS.reused.of([METRICS.model(&self.model)]).inc_by(reused as u64);
        Ok(recalled)
    }

    pub fn call_record(&self, call: Option<Call>, cell: Option<Cell>) -> CallRecord {
        let (task, run, root) = (self.lease.task, self.run, self.root);
        let warnings = self.endpoint.take_warnings();
        CallRecord {
            task,
            run,
            root,
            call,
            cell,
            released: None,
            recalled: Amount::default(),
            abort: None,
            warnings,
            waiting: None,
        }
    }

    pub async fn commit(&self, call_records: Vec<CallRecord>) -> Result<(), Status> {
        let ends_the_run = call_records.iter().any(|call_record| call_record.abort.is_some());
        let committed = self.shared.reporter.report(call_records).await;
        // Replies that cannot be kept must not be bought.
        if committed.is_err() || ends_the_run {
            self.shared.leases.drain(self.root);
        }
        committed
    }

    pub async fn keep(&self, artifact: Artifact, warning: Option<String>) -> Result<(), Status> {
        self.shared.coordinator.keep(&Deposit { run: self.run, artifact, warning }).await
    }

    /// Stops the whole run, because its model cannot be used.
    pub async fn halt(&self, cause: &Cause) -> StepError {
        if self.is_expendable && matches!(cause.reason, Reason::Outage | Reason::Configuration) {
            return StepError::Failed(cause.clone());
        }
        self.hold.permission.revoke();
        let stored = self.shared.coordinator.halt(self.lease, cause).await;
        // Only now, or its other tasks would be handed back to a running run and claimed again.
        self.shared.leases.drain(self.root);
        stored.map_or_else(StepError::Coordinator, |()| StepError::Released)
    }

    /// The reply to a request: from the record if it is there, else paid for and recorded first.
    pub async fn ask(&self, key: String, request: &Request) -> Result<Answered, StepError> {
        self.ask_or_reuse(key, request, false).await
    }

    /// The same, and with `reuse` another run's reply to the same request will do.
    pub async fn ask_or_reuse(
        &self,
        key: String,
        request: &Request,
        reuse: bool,
    ) -> Result<Answered, StepError> {
        match self.ask_as_is(key.clone(), request, reuse).await {
            // Without tools the step itself is another, so its task starts again.
            Err(StepError::Adapted(adaptations)) if !adaptations.has(Adaptation::NoTools) => {
                let adapted = self.model.adapted(adaptations);
                Box::pin(
                    self.with(self.account.role.clone(), &adapted)
                        .await?
                        .ask_or_reuse(key, request, reuse),
                )
                .await
            }
            result => result,
        }
    }

    async fn ask_as_is(
        &self,
        key: String,
        request: &Request,
        reuse: bool,
    ) -> Result<Answered, StepError> {
        if let Some(adaptations) = self.adapter.successor.get() {
            return Err(StepError::Adapted(adaptations.clone()));
        }
        let wanted = self.name(&key, request);
        let answered =
            |receipt, reply, tokens| Ok(Answered { call: wanted.id, receipt, reply, tokens });
        if let Some(Some(recalled)) = self.recall(&[wanted], reuse).await?.pop() {
            return answered(Some(recalled.receipt), recalled.reply, recalled.tokens);
        }
        let payment = self.pay(key, wanted, request).await?;
        match payment.result {
            Ok(call) => {
                let (receipt, reply, tokens) =
                    (call.receipt, call.reply.clone().unwrap_or_default(), call.tokens);
                self.commit(vec![self.call_record(Some(call), None)]).await?;
                answered(Some(receipt), reply, tokens)
            }
            // The model has answered badly, which its caller knows how to meet.
            Err(CallError::Flawed(flaw @ (Flaw::CutOff | Flaw::NotJson), _)) => {
                answered(None, Reply { flaw: Some(flaw), ..Reply::default() }, Tokens::default())
            }
            Err(CallError::Withdrawn | CallError::Dropped) => Err(StepError::Released),
            // Resume after resume has not helped, so it may be this request that is at fault.
            Err(CallError::Unanswered(cause)) if self.halts >= MAX_HALTS => {
                Err(StepError::Failed(Cause { reason: Reason::CallFailed, ..cause }))
            }
            Err(
                CallError::Flawed(_, message)
                | CallError::Failed(message)
                | CallError::Rejected(Rejection { message, .. }),
            ) => Err(StepError::Failed(Cause::new(Reason::CallFailed, message))),
            Err(CallError::Unanswered(cause) | CallError::Blocked(cause)) => {
                Err(self.halt(&cause).await)
            }
        }
    }
}
