//! How each role of a tree has had its requests adapted to its server.

use std::collections::BTreeMap;

use lathe_domain::{
    id::RunId,
    model::adaptation::{AdaptationProposal, Adaptations},
};
use uuid::Uuid;

use crate::{
    Db, Result,
    value::{Columns, json, params},
};

impl Db {
    /// By role. One that is not here is not settled yet.
    pub async fn adaptations(&mut self, root: RunId) -> Result<BTreeMap<String, Adaptations>> {
        let sql = "SELECT role, settled FROM adaptations WHERE project = :project AND run = ?";
        let rows = self.all(sql, params![root], |row| Ok((row.get()?, row.json()?))).await?;
        Ok(rows.into_iter().collect())
    }

    /// The caller holds the [lock](Db::lock).
    pub async fn set_adaptations(
        &mut self,
        of: &AdaptationProposal,
        settled: &Adaptations,
    ) -> Result<()> {
        let sql = "INSERT INTO adaptations (project, run, role, key, settled)
            VALUES (:project, ?, ?, ?, ?) ON CONFLICT (run, role) DO UPDATE
            SET settled = excluded.settled WHERE adaptations.project = :project";
        let params = params![of.root, of.role.as_str(), of.key.to_string(), json(settled)?];
        self.execute(sql, params).await.map(drop)
    }

    /// The adaptations that the project last settled under this key.
    pub async fn latest_adaptations(&mut self, key: Uuid) -> Result<Adaptations> {
        let sql = "SELECT settled FROM adaptations WHERE project = :project AND key = ?
            ORDER BY seq DESC LIMIT 1";
        Ok(self.first(sql, params![key.to_string()], Columns::json).await?.unwrap_or_default())
    }
}
