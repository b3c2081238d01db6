//! Deleting trees of runs, and whatever has been kept for as long as the operator wants.

use std::collections::BTreeSet;

use lathe_domain::{
    Timestamp,
    id::{RunId, VersionId},
    run::{Kind, State},
};
use lathe_store::Db;
use lathe_workflows::workflow::Workflow;

use crate::{
    engine::Engine,
    error::{Error, Result},
};

impl Engine {
    /// Replicas may do this at once: whoever comes second finds the run gone.
    pub async fn sweep(&self) -> Result<()> {
        self.expire_texts().await?;
        let Some(retention) = self.rules.retention else { return self.erase_deleted().await };
        let mut db = self.store.read().await?;
        let limit = db.now().await? - retention.as_millis() as Timestamp;
        let projects = db.projects().await?;
        drop(db);
        for project in projects {
            let store = self.store.within(project, None);
            let expired = store.read().await?.finished_before(limit).await?;
            for run in expired {
                match self.delete_tree(store.begin().await?, run).await {
                    Ok(()) => tracing::info!(%run, "deleted a run, at the end of its retention"),
                    Err(Error::Precondition(_) | Error::Store(lathe_store::Error::NoRun(_))) => {}
                    Err(error) => return Err(error),
                }
            }
            loop {
                let mut tx = store.begin().await?;
                tx.take_turn_at_runs().await?;
                let Some(dataset) = tx.unused_since(limit).await?.pop() else { break };
                tx.delete_dataset(dataset).await?;
                tx.commit().await?;
                tracing::info!(%dataset, "deleted a dataset, at the end of its retention");
            }
        }
        self.erase_deleted().await
    }

    pub async fn delete_tree(&self, mut tx: Db, root: RunId) -> Result<()> {
        tx.lock(root).await?;
        let state = tx.run(root).await?.state;
        if !matches!(state, State::Completed | State::Cancelled) {
            return Err(Error::Precondition(format!("the run is {state}; cancel it first")));
        } else if let Some(other) = tx.unfinished_borrower(root).await? {
            return Err(needed_by(other));
        } else if !tx.leased_runs(root).await?.is_empty() {
            let message = "a worker is still recording the run's last calls; try again shortly";
            return Err(Error::Precondition(message.into()));
        }
        self.remove_copies(root)?;
        tx.take_turn_at_runs().await?;
        let candidates = candidates(&mut tx, root).await?;
        // A batch that is still being called off may yet be billed, and the project's quota must know.
        for (run, call) in tx.reservations(root, None).await? {
            tx.record(run, vec![call], Vec::new()).await?;
        }
        tx.delete_tree(root).await?;
        // Versions outlast their run. But a loser that retrieves would keep all of train in the store,
        // and nobody would think to delete it.
        for id in candidates {
            let version = tx.stored_version(id).await?;
            if let Some(version) = version.filter(|it| it.prompt.retrieval.is_some())
                && !tx.is_chosen(id).await?
                && tx.route_of_version(id).await?.is_none()
                && tx.user_of_version(id).await?.is_none()
            {
                tx.delete_version(&version).await?;
            }
        }
        tx.delete_unused_pools().await?;
        Ok(tx.commit().await?)
    }

    pub fn remove_copies(&self, run: RunId) -> Result<()> {
        let removed = self.rules.remove_copies.as_ref().map_or(Ok(()), |remove| remove(run));
        removed.map_err(|error| {
            Error::Precondition(format!("cannot delete the report of the run {run}: {error}"))
        })
    }

    pub async fn erase_deleted(&self) -> Result<()> {
        self.store.erase_deleted().await.map_err(|error| {
            Error::Precondition(format!(
                "it is deleted, but stays in the database's file until that is next opened with \
                 room for a copy: {error}"
            ))
        })
    }
}

/// The versions that a tree's searches have made, apart from its result.
async fn candidates(db: &mut Db, root: RunId) -> Result<BTreeSet<VersionId>> {
    let mut versions = BTreeSet::new();
    for run in db.tree(root).await?.into_iter().filter(|run| run.kind == Kind::Optimization) {
        if let Workflow::Optimization(search) = db.machine(run.id).await?.workflow {
            versions.extend(search.versions());
        }
    }
    let result = db.machine(root).await?.workflow.result();
    versions.retain(|&version| Some(version) != result);
    Ok(versions)
}

pub fn needed_by(run: RunId) -> Error {
    Error::Precondition(format!("the run {run} still needs it; let that complete, or cancel it"))
}
