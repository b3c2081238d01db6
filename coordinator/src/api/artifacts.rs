//! Artifacts, as clients read them.

use lathe_domain::text::clip;
use lathe_proto::v1;
use lathe_store::ListedArtifact;

use crate::{
    api::{
        ProjectApi,
        page::{OF_SMALL_ITEMS, Page},
    },
    error::{Error, Result},
};

impl ProjectApi {
    pub async fn artifacts(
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

    pub async fn artifact(&self, it: v1::GetArtifactRequest) -> Result<v1::GetArtifactResponse> {
        let run = self.find_run(&it.run).await?;
        let text = self.store.read().await?.artifact(run.id, &it.name).await?;
        let missing = || Error::NotFound { what: "artifact", id: clip(&it.name, 160) };
        Ok(v1::GetArtifactResponse { text: text.ok_or_else(missing)? })
    }
}
