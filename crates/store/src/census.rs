//! How much work there is and how long it has waited, for the operator's gauges.

use std::time::Duration;

use lathe_domain::{
    id::RunId,
    run::{Kind, State},
    ticket::{Stage, TaskKind},
};

use crate::{
    Db, Result,
    tasks::STATE,
    value::{Columns, params},
};

/// Tasks that are alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskCount {
    pub kind: TaskKind,
    pub stage: Stage,
    /// Whether the queue has taken a ticket for their current attempt.
    pub is_published: bool,
    pub count: u64,
    /// Since the oldest was made, released or resumed.
    pub age: Duration,
}

/// The database's clock may be set back.
fn elapsed(row: &mut Columns) -> Result<Duration> {
    Ok(Duration::from_millis(row.get::<i64>()?.try_into().unwrap_or(0)))
}

impl Db {
    pub async fn count_roots(&mut self) -> Result<Vec<(Kind, State, u64)>> {
        let sql = "SELECT kind, state, COUNT(*) FROM runs
            WHERE project = COALESCE(:any_project, project) AND parent IS NULL GROUP BY 1, 2";
        self.all(sql, params![], |row| Ok((row.get()?, row.get()?, row.get()?))).await
    }

    pub async fn count_tasks(&mut self) -> Result<Vec<TaskCount>> {
        let sql = format!(
            "SELECT tasks.kind, CASE WHEN holder IS NOT NULL
             AND {STATE} = 'running' THEN 'running' WHEN holder IS NOT NULL THEN 'stopping'
             WHEN state = 'running' AND publish_at IS NOT NULL THEN 'waiting'
             ELSE 'paused' END, CAST(CASE WHEN publishes > 0 THEN 1
             ELSE 0 END AS BIGINT), COUNT(*), {{now}} - MIN(CASE
             WHEN state_at > free_at THEN state_at ELSE free_at END) FROM tasks
             JOIN runs ON runs.id = tasks.run AND runs.project = tasks.project
             WHERE tasks.project = COALESCE(:any_project, tasks.project) GROUP BY 1, 2, 3"
        );
        self.all(&sql, params![], |row| {
            let (kind, stage, is_published) = (row.get()?, row.get()?, row.get()?);
            Ok(TaskCount { kind, stage, is_published, count: row.get()?, age: elapsed(row)? })
        })
        .await
    }

    /// How long ago the run was stopped or cancelled, if it is.
    pub async fn stopped_for(&mut self, run: RunId) -> Result<Option<Duration>> {
        let sql = "SELECT {now} - state_at FROM runs
                   WHERE project = :project AND id = ? AND state IN ('stopped', 'cancelled')";
        self.first(sql, params![run], elapsed).await
    }
}
