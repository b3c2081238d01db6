//! Fencing and stops: what a request may do to a task, by the lease that it presents.
//!
//! Tasks are read with a connection and a query of the audit's own, since the store's are under test.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::Path,
};

use lathe_domain::{Timestamp, id::Lease};
use lathe_proto::{v1, work::decode};
use lathe_workflows::task::Exit;
use rusqlite::{Connection, OptionalExtension, Result, config::DbConfig};

use crate::{
    journal::{Promise, Sequel, Short},
    world::{Name, World},
};

pub struct Leases {
    database: Connection,
    version: i64,
    /// Those that have been granted and have not ended, with their workers.
    held: BTreeMap<Lease, Name>,
    granted: BTreeSet<Lease>,
    /// The attempts that were put off, and until when.
    timers: BTreeMap<Lease, Timestamp>,
    /// A user's command or a restart of the broker may make a task due at once, so a play's timers
    /// are checked only until the first of those.
    pub may_wake: bool,
}

/// The leases in a request.
#[derive(Clone, Default)]
pub struct Presented {
    leases: Vec<Lease>,
    /// Who would hold it, if the request is a claim.
    claimant: Option<String>,
    /// For how many seconds it puts the task's next attempt off.
    timer: Option<u32>,
}

/// What only the holder of a task's lease may change.
#[derive(PartialEq)]
pub struct Task {
    attempt: u32,
    holder: Option<String>,
    lease_until: Option<i64>,
    halts: u32,
    /// Both its run and that one's root, unless it has a batch out, which is always seen through.
    is_running: bool,
}

impl Leases {
    pub fn open(database: &Path) -> Result<Self> {
        let database = Connection::open(database)?;
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        let (version, held, granted, timers, may_wake) = Default::default();
        Ok(Self { database, version, held, granted, timers, may_wake })
    }

    /// Whether anything has been committed since this was last asked.
    pub fn has_news(&mut self) -> Result<bool> {
        let version =
            self.database.prepare_cached("PRAGMA data_version")?.query_one([], |row| row.get(0))?;
        Ok(std::mem::replace(&mut self.version, version) != version)
    }

    pub fn is_holder(&self, worker: Name) -> bool {
        self.held.values().any(|&it| it == worker)
    }

    /// Tasks and reservations.
    pub fn left_behind(&self) -> Result<(u32, u32)> {
        let sql = "SELECT (SELECT count(*) FROM tasks), (SELECT count(*) FROM reservations)";
        self.database.prepare_cached(sql)?.query_one([], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn look_up(&self, presented: &Presented) -> Result<Vec<Option<Task>>> {
        presented.leases.iter().map(|&lease| self.task(lease)).collect()
    }

    fn task(&self, lease: Lease) -> Result<Option<Task>> {
        let sql = "SELECT attempt, holder, lease_until, halts,
                          runs.state = 'running' AND roots.state = 'running' OR batch IS 1 OR batch IS 2
                   FROM tasks JOIN runs ON runs.id = tasks.run
                              JOIN runs AS roots ON roots.id = tasks.root
                   WHERE tasks.id = ?";
        let task = self.database.prepare_cached(sql)?.query_one([lease.task.to_string()], |row| {
            let (attempt, holder, lease_until, halts, is_running) = row.try_into()?;
            Ok(Task { attempt, holder, lease_until, halts, is_running })
        });
        task.optional()
    }
}

impl Task {
    fn is_held_by(&self, lease: Lease) -> bool {
        self.attempt == lease.attempt && self.holder.is_some()
    }
}

impl Presented {
    /// Of a task's leases only the newest is kept, as it may rightly do what the others may not.
    pub fn of<'a>(leases: impl IntoIterator<Item = &'a v1::Lease>) -> Self {
        let leases = leases.into_iter().filter_map(|it| it.clone().try_into().ok());
        let newest = BTreeSet::<Lease>::from_iter(leases).into_iter().map(|it| (it.task, it));
        Self { leases: BTreeMap::from_iter(newest).into_values().collect(), ..Self::default() }
    }

    pub fn claim(lease: &Option<v1::Lease>, holder: &str) -> Self {
        Self { claimant: Some(holder.into()), ..Self::of(lease) }
    }

    pub fn finish(request: &v1::FinishRequest) -> Self {
        let timer = match decode("exit", &request.exit) {
            Ok(Exit::Later { seconds, .. }) => Some(seconds),
            _ => None,
        };
        Self { timer, ..Self::of(&request.lease) }
    }

    /// Judges what the request has done to its tasks since they were looked up.
    pub fn check(&self, world: &mut World, worker: Name, before: Result<Vec<Option<Task>>>) {
        match before.and_then(|before| Ok((before, world.leases.look_up(self)?))) {
            Ok((before, after)) => {
                for (&lease, change) in self.leases.iter().zip(before.into_iter().zip(after)) {
                    self.check_one(world, worker, lease, change);
                }
            }
            Err(error) => world.journal.require(false, Promise::Sound, format_args!("{error}")),
        }
    }

    fn check_one(
        &self,
        World { leases, journal, storm, .. }: &mut World,
        worker: Name,
        lease: Lease,
        (before, after): (Option<Task>, Option<Task>),
    ) {
        let shown = Shown(lease);
        let is_current = |task: &&Task| match (&self.claimant, &task.holder) {
            (Some(claimant), Some(holder)) if claimant != holder => false,
            (Some(_), _) => task.attempt == lease.attempt,
            (None, _) => task.is_held_by(lease),
        };
        let Some(task) = before.as_ref().filter(is_current) else {
            if before.is_some() && self.claimant.is_none() {
                journal.sequel(Sequel::StaleAttempt, format_args!("{worker} presents {shown}"));
            }
            let evidence = format_args!("{worker} changed the task with the stale lease {shown}");
            return journal.require(before == after, Promise::Fenced, evidence);
        };

        let is_held = after.as_ref().is_some_and(|it| it.is_held_by(lease));
        if task.holder.is_none() && !task.is_running {
            journal.sequel(Sequel::ClaimAfterStop, format_args!("{worker} wants {shown}"));
            journal.require(!is_held, Promise::Stopped, format_args!("{worker} got {shown}"));
        } else if task.holder.is_none() && is_held {
            let evidence = format_args!("{shown} was granted a second time, to {worker}");
            journal.require(leases.granted.insert(lease), Promise::Fenced, evidence);
            leases.held.insert(lease, worker);
            storm.steps += 1;
            if let Some(due) = leases.timers.remove(&lease).filter(|_| !leases.may_wake) {
                let evidence = format_args!("{shown} was due at {due} ms");
                journal.sequel(Sequel::Timer, evidence);
                journal.require(due <= journal.now, Promise::OnTime, evidence);
            }
        } else if !is_held && leases.held.remove(&lease).is_some() {
            storm.steps += 1;
            let next = Lease { attempt: lease.attempt + 1, ..lease };
            let seconds = self.timer.filter(|&seconds| seconds > 0).map(Timestamp::from);
            leases.timers.extend(seconds.map(|seconds| (next, journal.now + 1_000 * seconds)));
        }
    }
}

/// A lease that has ended without a request of its holder's has expired.
pub fn note_expiries(World { leases, journal, bill, .. }: &mut World) -> Result<()> {
    for (lease, worker) in leases.held.clone() {
        if !leases.task(lease)?.is_some_and(|task| task.is_held_by(lease)) {
            journal.sequel(Sequel::ExpiredLease, format_args!("{worker} loses {}", Shown(lease)));
            leases.held.remove(&lease);
            bill.excuse(worker);
        }
    }
    Ok(())
}

struct Shown(Lease);

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", Short(self.0.task), self.0.attempt)
    }
}

impl fmt::Display for Presented {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.leases.iter().try_for_each(|&lease| write!(f, " {}", Shown(lease)))
    }
}
