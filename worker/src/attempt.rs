//! One attempt at a task, and what any step may do in it.

use std::sync::{Arc, atomic::AtomicBool};

use lathe_domain::{
    digest::Digest,
    id::{CallId, RunId},
    ledger::{Account, Amount, Budget},
    model::{
        Model,
        adaptation::{Adaptation, Adaptations},
        call::{Call, Request, Tokens},
        reply::{Flaw, Reply},
    },
    run::{Cause, Reason},
    scoring::cell::Cell,
    task::{Assignment, Booking, Exit, Lease, Recalled, Wanted, Work},
    workflow::artifact::{Artifact, Deposit},
};
use lathe_llm::{CallError, Endpoint, Rejection};
use lathe_telemetry::metrics::METRICS;
use tonic::Status;

use crate::{Shared, adapt::Adapter, cells, fusion, holds::Hold, method, optimizer};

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
    pub adapter: Arc<Adapter>,
    /// The roles whose adaptations were settled when the task was claimed.
    pub settled: &'a [String],
    /// Its replies become scores.
    pub is_scored: bool,
    /// The run's user has been told that its calls wait, and none has been answered since.
    pub is_waiting: AtomicBool,
    /// Its workflow may get by without its model, so it fails where others would stop the run.
    is_expendable: bool,
}

/// Why a step did not get what it wanted.
pub enum Setback {
    /// It was told to leave off, or has stopped its run.
    Released,
    Failed(Cause),
    /// Its model now has these adaptations, and its requests must be made anew.
    Adapted(Adaptations),
    /// The coordinator refuses to hear from it.
    Unheard(Status),
}

/// A reply, whether it was paid for just now or came from the record.
pub struct Answered {
    pub call: CallId,
    pub reply: Reply,
    pub tokens: Tokens,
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
    let Assignment { lease, run, root, key, retries, halts, model, settled, account, budget, work } =
        assignment;
    let endpoint = match shared.client.endpoint(&model, root) {
        Ok(endpoint) => endpoint,
        Err(cause) => return shared.link.halt(lease, &cause).await.map(|()| Exit::Released),
    };
    let is_expendable = matches!(&work, Work::Fusion(step) if step.seat().is_slot());
    let attempt = Attempt {
        adapter: adapter(shared, root, &account, &model),
        settled: &settled,
        is_scored: matches!(work, Work::Cells(_)),
        is_waiting: AtomicBool::new(false),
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
        Err(Setback::Released | Setback::Adapted(_)) => {
            Ok(hold.unaffordable.get().cloned().map_or(Exit::Released, Exit::Unaffordable))
        }
        Err(Setback::Unheard(status)) => Err(status),
    }
}

fn adapter(shared: &Shared, root: RunId, account: &Account, model: &Model) -> Arc<Adapter> {
    let key = Digest::of(&(root, &account.role, &model.adaptations)).uuid();
    shared.adapters.get_or_insert_with(key, Adapter::default)
}

impl Attempt<'_> {
    /// The same attempt, calling another model.
    pub async fn with(&self, role: String, model: &Model) -> Result<Self, Setback> {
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
            waiting: None,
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
    pub async fn ask(&self, key: String, request: &Request) -> Result<Answered, Setback> {
        match self.ask_as_is(key.clone(), request).await {
            // Without tools the step itself is another, so its task starts again.
            Err(Setback::Adapted(adaptations)) if !adaptations.has(Adaptation::NoTools) => {
                let adapted = self.model.adapted(adaptations);
                Box::pin(self.with(self.account.role.clone(), &adapted).await?.ask(key, request))
                    .await
            }
            result => result,
        }
    }

    async fn ask_as_is(&self, key: String, request: &Request) -> Result<Answered, Setback> {
        if let Some(adaptations) = self.adapter.successor.get() {
            return Err(Setback::Adapted(adaptations.clone()));
        }
        let wanted = self.name(&key, request);
        let answered = |reply, tokens| Ok(Answered { call: wanted.id, reply, tokens });
        if let Some(Some(recalled)) = self.recall(&[wanted], false).await?.pop() {
            return answered(recalled.reply, recalled.tokens);
        }
        let payment = self.pay(key, wanted, request).await?;
        match payment.result {
            Ok(call) => {
                let (reply, tokens) = (call.reply.clone().unwrap_or_default(), call.tokens);
                self.commit(vec![self.booking(Some(call), None)]).await?;
                answered(reply, tokens)
            }
            // The model has answered badly, which its caller knows how to meet.
            Err(CallError::Flawed(flaw @ (Flaw::CutOff | Flaw::NotJson), _)) => {
                answered(Reply { flaw: Some(flaw), ..Reply::default() }, Tokens::default())
            }
            Err(CallError::Withdrawn | CallError::Dropped) => Err(Setback::Released),
            // Resume after resume has not helped, so it may be this request that is at fault.
            Err(CallError::Unanswered(cause)) if self.halts >= MAX_HALTS => {
                Err(Setback::Failed(Cause { reason: Reason::CallFailed, ..cause }))
            }
            Err(
                CallError::Flawed(_, message)
                | CallError::Failed(message)
                | CallError::Rejected(Rejection { message, .. }),
            ) => Err(Setback::Failed(Cause::new(Reason::CallFailed, message))),
            Err(CallError::Unanswered(cause) | CallError::Blocked(cause)) => {
                Err(self.halt(&cause).await)
            }
        }
    }
}
