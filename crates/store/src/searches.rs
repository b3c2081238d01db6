//! What searches leave behind: their logs, and the state of external optimisers.

use lathe_domain::id::RunId;
use lathe_workflows::search::log::Entry;
use uuid::Uuid;

use crate::{
    Db, Result,
    value::{Columns, json, params},
};

impl Db {
    /// An id, if the entry has one, can be in a log only once.
    pub async fn append_to_log(&mut self, id: Option<String>, entry: &Entry) -> Result<()> {
        let params = params![entry.run, entry.sequence, id, json(entry)?];
        let sql = "INSERT INTO search_log (project, run, sequence, id, entry)
            VALUES (:project, ?, ?, ?, ?)";
        self.execute(sql, params).await.map(drop)
    }

    pub async fn logged(&mut self, run: RunId, id: &str) -> Result<Option<Entry>> {
        let sql = "SELECT entry FROM search_log WHERE project = :project AND run = ? AND id = ?";
        self.first(sql, params![run, id], Columns::json).await
    }

    /// A log's entries, each with its place, and as it is stored, so that a reader can judge it for
    /// itself.
    pub async fn search_log(
        &mut self,
        run: RunId,
        from: u32,
        limit: u32,
    ) -> Result<Vec<(u32, String)>> {
        let sql = "SELECT sequence, entry FROM search_log WHERE project = :project AND run = ?
            AND sequence >= ? ORDER BY sequence LIMIT ?";
        self.all(sql, params![run, from, limit], |row| Ok((row.get()?, row.get()?))).await
    }

    pub async fn save_checkpoint(
        &mut self,
        run: RunId,
        identity: Uuid,
        state: &[u8],
    ) -> Result<()> {
        let sql = "INSERT INTO checkpoints (project, identity, run, state)
            VALUES (:project, ?, ?, ?) ON CONFLICT (identity, run) DO UPDATE
            SET state = excluded.state WHERE checkpoints.project = :project";
        self.execute(sql, params![identity.to_string(), run, state]).await.map(drop)
    }

    pub async fn checkpoint(&mut self, run: RunId, identity: Uuid) -> Result<Option<Vec<u8>>> {
        let sql =
            "SELECT state FROM checkpoints WHERE project = :project AND identity = ? AND run = ?";
        self.first(sql, params![identity.to_string(), run], Columns::get).await
    }

    /// The newest run that has a checkpoint under this identity.
    pub async fn holder_of(&mut self, identity: Uuid) -> Result<Option<RunId>> {
        let sql = "SELECT run FROM checkpoints JOIN runs ON runs.id = run
            AND runs.project = :project WHERE checkpoints.project = :project AND identity = ?
            ORDER BY runs.seq DESC LIMIT 1";
        self.first(sql, params![identity.to_string()], Columns::get).await
    }
}
