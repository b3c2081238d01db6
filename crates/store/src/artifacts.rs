//! The texts that runs keep.

use lathe_domain::id::RunId;
use lathe_workflows::workflow::artifact::Artifact;

use crate::{
    Db, Result,
    value::{damaged, params},
};

/// An artifact, less its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedArtifact {
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
}

impl Db {
    /// Does nothing if the run has one of this name.
    pub async fn keep(&mut self, run: RunId, artifact: &Artifact) -> Result<()> {
        let (name, text) = (artifact.name.as_str(), artifact.text.as_bytes());
        let sql = "INSERT INTO artifacts (project, run, name, size, sha256, content)
            VALUES (:project, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
        let params = params![run, name, text.len() as u64, artifact.sha256(), text];
        self.execute(sql, params).await.map(drop)
    }

    pub async fn artifact(&mut self, run: RunId, name: &str) -> Result<Option<String>> {
        let sql = "SELECT content FROM artifacts WHERE project = :project AND run = ? AND name = ?";
        self.first(sql, params![run, name], |row| String::from_utf8(row.get()?).map_err(damaged))
            .await
    }

    /// By name, in the same order whatever the database's collation.
    pub async fn artifacts(&mut self, run: RunId) -> Result<Vec<ListedArtifact>> {
        let sql = "SELECT name, size, sha256 FROM artifacts WHERE project = :project AND run = ?";
        let listed = self.all(sql, params![run], |row| {
            Ok(ListedArtifact { name: row.get()?, bytes: row.get()?, sha256: row.get()? })
        });
        let mut listed = listed.await?;
        listed.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(listed)
    }
}
