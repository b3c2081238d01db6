//! Settling how a tree's requests are adapted to their servers, so that all its workers send alike.

use lathe_domain::{
    model::adaptation::{AdaptationProposal, Adaptations},
    version::Version,
};
use lathe_store::Db;
use lathe_workflows::job::Job;

use crate::{
    engine::{Engine, transition::Transition},
    error::{Error, Result},
};

impl Engine {
    /// Returns the adaptations that the proposal's role now has.
    pub async fn settle_adaptations(&self, proposal: &AdaptationProposal) -> Result<Adaptations> {
        let root = proposal.root;
        let Transition { mut tx, .. } =
            match Transition::begin(self.store.begin().await?, root).await {
                // The run was deleted after its worker had lost the lease.
                Err(Error::Store(lathe_store::Error::NoRun(_))) => {
                    return Ok(proposal.adaptations.clone());
                }
                begun => begun?,
            };
        let before = tx.adaptations(root).await?.remove(&proposal.role);
        let settled = Adaptations::settle(before.as_ref(), proposal);
        tx.set_adaptations(proposal, &settled).await?;
        if !settled.is_empty() {
            let mut machine = tx.machine(root).await?;
            machine.warn(settled.iter().map(|it| format!("{} {}.", proposal.model, it.notice())));
            tx.set_machine(root, &machine).await?;
        }
        tx.commit().await?;
        Ok(settled)
    }
}

/// Starts a new run's task model and judges from what the project last settled for them. Their
/// stored replies have those adaptations in their fingerprints, and would not be found without.
pub async fn inherit(db: &mut Db, job: &mut Job, start: Option<&Version>) -> Result<()> {
    // A version that is applied is sent as it was measured.
    if job.data.is_unlabelled {
        return Ok(());
    }
    let answering = [&mut job.model].into_iter().chain(&mut job.alternatives);
    let task = answering.filter_map(|model| Some((start?.prompt.schema(), model)));
    let judges = job.judges.iter_mut().map(|judge| (Some(judge.schema()), &mut judge.model));
    for (schema, model) in Vec::from_iter(task.chain(judges)) {
        model.adaptations = db.latest_adaptations(model.adaptation_key(schema.as_ref())).await?;
    }
    Ok(())
}
