//! Deleting runs, versions, datasets and projects at a user's request.

use lathe_domain::{
    access::{Project, Right},
    invalid::Invalid,
    run::State,
};
use lathe_proto::v1;

use crate::{
    api::ProjectApi,
    engine::deletion::needed_by,
    error::{Error, Result, find_version, unique},
};

impl ProjectApi {
    pub async fn remove_project(&self, it: v1::DeleteProjectRequest) -> Result<()> {
        if it.name.parse::<Project>()? == Project::default() {
            return Err(Invalid::new("name", "the project \"default\" cannot be deleted").into());
        }
        let mut tx = self.named(&it.name).await?.store.begin().await?;
        tx.take_turn_at_runs().await?;
        let runs = tx.roots(None, u32::MAX).await?;
        let is_empty = runs.is_empty()
            && tx.datasets(None, 1).await?.is_empty()
            && tx.all_series("", 1).await?.is_empty();
        if !is_empty && !it.force {
            let message = "the project holds runs, datasets or prompts; --force deletes those too";
            return Err(Error::Precondition(message.into()));
        }
        for run in &runs {
            let has_ended = matches!(run.state, State::Completed | State::Cancelled);
            if !has_ended || !tx.leased_runs(run.id).await?.is_empty() {
                return Err(needed_by(run.id));
            }
        }
        runs.iter().try_for_each(|run| self.engine.remove_copies(run.id))?;
        tx.delete_project().await?;
        tx.commit().await?;
        self.engine.rules.sharing.iter().for_each(|sharing| sharing.forget());
        tracing::info!(by = %self.caller.name, project = it.name, "deleted a project");
        self.engine.erase_deleted().await
    }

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
        let version = find_version(&mut tx, id).await?.version;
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
        let mut tx = self.store.begin().await?;
        if !self.caller.may(Right::Administer)
            && tx.maker(run.id).await?.as_ref() != Some(&self.caller.name)
        {
            return Err(Error::NotMaker);
        }
        self.engine.delete_tree(tx, run.id).await?;
        tracing::info!(by = %self.caller.name, run = %run.id, "deleted a run");
        self.engine.erase_deleted().await?;
        Ok(v1::DeleteRunResponse { id: run.id.to_string() })
    }
}
