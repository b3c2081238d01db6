//! Pools: the training rows that versions retrieve their examples from.

use std::ops::Range;

use lathe_domain::{id::PoolId, model::embedding::Embedding, pool::Entry};

use crate::{
    Db, Result,
    value::{Columns, json, params},
};

impl Db {
    /// Does nothing if the pool is here already. Until a version names it, its run's state does.
    pub async fn save_pool(&mut self, id: PoolId, entries: &[Entry]) -> Result<()> {
        self.take_turn_at_runs().await?;
        if !self.pool_rows(id, 0..1).await?.is_empty() {
            return Ok(());
        }
        let row = |(entry, position): (&Entry, u32)| {
            let embedding = entry.embedding.as_ref().map_or(&[][..], |it| &it.0);
            Ok(params![id, position, json(&Entry { embedding: None, ..entry.clone() })?, embedding])
        };
        let rows = entries.iter().zip(0..).map(row).collect::<Result<_>>()?;
        self.insert(
            "INSERT INTO pool_rows (project, pool, position, entry, embedding) VALUES {rows}",
            rows,
        )
        .await
    }

    /// In order of position.
    pub async fn pool_rows(&mut self, id: PoolId, range: Range<u32>) -> Result<Vec<Entry>> {
        let sql = "SELECT entry, embedding FROM pool_rows
            WHERE project = :project AND pool = ? AND position >= ? AND position < ? ORDER BY position";
        self.all(sql, params![id, range.start, range.end], |row| {
            let entry = row.json()?;
            Ok(Entry {
                embedding: Some(Embedding(row.get()?)).filter(|it| !it.0.is_empty()),
                ..entry
            })
        })
        .await
    }

    /// A row's first embedding stands, so that its neighbours never change.
    pub async fn add_embeddings(
        &mut self,
        id: PoolId,
        embeddings: &[(u32, Embedding)],
    ) -> Result<()> {
        let sql = "UPDATE pool_rows SET embedding = ?
            WHERE project = :project AND pool = ? AND position = ? AND length(embedding) = 0";
        for (position, Embedding(bytes)) in embeddings {
            self.execute(sql, params![&bytes[..], id, *position]).await?;
        }
        Ok(())
    }

    /// Those that no version names, and no run. The caller has its [turn](Db::take_turn_at_runs).
    pub async fn delete_unused_pools(&mut self) -> Result<()> {
        let sql = "SELECT pool FROM pool_rows WHERE project = :project AND position = 0";
        for id in self.all(sql, params![], Columns::get::<PoolId>).await? {
            let sql = "DELETE FROM pool_rows WHERE project = :project AND pool = ?
                AND NOT EXISTS (SELECT 1 FROM versions WHERE project = :project AND version LIKE ?)
                AND NOT EXISTS (SELECT 1 FROM machines WHERE project = :project AND machine LIKE ?)";
            self.execute(sql, params![id, format!("%{id}%"), format!("%{id}%")]).await?;
        }
        Ok(())
    }
}
