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
    let attempt = async || match Attempt::new(shared, hold, &assignment) {
        Ok(attempt) => Ok(attempt),
        Err(cause) => {
            shared.coordinator.halt(assignment.lease, &cause).await?;
            Err(StepError::Released)
        }
    };
    let step = async {
        Ok(Exit::Done(match &assignment.work {
            Work::Scan => {
                let scan = shared.coordinator.scan(assignment.lease);
                let answer = hold.permission.during(scan).await.transpose()?;
                answer.flatten().ok_or(StepError::Released)?
            }
            Work::Batch(work) => return batch::advance(&attempt().await?, work).await,
            Work::Cells(work) => cells::record(&attempt().await?, work).await?.into(),
            Work::Consult(it) => optimizer::consult(&attempt().await?, (**it).clone()).await?,
            Work::Fusion(step) => fusion::sit(&attempt().await?, step).await?.into(),
            Work::Embed(texts) => to_json(&retrieval::embed_pool(&attempt().await?, texts).await?),
            Work::Launch(launch) => method::run(&attempt().await?, launch).await?.into(),
        }))
    };
    match step.await {
        Ok(exit) => Ok(exit),
        Err(StepError::Failed(cause)) => Ok(Exit::Failed(cause)),
        Err(StepError::Released | StepError::Adapted(_)) => {
            Ok(hold.unaffordable.get().cloned().map_or(Exit::Released, Exit::Unaffordable))
        }
        Err(StepError::Coordinator(status)) => Err(status),
    }
}
