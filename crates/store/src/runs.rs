//! Runs, their workflows' states, and the jobs of root runs.

use lathe_domain::{
    Timestamp,
    access::Project,
    id::RunId,
    ledger::{Amount, Spending},
    model::call::Usage,
    run::{Cause, Kind, State},
    scoring::cell::Counts,
};
use lathe_workflows::{
    job::{Job, REVISION},
    workflow::Machine,
};
use uuid::Uuid;

use crate::{
    Db, Error, Result,
    db::prefix_match,
    value::{Columns, json, params},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// Rises with the time of creation.
    pub seq: i64,
    pub id: RunId,
    pub root: RunId,
    pub origin: Option<Origin>,
    pub kind: Kind,
    pub name: String,
    pub state: State,
    pub cause: Option<Cause>,
    /// On a root, rises with every change to its tree.
    pub revision: u64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// How many cells it is to have.
    pub total: u32,
    /// How many of them each row has.
    pub repetitions: u32,
    pub counts: Counts,
    /// The run's cells whose replies another tree paid for.
    pub reused: u64,
    /// What its replies from the record would have cost, which tells what the next will.
    pub recalled: Amount,
    /// The run's own spending, without its descendants'.
    pub spending: Spending,
}

/// The ask of its parent that a child run answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub parent: RunId,
    pub key: String,
    pub retries: u32,
}

pub struct NewRun<'a> {
    pub id: RunId,
    pub root: RunId,
    pub origin: Option<Origin>,
    pub name: &'a str,
    pub machine: &'a Machine,
}

const SELECT: &str = "SELECT seq, id, root, parent, key, retries, kind, name, state, cause,
    revision, created_at, updated_at, total, repetitions, correct, incorrect, unparsed, failed,
    recorded, reused, recalled_cost, recalled_calls, spending FROM runs
    WHERE project = COALESCE(:any_project, project)";

fn read(row: &mut Columns) -> Result<Run> {
    Ok(Run {
        seq: row.get()?,
        id: row.get()?,
        root: row.get()?,
        origin: match (row.get()?, row.get()?, row.get()?) {
            (Some(parent), key, retries) => Some(Origin { parent, key, retries }),
            (None, ..) => None,
        },
        kind: row.get()?,
        name: row.get()?,
        state: row.get()?,
        cause: row.json()?,
        revision: row.get()?,
        created_at: row.get()?,
        updated_at: row.get()?,
        total: row.get()?,
        repetitions: row.get()?,
        counts: Counts {
            correct: row.get()?,
            incorrect: row.get()?,
            unparsed: row.get()?,
            failed: row.get()?,
            recorded: row.get()?,
        },
        reused: row.get()?,
        recalled: Amount { cost: row.get()?, calls: row.get()? },
        spending: row.json()?,
    })
}

impl Run {
    /// The run's own spending, without its descendants'.
    pub fn usage(&self) -> Usage {
        Usage { reused: self.reused, ..self.spending.total() }
    }

    pub fn parent(&self) -> Option<RunId> {
        self.origin.as_ref().map(|origin| origin.parent)
    }

    /// This run and its descendants, out of its [tree](Db::tree).
    pub fn subtree<'a>(&self, tree: &'a [Run]) -> Vec<&'a Run> {
        let mut found: Vec<&Run> = Vec::new();
        for run in tree {
            if run.id == self.id || found.iter().any(|it| Some(it.id) == run.parent()) {
                found.push(run);
            }
        }
        found
    }
}

impl Db {
    /// Whoever changes a run locks its tree's root first, so a tree has one writer at a time.
    /// That [enters](Db::enter) it too. Returns the time.
    pub async fn lock(&mut self, root: RunId) -> Result<Timestamp> {
        let sql = "UPDATE runs SET revision = revision + 1, updated_at = {now}
            WHERE project = COALESCE(:any_project, project) AND id = ?
            RETURNING updated_at, project";
        let locked = self.first(sql, params![root], |row| Ok((row.get()?, row.get()?))).await?;
        let (now, project) = locked.ok_or(Error::NoRun(root))?;
        self.project = Some(project);
        Ok(now)
    }

    /// From here on it is within the run's project. It cannot leave one for another.
    pub async fn enter(&mut self, run: RunId) -> Result<Project> {
        let sql =
            "SELECT project FROM runs WHERE project = COALESCE(:any_project, project) AND id = ?";
        let found = self.first(sql, params![run], Columns::get);
        let project = found.await?.ok_or(Error::NoRun(run))?;
        Ok(self.project.insert(project).clone())
    }

    pub async fn insert_run(&mut self, run: NewRun<'_>) -> Result<()> {
        let NewRun { id, root, origin, name, machine } = run;
        let parent = origin.as_ref().map(|origin| origin.parent);
        let (key, retries) = origin.map(|it| (it.key, it.retries)).unwrap_or_default();
        let (kind, (rows, repetitions)) = (machine.workflow.kind(), machine.workflow.cells());
        let sql = "INSERT INTO runs (project, id, root, parent, key, retries, kind, name, state,
                       total, repetitions, created_at, updated_at)
                   VALUES (:project, ?, ?, ?, ?, ?, ?, ?, 'running', ?, ?, {now}, {now})";
        let total = rows * repetitions;
        self.execute(sql, params![id, root, parent, key, retries, kind, name, total, repetitions])
            .await?;
        let sql = "INSERT INTO machines (project, run, machine) VALUES (:project, ?, ?)";
        self.execute(sql, params![id, json(machine)?]).await?;
        Ok(())
    }

    pub async fn run(&mut self, id: RunId) -> Result<Run> {
        self.first(&format!("{SELECT} AND id = ?"), params![id], read)
            .await?
            .ok_or(Error::NoRun(id))
    }

    /// At most two, which is enough to tell whether the prefix is unique.
    pub async fn find_runs(&mut self, prefix: &str) -> Result<Vec<Run>> {
        match prefix.parse::<RunId>() {
            Ok(id) => self.all(&format!("{SELECT} AND id = ?"), params![id], read).await,
            Err(_) => {
                self.all(&format!("{SELECT} AND id LIKE ? LIMIT 2"), prefix_match(prefix), read)
                    .await
            }
        }
    }

    /// Oldest first, so parents come before their children.
    pub async fn tree(&mut self, root: RunId) -> Result<Vec<Run>> {
        self.all(&format!("{SELECT} AND root = ? ORDER BY seq + 0"), params![root], read).await
    }

    /// Root runs, newest first, from the one below `before`.
    pub async fn roots(&mut self, before: Option<i64>, limit: u32) -> Result<Vec<Run>> {
        let sql = format!("{SELECT} AND parent IS NULL AND seq < ? ORDER BY seq DESC LIMIT ?");
        self.all(&sql, params![before.unwrap_or(i64::MAX), limit], read).await
    }

    pub async fn running_roots(&mut self) -> Result<Vec<RunId>> {
        let sql = "SELECT id FROM runs WHERE project = COALESCE(:any_project, project)
            AND parent IS NULL AND state = 'running'";
        self.all(sql, params![], Columns::get).await
    }

    pub async fn set_state(
        &mut self,
        id: RunId,
        state: State,
        cause: Option<&Cause>,
    ) -> Result<()> {
        let sql = "UPDATE runs SET state = ?, cause = ?, state_at = {now}, updated_at = {now}
                   WHERE project = :project AND id = ?";
        self.execute(sql, params![state, cause.map(json).transpose()?, id]).await.map(drop)
    }

    pub(crate) async fn set_counters(&mut self, run: &Run) -> Result<()> {
        let Run { counts, reused, spending, .. } = run;
        let sql = "UPDATE runs SET correct = ?, incorrect = ?, unparsed = ?, failed = ?,
                   recorded = ?, reused = ?, spending = ? WHERE project = :project AND id = ?";
        let params = params![
            counts.correct,
            counts.incorrect,
            counts.unparsed,
            counts.failed,
            counts.recorded,
            *reused,
            json(spending)?,
            run.id,
        ];
        self.execute(sql, params).await.map(drop)
    }

    pub async fn machine(&mut self, id: RunId) -> Result<Machine> {
        let sql = "SELECT machine FROM machines WHERE project = :project AND run = ?";
        self.one(sql, params![id], Columns::json).await
    }

    pub async fn set_machine(&mut self, id: RunId, machine: &Machine) -> Result<()> {
        let sql = "UPDATE machines SET machine = ? WHERE project = :project AND run = ?";
        self.execute(sql, params![json(machine)?, id]).await.map(drop)
    }

    /// With its models as they have been adapted.
    pub async fn job(&mut self, root: RunId) -> Result<Job> {
        let sql = "SELECT job FROM jobs WHERE project = :project AND run = ?";
        let mut job: Job = self.one(sql, params![root], Columns::json).await?;
        let mut settled = self.adaptations(root).await?;
        for (role, model) in job.roles_mut() {
            if let Some(adaptations) = settled.remove(&role) {
                model.adaptations = adaptations;
            }
        }
        Ok(job)
    }

    /// A job that is given again may bring a new name and new settings.
    pub async fn set_job(&mut self, root: RunId, identity: Uuid, job: &Job) -> Result<()> {
        let sql = "INSERT INTO jobs (project, run, identity, budget, job, revision)
            VALUES (:project, ?, ?, ?, ?, ?) ON CONFLICT (run) DO UPDATE
            SET budget = excluded.budget, job = excluded.job WHERE jobs.project = :project";
        self.execute(
            sql,
            params![root, identity.to_string(), json(&job.budget)?, json(job)?, REVISION],
        )
        .await?;
        for dataset in job.data.datasets() {
            let sql = "INSERT INTO uses (project, run, dataset) VALUES (:project, ?, ?)
                ON CONFLICT DO NOTHING";
            self.execute(sql, params![root, dataset]).await?;
        }
        let sql = "UPDATE runs SET name = ? WHERE project = :project AND id = ?";
        self.execute(sql, params![job.name.as_str(), root]).await.map(drop)
    }

    pub async fn set_given_job(&mut self, root: RunId, given: &[u8]) -> Result<()> {
        let sql = "UPDATE jobs SET given = ? WHERE project = :project AND run = ?";
        self.execute(sql, params![given, root]).await.map(drop)
    }

    /// The job in the bytes that its client gave.
    pub async fn given_job(&mut self, root: RunId) -> Result<Option<Vec<u8>>> {
        let sql =
            "SELECT given FROM jobs WHERE project = :project AND run = ? AND given IS NOT NULL";
        self.first(sql, params![root], Columns::get).await
    }

    /// The latest hundred runs with this identity, newest first.
    pub async fn runs_of(&mut self, identity: Uuid) -> Result<Vec<RunId>> {
        // No join, which PostgreSQL would plan as a walk through all of the project's runs.
        let sql = "SELECT run FROM jobs WHERE project = :project AND identity = ? ORDER BY
            (SELECT seq FROM runs WHERE project = :project AND id = jobs.run) DESC LIMIT 100";
        self.all(sql, params![identity.to_string()], Columns::get).await
    }

    /// The [revision](REVISION) that gives a tree its result.
    pub async fn revision_of(&mut self, root: RunId) -> Result<u32> {
        let sql = "SELECT revision FROM jobs WHERE project = :project AND run = ?";
        self.one(sql, params![root], Columns::get).await
    }

    /// The run that a client's request got, when it was first made.
    pub async fn run_of_request(&mut self, request: &str) -> Result<Option<RunId>> {
        let sql = "SELECT run FROM requests WHERE project = :project AND id = ?";
        self.first(sql, params![request], Columns::get).await
    }

    pub async fn remember_request(&mut self, request: &str, run: RunId) -> Result<()> {
        let sql = "INSERT INTO requests (project, id, run) VALUES (:project, ?, ?)
            ON CONFLICT DO NOTHING";
        self.execute(sql, params![request, run]).await.map(drop)
    }
}
