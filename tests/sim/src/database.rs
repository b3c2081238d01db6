//! Real SQLite, on the virtual clock. One file serves play after play, since opening it and
//! preparing its statements would take longer than the play.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use lathe_coordinator::{Coordinator, Rules, RunLocks};
use lathe_domain::{
    Timestamp,
    access::{Principal, Project, Role},
    id::VersionId,
    prompt::{Prompt, template::Template},
    scoring::judgment::Judgment,
    version::Version,
};
use lathe_proto::v1;
use lathe_queue::MemoryQueue;
use lathe_store::Store;
use lathe_tests::tickets;
use lathe_workflows::job::Job;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::{
    Result,
    fleet::paused_runtime,
    scenario::{ROWS, Scenario, Terms, Work},
    world::LEASE,
};

/// What its clock says at the start of a play.
const EPOCH: Timestamp = 1_800_000_000_000;

pub struct Database {
    pub store: Store,
    pub path: PathBuf,
    pub dataset: String,
    /// Two that a route can serve.
    pub versions: [VersionId; 2],
    clock: Arc<AtomicI64>,
    /// With a copy of each table as it was after the upload, and the script that puts those back.
    original: (Connection, String),
    _folder: TempDir,
}

impl Database {
    pub fn new() -> Result<Self> {
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new())?;
        let (path, clock) = (folder.path().join("lathe.db"), Arc::<AtomicI64>::default());
        let (runtime, read) = (paused_runtime()?, clock.clone());
        let now = Arc::new(move || EPOCH + read.load(Relaxed));
        let store = runtime.block_on(Store::sqlite_by(now, &path))?;
        let dataset = runtime.block_on(upload(store.clone()))?;
        let versions = runtime.block_on(freeze_versions(&store, &dataset))?;
        let original = copy(Connection::open(&path)?)?;
        Ok(Self { store, path, dataset, versions, clock, original, _folder: folder })
    }

    pub fn set_clock(&self, now: Timestamp) {
        self.clock.store(now, Relaxed);
    }

    /// Leaves it with the dataset and the versions, and nothing else.
    pub fn reset(&self) -> Result<()> {
        let (connection, script) = &self.original;
        self.set_clock(0);
        Ok(connection.execute_batch(script)?)
    }
}

async fn upload(store: Store) -> Result<String> {
    let queue = Arc::new(MemoryQueue::new());
    let coordinator = Coordinator::new(store, queue, RunLocks::shared(), LEASE, Rules::default());
    let mut control = coordinator.transport(Principal::built_in("user", Role::Admin)).control();
    let rows = tickets::rows(ROWS).map(|row| row.to_string()).collect();
    let batches = tokio_stream::once(v1::UploadDatasetRequest { rows, last: true });
    Ok(control.upload_dataset(batches).await?.into_inner().dataset.unwrap_or_default().id)
}

async fn freeze_versions(store: &Store, dataset: &str) -> Result<[VersionId; 2]> {
    let scenario =
        Scenario { work: Work::Experiment, is_judged: false, is_batched: false, repetitions: 1 };
    let job = Job::try_from(scenario.request(0, dataset, Terms::PLAIN).job.unwrap_or_default())?;
    let versions = ["Guess: {{text}}", "Think: {{text}}"].map(|text| {
        let (prompt, judgment) = (Prompt::plain(Template(text.into())), Judgment::default());
        Version::first("support", prompt, judgment, Default::default()).on(&job.model)
    });
    let mut tx = store.within(Project::default(), None).begin().await?;
    for version in &versions {
        tx.freeze(version).await?;
    }
    tx.commit().await?;
    Ok(versions.map(|version| version.id))
}

fn copy(connection: Connection) -> Result<(Connection, String)> {
    // The counters come last, since putting rows back moves them.
    let sql =
        "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name = 'sqlite_sequence'";
    let tables: Vec<String> = connection
        .prepare(sql)?
        .query_map([], |row| row.get(0))?
        .collect::<rusqlite::Result<_>>()?;
    let mut script = String::from("BEGIN;");
    for table in tables {
        connection
            .execute_batch(&format!("CREATE TEMP TABLE old_{table} AS SELECT * FROM {table}"))?;
        script += &format!("DELETE FROM {table}; INSERT INTO {table} SELECT * FROM old_{table};");
    }
    Ok((connection, script + "COMMIT"))
}
