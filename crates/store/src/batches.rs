//! Tasks that buy through a provider's batch. They wait between their attempts, and are seen through
//! whatever becomes of their run.

use lathe_domain::id::{Lease, RunId, TaskId};
use lathe_workflows::{batch::Purchase, task::Task};

use crate::{
    Db, Result,
    tasks::RELEASED,
    value::{Columns, json, params},
};

impl Db {
    /// Ends an attempt, and has the task go on from `purchase` after so many seconds. If it has been
    /// called off and has not `heard`, it goes on at once.
    pub async fn defer(
        &mut self,
        lease: Lease,
        purchase: Purchase,
        seconds: u32,
        waiting: Option<String>,
        has_heard: bool,
    ) -> Result<()> {
        let is_due = !has_heard && self.is_called_off(lease.task).await?;
        let batch = u32::from(purchase.is_out()) * (1 + u32::from(is_due));
        let delay = if is_due { 0 } else { 1_000 * seconds };
        let sql = format!(
            "UPDATE tasks SET {RELEASED}, publish_at = {{now}} + ?, losses = 0, batch = ?, task = ?
             WHERE project = :project AND id = ? AND attempt = ?"
        );
        let task = json(&Task::Batch(purchase.into()))?;
        self.execute(&sql, params![delay, batch, task, lease.task, lease.attempt]).await?;
        let sql = "UPDATE tasks SET waiting = ? WHERE project = :project AND id = ?";
        self.execute(sql, params![waiting, lease.task]).await.map(drop)
    }

    /// Has the providers told to end the batches of a tree, or of one of its runs.
    pub async fn call_off_batches(&mut self, root: RunId, run: Option<RunId>) -> Result<()> {
        let sql = "UPDATE tasks SET batch = 2, publish_at = CASE WHEN holder IS NULL THEN {now} END
            WHERE project = :project AND root = ? AND run = COALESCE(?, run) AND batch = 1";
        self.execute(sql, params![root, run]).await.map(drop)
    }

    pub async fn is_called_off(&mut self, task: TaskId) -> Result<bool> {
        let sql = "SELECT count(*) FROM tasks WHERE project = :project AND id = ? AND batch = 2";
        self.one(sql, params![task], Columns::get).await
    }

    /// How many batches of a tree are at their providers.
    pub async fn open_batches(&mut self, root: RunId) -> Result<u32> {
        let sql = "SELECT count(*) FROM tasks WHERE project = :project AND root = ? AND batch > 0";
        self.one(sql, params![root], Columns::get).await
    }
}
