//! Deleting runs, versions and datasets, when asked and when they have been kept for long enough.

use lathe_domain::{Timestamp, id::RunId, invalid::Invalid, run::State};
use lathe_proto::{timestamp, v1};
use lathe_store::{Db, ListedDataset};

use crate::{
    Coordinator,
    error::{Error, Result, unique},
    page::{OF_LARGE_ITEMS, Page},
};

impl Coordinator {
    pub(crate) async fn datasets(
        &self,
        it: v1::ListDatasetsRequest,
    ) -> Result<v1::ListDatasetsResponse> {
        let page = Page::new(it.page_size, &it.page_token, OF_LARGE_ITEMS)?;
        let found = self.store.read().await?.datasets(page.after, page.limit()).await?;
        let view = |ListedDataset { seq, dataset, uploaded_at, runs }| {
            let (id, columns, rows) = (dataset.id.to_string(), dataset.columns, dataset.rows);
            (
                seq,
                v1::DatasetSummary { id, columns, rows, runs, upload_time: timestamp(uploaded_at) },
            )
        };
        let (datasets, next_page_token) = page.fill(found.into_iter().map(view));
        Ok(v1::ListDatasetsResponse { datasets, next_page_token })
    }

    pub(crate) async fn remove_dataset(&self, id: &str) -> Result<v1::DeleteDatasetResponse> {
        let mut tx = self.store.begin().await?;
        tx.take_turn_at_runs().await?;
        let id = unique("dataset", id, tx.find_datasets(id).await?)?;
        if let Some(run) = tx.unfinished_user(id).await? {
            return Err(needed_by(run));
        }
        for run in tx.users_of_dataset(id).await? {
            self.remove_copies(run)?;
        }
        tx.delete_dataset(id).await?;
        tx.commit().await?;
        tracing::info!(by = %self.caller.name, dataset = %id, "deleted a dataset");
        self.erase_deleted().await?;
        Ok(v1::DeleteDatasetResponse { id: id.to_string() })
    }

    pub(crate) async fn remove_version(&self, id: &str) -> Result<v1::DeleteVersionResponse> {
        let mut tx = self.store.begin().await?;
        tx.take_turn_at_runs().await?;
        let version = unique("version", id, tx.find_versions(id).await?)?.version;
        if let Some(run) = tx.user_of_version(version.id).await? {
            return Err(Error::Precondition(format!("the run {run} uses it; delete that first")));
        }
        tx.delete_version(&version).await?;
        tx.commit().await?;
        tracing::info!(by = %self.caller.name, version = %version.id, "deleted a version");
        self.erase_deleted().await?;
        Ok(v1::DeleteVersionResponse { id: version.id.to_string() })
    }

    pub(crate) async fn remove_run(&self, id: &str) -> Result<v1::DeleteRunResponse> {
        let run = self.find_run(id).await?;
        if run.id != run.root {
            let message = format!("it is a part of the run {}; delete that", run.root);
            return Err(Invalid::new("id", message).into());
        }
        self.delete_tree(self.store.begin().await?, run.id).await?;
        tracing::info!(by = %self.caller.name, run = %run.id, "deleted a run");
        self.erase_deleted().await?;
        Ok(v1::DeleteRunResponse { id: run.id.to_string() })
    }

    /// Replicas may do this at once: whoever comes second finds the run gone.
    pub(crate) async fn sweep(&self) -> Result<()> {
        let Some(retention) = self.rules.retention else { return Ok(()) };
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

    async fn delete_tree(&self, mut tx: Db, root: RunId) -> Result<()> {
        tx.lock(root).await?;
        let state = tx.run(root).await?.state;
        if !matches!(state, State::Completed | State::Cancelled) {
            return Err(Error::Precondition(format!("the run is {state}; cancel it first")));
        } else if let Some(other) = tx.unfinished_borrower(root).await? {
            return Err(needed_by(other));
        } else if !tx.leased_runs(root).await?.is_empty() {
            let message = "a worker is still booking the run's last calls; try again shortly";
            return Err(Error::Precondition(message.into()));
        }
        self.remove_copies(root)?;
        tx.delete_tree(root).await?;
        Ok(tx.commit().await?)
    }

    fn remove_copies(&self, run: RunId) -> Result<()> {
        let removed = self.rules.remove_copies.as_ref().map_or(Ok(()), |remove| remove(run));
        removed.map_err(|error| {
            Error::Precondition(format!("cannot delete the report of the run {run}: {error}"))
        })
    }

    async fn erase_deleted(&self) -> Result<()> {
        self.store.erase_deleted().await.map_err(|error| {
            Error::Precondition(format!(
                "it is deleted, but stays in the database's file until that is next opened with room for a copy: {error}"
            ))
        })
    }
}

fn needed_by(run: RunId) -> Error {
    Error::Precondition(format!("the run {run} still needs it; let that complete, or cancel it"))
}
