//! From an assignment to the step that performs it, and from that to how the attempt ends.

use lathe_domain::digest::to_json;
use lathe_workflows::task::{Assignment, Exit, Work};
use tonic::Status;

use crate::{
    attempt::{Attempt, Shared, StepError},
    batch, cells, fusion,
    leases::HeldLease,
    method, optimizer, retrieval,
};

pub async fn perform(
    shared: &Shared,
    hold: &HeldLease,
    assignment: Assignment,
) -> Result<Exit, Status> {
    // An attempt takes a model's key, which a scan can do without.
    if assignment.work == Work::Scan {
        let answer = hold.permission.during(shared.coordinator.scan(assignment.lease)).await;
        return Ok(answer.transpose()?.flatten().map_or(Exit::Released, Exit::Done));
    }
    let attempt = match Attempt::new(shared, hold, &assignment) {
        Ok(attempt) => attempt,
        Err(cause) => {
            return shared
                .coordinator
                .halt(assignment.lease, &cause)
                .await
                .map(|()| Exit::Released);
        }
    };
    let result = match &assignment.work {
        Work::Batch(work) => match batch::advance(&attempt, work).await {
            Ok(exit) => return Ok(exit),
            Err(error) => Err(error),
        },
        Work::Cells(work) => cells::record(&attempt, work).await.map(|()| Default::default()),
        Work::Scan => Err(StepError::Released),
        Work::Consult(consult) => optimizer::consult(&attempt, (**consult).clone()).await,
        Work::Fusion(step) => fusion::sit(&attempt, step).await.map(Into::into),
        Work::Embed(texts) => retrieval::embed_pool(&attempt, texts).await.map(|it| to_json(&it)),
        Work::Launch(launch) => method::run(&attempt, launch).await.map(|()| Default::default()),
    };
    match result {
        Ok(result) => Ok(Exit::Done(result)),
        Err(StepError::Failed(cause)) => Ok(Exit::Failed(cause)),
        Err(StepError::Released | StepError::Adapted(_)) => {
            Ok(hold.unaffordable.get().cloned().map_or(Exit::Released, Exit::Unaffordable))
        }
        Err(StepError::Coordinator(status)) => Err(status),
    }
}
