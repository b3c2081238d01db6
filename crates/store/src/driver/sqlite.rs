//! SQLite, called on the task's own thread: most statements take less time than a hand-over to
//! another thread would.

use std::{
    collections::HashSet,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use deadpool::unmanaged;
use lathe_domain::Timestamp;
use parking_lot::Mutex;
use rusqlite::{
    Connection, ErrorCode, OpenFlags, ToSql,
    config::DbConfig,
    ffi,
    functions::FunctionFlags,
    params_from_iter,
    types::{ToSqlOutput, ValueRef},
};
use tokio::runtime::{Handle, RuntimeFlavor};

use super::{Purpose, Response, sqlite_file};
use crate::{
    Result,
    value::{Columns, Param, Value, damaged},
};

const READERS: usize = 4;
const PREPARED_STATEMENTS: usize = 256;
/// Another process may hold the lock for as long as a large split takes.
const LOCK_WAIT: Duration = Duration::from_secs(120);
const LOCK_POLL: Duration = Duration::from_millis(1);
/// A statement that has taken this long is expected to again.
const LONG: Duration = Duration::from_millis(20);
/// How far the log grows before it is folded into the file. That waits for the disk twice, and
/// nearly every call adds a page of an index to it.
const LOG_PAGES: u32 = 4_096;

pub const OWES_ERASURE: &str = "PRAGMA user_version = 1";

/// The database's time.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

#[derive(Clone)]
pub struct Pool {
    /// Only one, so that writers queue here, in order, rather than spin on SQLite's lock.
    writer: unmanaged::Pool<Connection>,
    readers: unmanaged::Pool<Connection>,
    long: LongStatements,
}

pub struct Link {
    connection: unmanaged::Object<Connection>,
    long: LongStatements,
}

/// The statements that took [`LONG`] when they last ran, such as a sift through a whole experiment.
type LongStatements = Arc<Mutex<HashSet<String>>>;

impl Pool {
    pub async fn open(path: &Path, clock: &Clock) -> Result<Self> {
        sqlite_file::check_size(path)?;
        sqlite_file::create_private(path);
        let writer = connect(path, OpenFlags::SQLITE_OPEN_CREATE, clock)?;
        sqlite_file::examine(&writer)?;
        writer.busy_timeout(Duration::ZERO)?;
        // Every commit waits for the disk, so that a power cut loses no call that was paid for.
        let settings = format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = {LOG_PAGES}"
        );
        let writer = when_unlocked(writer, |it| it.execute_batch(&settings)).await?;
        let readers = (0..READERS).map(|_| connect(path, OpenFlags::empty(), clock));
        let readers = readers.collect::<Result<Vec<_>>>()?;
        Ok(Self { writer: [writer].into(), readers: readers.into(), long: Arc::default() })
    }

    /// Writes the file anew and empties its log, if something has been deleted since it last did.
    ///
    /// Deleted rows stay in free pages and in the log. SQLite's `secure_delete` misses the copies
    /// that are left in live pages when a tree is rebalanced, so only a rewrite is sure. The
    /// deletion's own commit sets [`OWES_ERASURE`], so one that a crash cuts off is made up for.
    pub async fn erase_deleted(&self) -> Result<()> {
        let writer = self.writer.get().await.map_err(damaged)?;
        if !writer.pragma_query_value(None, "user_version", |row| row.get::<_, bool>(0))? {
            return Ok(());
        }
        let rewrite = |it: &unmanaged::Object<Connection>| {
            // The copy is as large as the file.
            let rewritten = at_length(|| it.execute_batch("PRAGMA temp_store = FILE; VACUUM"));
            it.execute_batch("PRAGMA temp_store = MEMORY").and(rewritten)
        };
        let empty_log = |it: &unmanaged::Object<Connection>| match at_length(|| {
            it.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))
        })? {
            true => Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_BUSY), None)),
            false => it.pragma_update(None, "user_version", 0),
        };
        when_unlocked(when_unlocked(writer, rewrite).await?, empty_log).await.map(drop)
    }

    pub async fn link(&self, purpose: Purpose) -> Result<Link> {
        let pool = if purpose == Purpose::Write { &self.writer } else { &self.readers };
        let link = Link { connection: pool.get().await.map_err(damaged)?, long: self.long.clone() };
        let begin = match purpose {
            Purpose::Read => return Ok(link),
            Purpose::Snapshot => "BEGIN",
            // A reader cannot turn into a writer once another has written, so it starts as one.
            Purpose::Write => "BEGIN IMMEDIATE",
        };
        when_unlocked(link, |it| it.connection.prepare_cached(begin)?.execute([]).map(drop)).await
    }
}

impl Link {
    pub async fn run(&mut self, sql: &str, params: Vec<Param>) -> Result<Response> {
        // Nothing here waits, so a long scan would otherwise keep its thread.
        tokio::task::coop::consume_budget().await;
        self.timed(sql, params)
    }

    pub fn run_script(&self, script: &str) -> Result<()> {
        Ok(at_length(|| self.connection.execute_batch(script))?)
    }

    pub fn commit(self) -> Result<()> {
        if !self.connection.is_autocommit() {
            self.timed("COMMIT", Vec::new())?;
        }
        Ok(())
    }

    fn timed(&self, sql: &str, params: Vec<Param>) -> Result<Response> {
        let (was_long, started) = (self.long.lock().contains(sql), Instant::now());
        let run = || query(&self.connection, sql, params);
        let response = if was_long { at_length(run) } else { run() };
        match (was_long, started.elapsed() >= LONG) {
            (false, true) => self.long.lock().insert(sql.into()),
            (true, false) => self.long.lock().remove(sql),
            _ => false,
        };
        response
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if !self.connection.is_autocommit() {
            let _ = self.connection.execute_batch("ROLLBACK");
        }
    }
}

/// Opens a file so that nothing can change it.
pub fn inspect(path: &Path) -> Result<Connection> {
    Ok(Connection::open_with_flags(Path::new(".").join(path), OpenFlags::SQLITE_OPEN_READ_ONLY)?)
}

pub fn is_transient(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked))
}

fn connect(path: &Path, more: OpenFlags, clock: &Clock) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // A relative path that starts with "file:" would be taken for a URI.
    let connection = Connection::open_with_flags(Path::new(".").join(path), flags | more)?;
    connection.set_prepared_statement_cache_capacity(PREPARED_STATEMENTS);
    // Otherwise SQLite plans by the bound values, and so compiles many statements anew each time.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.busy_timeout(LOCK_WAIT)?;
    let clock = std::panic::AssertUnwindSafe(clock.clone());
    // Deterministic, so that it is read once a statement and indexes serve comparisons with it.
    let once = FunctionFlags::SQLITE_DETERMINISTIC;
    connection.create_scalar_function("now", 0, once, move |_| Ok(clock()))?;
    Ok(connection)
}

/// Waits for another process's lock without holding a thread, as SQLite's own wait would.
async fn when_unlocked<T>(it: T, attempt: impl Fn(&T) -> rusqlite::Result<()>) -> Result<T> {
    let started = tokio::time::Instant::now();
    loop {
        match attempt(&it) {
            Err(error) if is_transient(&error) && started.elapsed() < LOCK_WAIT => {}
            result => return Ok(result.map(|()| it)?),
        }
        tokio::time::sleep(LOCK_POLL).await;
    }
}

/// For what may take long. The thread's other tasks move to another meanwhile, if there is one.
pub fn at_length<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
}

fn query(connection: &Connection, sql: &str, params: Vec<Param>) -> Result<Response> {
    let mut statement = connection.prepare_cached(sql)?;
    let width = statement.column_count();
    let (mut found, mut rows) = (statement.query(params_from_iter(params))?, Vec::new());
    while let Some(row) = found.next()? {
        rows.push(Columns::new((0..width).map(|at| value(row.get_ref(at)?)))?);
    }
    Ok(Response { rows, changed: connection.changes() })
}

fn value(value: ValueRef) -> Result<Value> {
    Ok(match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Text(text) => Value::Text(str::from_utf8(text).map_err(damaged)?.into()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.into()),
        ValueRef::Real(_) => return Err(damaged("a number is not whole")),
    })
}

impl ToSql for Param {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        match self {
            Self::Integer(number) => number.to_sql(),
            Self::Text(text) => text.to_sql(),
            Self::Bytes(bytes) => bytes.to_sql(),
            Self::Array(_) => Err(rusqlite::Error::InvalidQuery),
        }
    }
}

#[tokio::test]
async fn every_commit_waits_for_the_disk() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), Arc::new(|| 0i64) as Clock);
    let pool = Pool::open(&folder.path().join("lathe.db"), &clock).await.unwrap();
    let writer = pool.writer.get().await.unwrap();
    let setting = |name| writer.pragma_query_value(None, name, |row| row.get::<_, u8>(0)).unwrap();
    assert_eq!([setting("synchronous"), setting("fullfsync")], [2, 1]);
}
