//! Deleting runs, versions and datasets at a user's request.

use lathe_domain::invalid::Invalid;
use lathe_proto::v1;

use crate::{
    api::ProjectApi,
    engine::deletion::needed_by,
    error::{Error, Result, unique},
};

impl ProjectApi {
    pub async fn remove_dataset(&self, id: &str) -> Result<v1::DeleteDatasetResponse> {
        let mut tx = self.store.begin().await?;
        tx.take_turn_at_runs().await?;
        let id = unique("dataset", id, tx.find_datasets(id).await?)?;
        if let Some(run) = tx.unfinished_user(id).await? {
            return Err(needed_by(run));
        }
        for run in tx.users_of_dataset(id).await? {
            self.engine.remove_copies(run)?;
        }
        tx.delete_dataset(id).await?;
        tx.commit().await?;
        tracing::info!(by = %self.caller.name, dataset = %id, "deleted a dataset");
        self.engine.erase_deleted().await?;
        Ok(v1::DeleteDatasetResponse { id: id.to_string() })
    }

    pub async fn remove_version(&self, id: &str) -> Result<v1::DeleteVersionResponse> {
        let mut tx = self.store.begin().await?;
        tx.take_turn_at_runs().await?;
        let version = unique("version", id, tx.find_versions(id).await?)?.version;
        if let Some(run) = tx.user_of_version(version.id).await? {
            return Err(Error::Precondition(format!("the run {run} uses it; delete that first")));
        }
        if let Some(route) = tx.route_of_version(version.id).await? {
            return Err(Error::Precondition(format!(
                "the route {route} has used it; stop and delete that first"
            )));
        }
        tx.delete_version(&version).await?;
        tx.commit().await?;
        tracing::info!(by = %self.caller.name, version = %version.id, "deleted a version");
        self.engine.erase_deleted().await?;
        Ok(v1::DeleteVersionResponse { id: version.id.to_string() })
    }

    pub async fn remove_run(&self, id: &str) -> Result<v1::DeleteRunResponse> {
        let run = self.find_run(id).await?;
        if run.id != run.root {
            let message = format!("it is a part of the run {}; delete that", run.root);
            return Err(Invalid::new("id", message).into());
        }
        self.engine.delete_tree(self.store.begin().await?, run.id).await?;
        tracing::info!(by = %self.caller.name, run = %run.id, "deleted a run");
        self.engine.erase_deleted().await?;
        Ok(v1::DeleteRunResponse { id: run.id.to_string() })
    }
}
