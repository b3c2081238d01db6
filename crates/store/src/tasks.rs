//! Unfinished tasks: when each is to be published, and who holds it until when.

use std::{collections::HashMap, time::Duration};

use lathe_domain::{
    id::{Lease, RunId, TaskId},
    run::State,
    ticket::Ticket,
    trace::Trace,
};
use lathe_workflows::task::Task;

use crate::{
    Db, Result,
    db::list,
    value::{Columns, Param, json, params},
};

/// A task that stays unclaimed is published again after this, doubling up to sixteen times it.
const REPUBLISH_MS: i64 = 4_000;

#[derive(Clone, Debug, PartialEq)]
pub struct StoredTask {
    pub id: TaskId,
    pub root: RunId,
    pub run: RunId,
    /// The workflow's ask that it answers.
    pub key: String,
    pub retries: u32,
    /// Leases that expired, and stops that it caused, since it last made progress.
    pub losses: u32,
    pub halts: u32,
    pub task: Task,
}

/// The trees that a coordinator drives.
#[derive(Clone, Debug)]
pub enum Scope {
    All,
    Roots(Vec<RunId>),
}

/// Why a lease ends before its task does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseEnd {
    /// The lease's holder gave it back, which is no fault of the task.
    HandedBack,
    /// The lease's holder fell silent, perhaps because of the task.
    Lost,
    /// The same, but its holder is known to have died, so its lease need not have expired.
    Orphaned,
    /// The budget has no room for it, so it is not published until [made due](Db::make_due).
    Parked,
}

impl Scope {
    fn filter(&self) -> (String, Vec<Param>) {
        match self {
            Self::All => ("1 = 1".into(), vec![]),
            Self::Roots(roots) => {
                let (marks, params) = list(roots);
                (format!("tasks.root IN ({marks})"), params)
            }
        }
    }
}

pub(crate) const RELEASED: &str =
    "attempt = attempt + 1, holder = NULL, lease_until = NULL, publishes = 0,
                        outdated = 0, waiting = NULL, free_at = {now}";

/// To its holder, a withdrawn task is like one of a cancelled run, and an outdated one like one of
/// a stopped run. One with a batch out goes on whatever its run does.
pub(crate) const STATE: &str =
    "CASE WHEN batch > 0 THEN 'running' WHEN withdrawn = 1 THEN 'cancelled'
                     WHEN outdated = 1 AND state = 'running' THEN 'stopped' ELSE state END";

fn lease(row: &mut Columns) -> Result<Lease> {
    Ok(Lease { task: row.get()?, attempt: row.get()? })
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

impl Db {
    pub async fn insert_task(&mut self, task: &StoredTask) -> Result<()> {
        let StoredTask { id, root, run, key, retries, task, .. } = task;
        let sql = "INSERT INTO tasks (project, id, root, run, key, retries, kind, task, batch, publish_at, free_at)
            VALUES (:project, ?, ?, ?, ?, ?, ?, ?, ?, {now}, {now})
            ON CONFLICT DO NOTHING";
        let batch = matches!(task, Task::Batch(_)).then_some(0_u32);
        let params =
            params![*id, *root, *run, key.as_str(), *retries, task.kind(), json(task)?, batch];
        self.execute(sql, params).await.map(drop)
    }

    /// Tickets for the tasks of running runs that are due. Each falls due again later, so one
    /// that is lost on the way costs only time.
    pub async fn take_due(&mut self, scope: &Scope, limit: u32) -> Result<Vec<Ticket>> {
        let (in_scope, mut params) = scope.filter();
        params.push(limit.into());
        // As a subquery, PostgreSQL may run `due` again for each row, and so take all the tasks.
        let sql = format!(
            "WITH due AS (SELECT tasks.id FROM tasks
                JOIN runs ON runs.id = tasks.run AND runs.project = tasks.project
                WHERE tasks.project = COALESCE(:any_project, tasks.project)
                AND publish_at <= {{now}} AND (state = 'running' OR batch > 0) AND {in_scope}
                ORDER BY publish_at LIMIT ? {{skip_locked}})
            UPDATE tasks SET publishes = publishes + 1, publish_at = {{now}} + {REPUBLISH_MS}
                * (1 << CAST(CASE WHEN publishes < 4 THEN publishes ELSE 4 END AS INTEGER))
            WHERE project = COALESCE(:any_project, project) AND id IN (SELECT id FROM due)
            RETURNING id, attempt, kind, root"
        );
        let read = |row: &mut Columns| {
            let (task, attempt, kind) = (row.get()?, row.get()?, row.get()?);
            Ok(Ticket { task, attempt, kind, trace: Trace::of_tree(row.get()?) })
        };
        self.all(&sql, params, read).await
    }

    /// Takes the free tasks of a tree's halted runs out of the way of [`Db::take_due`], until they
    /// are [made due](Db::make_due). The caller holds the [lock](Db::lock).
    pub async fn park_halted(&mut self, root: RunId) -> Result<()> {
        let sql = "UPDATE tasks SET publish_at = NULL WHERE project = :project AND id IN
            (SELECT tasks.id FROM tasks JOIN runs ON runs.id = tasks.run
            AND runs.project = tasks.project WHERE tasks.project = :project AND tasks.root = ?
            AND publish_at IS NOT NULL AND state <> 'running'
                   AND COALESCE(batch, 0) = 0 {skip_locked})";
        self.execute(sql, params![root]).await.map(drop)
    }

    /// Makes the unclaimed tasks in scope due at once.
    pub async fn make_due(&mut self, scope: &Scope) -> Result<()> {
        let (in_scope, params) = scope.filter();
        // Nothing else would wake a resumed tree's parked task that a heartbeat had just locked.
        let lock = if matches!(scope, Scope::All) { "{skip_locked}" } else { "{locked}" };
        let sql = format!(
            "UPDATE tasks SET publish_at = {{now}}, publishes = 0
             WHERE project = COALESCE(:any_project, project) AND id IN (SELECT id FROM tasks
             WHERE project = COALESCE(:any_project, project) AND holder IS NULL AND {in_scope}
             ORDER BY id {lock})"
        );
        self.execute(&sql, params).await.map(drop)
    }

    pub async fn root_of_task(&mut self, id: TaskId) -> Result<Option<RunId>> {
        let sql =
            "SELECT root FROM tasks WHERE project = COALESCE(:any_project, project) AND id = ?";
        self.first(sql, params![id], Columns::get).await
    }

    /// Succeeds for the current attempt of a running run's free task, and again for the same
    /// `holder`, whose first answer may have been lost.
    pub async fn claim(&mut self, lease: Lease, holder: &str, length: Duration) -> Result<bool> {
        let sql = "UPDATE tasks SET holder = ?, lease_until = {now} + ?, publish_at = NULL
            WHERE project = :project AND id = ? AND attempt = ? AND (holder IS NULL OR holder = ?)
            AND (batch > 0
                OR (SELECT state FROM runs WHERE project = :project AND runs.id = tasks.run) = 'running')";
        let params = params![holder, millis(length), lease.task, lease.attempt, holder];
        Ok(self.execute(sql, params).await? > 0)
    }

    /// The task, if this lease is its current one.
    pub async fn leased_task(&mut self, lease: Lease) -> Result<Option<StoredTask>> {
        let sql = "SELECT root, run, key, retries, losses, halts, task FROM tasks
                   WHERE project = :project AND id = ? AND attempt = ? AND holder IS NOT NULL";
        self.first(sql, params![lease.task, lease.attempt], |row| {
            Ok(StoredTask {
                id: lease.task,
                root: row.get()?,
                run: row.get()?,
                key: row.get()?,
                retries: row.get()?,
                losses: row.get()?,
                halts: row.get()?,
                task: row.json()?,
            })
        })
        .await
    }

    /// The leases that are current, with their runs' states.
    pub(crate) async fn current(
        &mut self,
        leases: &[Lease],
        lock: &str,
    ) -> Result<HashMap<Lease, State>> {
        let (marks, params) = list(&leases.iter().map(|lease| lease.task).collect::<Vec<_>>());
        let sql = format!(
            "SELECT tasks.id, attempt, {STATE} FROM tasks JOIN runs ON runs.id = tasks.run
             AND runs.project = tasks.project
             WHERE tasks.project = COALESCE(:any_project, tasks.project) AND tasks.id IN ({marks})
             AND holder IS NOT NULL ORDER BY tasks.id {lock}"
        );
        let current = self.all(&sql, params, |row| Ok((lease(row)?, row.get()?))).await?;
        Ok(current.into_iter().filter(|(it, _)| leases.contains(it)).collect())
    }

    /// Extends the leases that are current, and returns those with their runs' states.
    pub async fn renew(
        &mut self,
        leases: &[Lease],
        length: Duration,
    ) -> Result<HashMap<Lease, State>> {
        let held = self.current(leases, "{locked}").await?;
        let (marks, mut params) = list(&held.keys().map(|it| it.task).collect::<Vec<_>>());
        params.insert(0, millis(length).into());
        let sql = format!(
            "UPDATE tasks SET lease_until = {{now}} + ?
            WHERE project = COALESCE(:any_project, project) AND id IN ({marks})"
        );
        self.execute(&sql, params).await?;
        Ok(held)
    }

    /// Leases on tasks that are withdrawn or outdated, or whose runs have halted `within` so long.
    /// It starts from those, since it is asked often and the other leases may be very many.
    pub async fn leases_to_end(
        &mut self,
        scope: &Scope,
        within: Duration,
    ) -> Result<Vec<(Lease, State)>> {
        let (in_scope, mut params) = scope.filter();
        params.push(millis(within).into());
        let sql = format!(
            "SELECT tasks.id, attempt, {STATE} FROM tasks JOIN runs ON runs.id = tasks.run
             AND runs.project = tasks.project
             WHERE tasks.project = COALESCE(:any_project, tasks.project) AND holder IS NOT NULL
             AND {STATE} <> 'running' AND {in_scope} AND tasks.root IN (SELECT root FROM runs
             WHERE project = COALESCE(:any_project, project) AND state_at >= {{now}} - ?
             AND state <> 'running' UNION SELECT root FROM tasks
             WHERE project = COALESCE(:any_project, project) AND withdrawn + outdated > 0)
             ORDER BY tasks.id"
        );
        self.all(&sql, params, |row| Ok((lease(row)?, row.get()?))).await
    }

    pub async fn expired_leases(&mut self, scope: &Scope) -> Result<Vec<Lease>> {
        let (in_scope, params) = scope.filter();
        let sql = format!(
            "SELECT id, attempt FROM tasks WHERE project = COALESCE(:any_project, project)
                AND lease_until < {{now}} AND {in_scope}"
        );
        self.all(&sql, params, lease).await
    }

    /// The runs of a tree that workers hold tasks of, or have a batch of to call off, once for each task.
    pub async fn leased_runs(&mut self, root: RunId) -> Result<Vec<RunId>> {
        let sql = "SELECT run FROM tasks WHERE project = COALESCE(:any_project, project)
            AND root = ?
            AND (holder IS NOT NULL OR batch = 2)";
        self.all(sql, params![root], Columns::get).await
    }

    /// Puts the task up for its next attempt. A lease is lost only if it is still expired now,
    /// since a heartbeat may have landed after it was seen to be.
    pub async fn release(&mut self, lease: Lease, why: LeaseEnd) -> Result<bool> {
        let (due, loss, condition) = match why {
            LeaseEnd::HandedBack => ("{now}", 0, "holder IS NOT NULL"),
            LeaseEnd::Orphaned => ("{now}", 1, "holder IS NOT NULL"),
            LeaseEnd::Parked => ("NULL", 0, "holder IS NOT NULL"),
            LeaseEnd::Lost => ("{now} + 1000 * losses", 1, "lease_until < {now}"),
        };
        let sql = format!(
            "UPDATE tasks SET {RELEASED}, publish_at = {due}, losses = losses + {loss}
             WHERE project = :project AND id = ? AND attempt = ? AND {condition}"
        );
        Ok(self.execute(&sql, params![lease.task, lease.attempt]).await? > 0)
    }

    /// The held tasks of a tree that have been lost this often already.
    pub async fn leases_lost(&mut self, root: RunId, times: u32) -> Result<Vec<Lease>> {
        let sql = "SELECT id, attempt FROM tasks WHERE project = COALESCE(:any_project, project)
             AND root = ? AND holder IS NOT NULL AND losses >= ? ORDER BY id";
        self.all(sql, params![root, times], lease).await
    }

    /// For a new owner of a tree, who knows that the old one's worker is gone. Any task that it
    /// held may be what killed it, so each counts a loss.
    pub async fn void_leases(&mut self, root: RunId) -> Result<()> {
        let sql = format!(
            "UPDATE tasks SET {RELEASED}, publish_at = {{now}},
                 losses = losses + CASE WHEN holder IS NULL THEN 0 ELSE 1 END
             WHERE project = :project AND root = ?"
        );
        self.execute(&sql, params![root]).await?;
        self.forfeit(root, None).await?;
        self.drop_needless_tasks(root).await
    }

    /// Deletes the free tasks that are withdrawn, or of runs that can never go on.
    pub async fn drop_needless_tasks(&mut self, root: RunId) -> Result<()> {
        let sql = "DELETE FROM tasks WHERE project = :project AND root = ? AND holder IS NULL
            AND COALESCE(batch, 0) = 0 AND (withdrawn = 1 OR run IN (SELECT id FROM runs WHERE project = :project
            AND root = ? AND state IN ('cancelled', 'completed')))";
        self.execute(sql, params![root, root]).await.map(drop)
    }

    pub async fn withdraw_task(&mut self, id: TaskId) -> Result<()> {
        let sql = "UPDATE tasks SET withdrawn = 1 WHERE project = :project AND id = ?";
        self.execute(sql, params![id]).await.map(drop)
    }

    /// Has the holders of a tree's tasks hand them back, to be claimed with today's settings.
    pub async fn outdate_leases(&mut self, root: RunId) -> Result<()> {
        let sql = "UPDATE tasks SET outdated = 1 WHERE project = :project AND id IN (SELECT id
            FROM tasks WHERE project = :project AND root = ? AND holder IS NOT NULL
            ORDER BY id {locked})";
        self.execute(sql, params![root]).await.map(drop)
    }

    pub async fn delete_task(&mut self, id: TaskId) -> Result<()> {
        self.execute("DELETE FROM tasks WHERE project = :project AND id = ?", params![id])
            .await
            .map(drop)
    }

    pub async fn note_halt(&mut self, id: TaskId) -> Result<()> {
        let sql = "UPDATE tasks SET halts = halts + 1 WHERE project = :project AND id = ?";
        self.execute(sql, params![id]).await.map(drop)
    }

    pub async fn note_waiting(&mut self, id: TaskId, why: &str) -> Result<()> {
        let sql = "UPDATE tasks SET waiting = ? WHERE project = :project AND id = ?
            AND holder IS NOT NULL";
        self.execute(sql, params![why, id]).await.map(drop)
    }

    /// Why some calls of the tree wait for their provider, if any do.
    pub async fn waiting(&mut self, root: RunId) -> Result<Option<String>> {
        let sql = "SELECT waiting FROM tasks WHERE project = :project AND root = ?
             AND waiting IS NOT NULL ORDER BY id LIMIT 1";
        self.first(sql, params![root], Columns::get).await
    }

    /// A task that has made progress is not to blame for its earlier trouble.
    pub async fn note_progress(&mut self, ids: &[TaskId]) -> Result<()> {
        let (marks, params) = list(ids);
        let sql = format!(
            "UPDATE tasks SET losses = 0, halts = 0, waiting = NULL WHERE project = :project
             AND id IN (SELECT id FROM tasks WHERE project = :project AND id IN ({marks})
             AND (losses + halts > 0 OR waiting IS NOT NULL) {{skip_locked}})"
        );
        self.execute(&sql, params).await.map(drop)
    }
}
