//! Artifacts, as workers bring them and clients read them.

use lathe_domain::{text::clip, workflow::artifact::Deposit};
use lathe_proto::v1;
use lathe_store::{EventKind, ListedArtifact};

use crate::{
    Coordinator,
    error::{Error, Result},
    page::{OF_SMALL_ITEMS, Page},
    transition::Transition,
};

impl Coordinator {
    /// They count from any attempt, like the calls that they tell of.
    pub(crate) async fn deposit(&self, Deposit { run, artifact, warning }: Deposit) -> Result<()> {
        let mut tx = self.store.begin().await?;
        let root = tx.run(run).await?.root;
        let mut transition = Transition::begin(tx, root).await?;
        transition.tx.keep(run, &artifact).await?;
        if let Some(warning) = warning {
            let mut machine = transition.tx.machine(run).await?;
            if machine.warn([warning.clone()]) {
                transition.tx.set_machine(run, &machine).await?;
                transition.log(run, EventKind::Noted, &warning).await?;
            }
        }
        transition.commit(self).await
    }

    pub(crate) async fn artifacts(
        &self,
        it: v1::ListArtifactsRequest,
    ) -> Result<v1::ListArtifactsResponse> {
        let page = Page::<String>::new(it.page_size, &it.page_token, OF_SMALL_ITEMS)?;
        let run = self.find_run(&it.run).await?;
        let listed = self.store.read().await?.artifacts(run.id).await?;
        let rest = listed.into_iter().filter(|it| Some(&it.name) > page.after.as_ref());
        let artifact = |ListedArtifact { name, bytes, sha256 }| {
            (name.clone(), v1::Artifact { name, bytes, sha256 })
        };
        let (artifacts, next_page_token) = page.fill(rest.map(artifact));
        Ok(v1::ListArtifactsResponse { artifacts, next_page_token })
    }

    pub(crate) async fn artifact(
        &self,
        it: v1::GetArtifactRequest,
    ) -> Result<v1::GetArtifactResponse> {
        let run = self.find_run(&it.run).await?;
        let text = self.store.read().await?.artifact(run.id, &it.name).await?;
        let missing = || Error::NotFound { what: "artifact", id: clip(&it.name, 160) };
        Ok(v1::GetArtifactResponse { text: text.ok_or_else(missing)? })
    }
}
