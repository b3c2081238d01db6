//! One attempt at a task, and the one way in which any step pays for a call.

use lathe_domain::{
    artifact::{Artifact, Deposit},
    call::{Call, Request},
    cell::Cell,
    id::RunId,
    model::Model,
    reply::Reply,
    run::{Cause, Reason},
    task::{Assignment, Exit, Lease, Outcome, Recalled, Wanted, Work},
};
use lathe_llm::{Answer, CallError, Endpoint, Exchange};
use tonic::Status;
use uuid::Uuid;

use crate::{Shared, cells, fusion, holds::Hold, optimizer};

/// How often a question to the optimizer may stop its run, before it counts as failed.
const MAX_HALTS: u32 = 3;

pub struct Attempt<'a> {
    shared: &'a Shared,
    hold: &'a Hold,
    endpoint: Endpoint,
    lease: Lease,
    run: RunId,
    root: RunId,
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
    let Assignment { lease, run, root, key, retries, halts, model, work } = assignment;
    let endpoint = match shared.client.endpoint(&model, root) {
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
    };
    match result {
        Ok(result) => Ok(Exit::Done(result)),
        Err(Setback::Failed(cause)) => Ok(Exit::Failed(cause)),
        Err(Setback::Released) => Ok(Exit::Released),
        Err(Setback::Unheard(status)) => Err(status),
    }
}

impl Attempt<'_> {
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
        self.shared.link.recall(self.root, wanted, reuse).await
    }

    pub async fn call(&self, request: &Request) -> Exchange {
        self.endpoint.call(request, &self.hold.permission, &self.shared.link).await
    }

    pub fn receipt(&self, key: String, wanted: Wanted, answer: Answer) -> Call {
        Call {
            id: wanted.id,
            receipt: Uuid::new_v4(),
            fingerprint: wanted.fingerprint,
            key,
            reply: answer.reply,
            tokens: answer.tokens,
            cost: self.model.settings.prices.cost(answer.tokens),
            latency_ms: answer.latency.as_millis() as u32,
        }
    }

    pub async fn commit(&self, outcomes: Vec<(Option<Call>, Option<Cell>)>) -> Result<(), Status> {
        let (task, run, root) = (self.lease.task, self.run, self.root);
        let outcomes = outcomes.into_iter().map(|(call, cell)| Outcome {
            task,
            run,
            root,
            call,
            cell,
            warnings: self.endpoint.take_warnings(),
        });
        let committed = self.shared.reporter.report(outcomes.collect()).await;
        // Replies that cannot be kept must not be bought.
        committed.inspect_err(|_| self.shared.holds.drain(root))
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
        let Exchange { result, slot: _slot } = self.call(request).await;
        match result {
            Ok(answer) => {
                let reply = answer.reply.clone();
                self.commit(vec![(Some(self.receipt(key, wanted, answer)), None)]).await?;
                Ok(reply)
            }
            Err(CallError::Withdrawn) => Err(Setback::Released),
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
