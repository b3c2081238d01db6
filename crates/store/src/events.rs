//! The history of a tree of runs. Nothing is replayed from it. Its first event names who started
//! the run, who is billed for it and may delete it.

use lathe_domain::{Timestamp, id::RunId};

use crate::{
    Db, Result,
    value::{damaged, params},
};

lathe_domain::words! {
    pub enum EventKind {
        Created = "created",
        StateChanged = "state_changed",
        TaskEnded = "task_ended",
        /// The run's workflow said something.
        Noted = "noted",
        LeaseExpired = "lease_expired",
        CellFailed = "cell_failed",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub seq: i64,
    pub run: RunId,
    pub at: Timestamp,
    pub kind: EventKind,
    pub detail: String,
    /// Whose request led to it.
    pub actor: Option<String>,
}

impl Db {
    pub async fn log(
        &mut self,
        root: RunId,
        run: RunId,
        kind: EventKind,
        detail: &str,
    ) -> Result<()> {
        let sql = "INSERT INTO events (project, root, run, at, kind, detail, actor)
            VALUES (:project,?, ?, {now}, ?, ?, ?)";
        self.execute(sql, params![root, run, kind.as_str(), detail, self.actor.clone()])
            .await
            .map(drop)
    }

    /// Who started the tree.
    pub async fn maker(&mut self, root: RunId) -> Result<Option<String>> {
        Ok(self.history(root, 0, 1).await?.pop().and_then(|first| first.actor))
    }

    /// Oldest first, from the one after `after`.
    pub async fn history(&mut self, root: RunId, after: i64, limit: u32) -> Result<Vec<Entry>> {
        let sql = "SELECT seq, run, at, kind, detail, actor FROM events WHERE project = :project
            AND root = ? AND seq > ? ORDER BY seq LIMIT ?";
        self.all(sql, params![root, after, limit], |row| {
            let (seq, run, at) = (row.get()?, row.get()?, row.get()?);
            Ok(Entry {
                seq,
                run,
                at,
                kind: row.get::<String>()?.parse().map_err(damaged)?,
                detail: row.get()?,
                actor: row.get()?,
            })
        })
        .await
    }
}
