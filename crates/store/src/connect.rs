//! Opening a database.

use std::{path::Path, sync::Arc, time::UNIX_EPOCH};

use lathe_domain::{Timestamp, access::Project};
use tokio::sync::OnceCell;

use crate::{
    Clock, Db, Result, Trouble,
    alarm::Alarm,
    driver::{Pool, Purpose, postgres, sqlite},
    format::check_format,
    migrate::migrate,
};

/// Opens within the default project.
#[derive(Clone)]
pub struct Store {
    pool: Pool,
    alarm: Alarm,
    migrated: Arc<OnceCell<()>>,
    project: Option<Project>,
    actor: Option<String>,
}

impl Store {
    /// Creates the file if it is missing.
    pub async fn sqlite(path: &Path) -> Result<Self> {
        let now = || UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Timestamp;
        Self::sqlite_by(Arc::new(now), path).await
    }

    /// The same on another clock than the system's. On a runtime of one thread it uses no other.
    pub async fn sqlite_by(clock: Clock, path: &Path) -> Result<Self> {
        let store = Self::new(Pool::Sqlite(sqlite::Pool::open(path, &clock).await?));
        store.check().await?;
        // On a full disk it stays owed, and the runs can still be read.
        let _ = store.erase_deleted().await;
        Ok(store)
    }

    /// Connects, and migrates, on first use: the server may not be up yet.
    ///
    /// `ca_file` stands in for an `sslrootcert` that the URL lacks. Another machine must show a
    /// good certificate, unless the URL or `allows_plaintext` says that it need not.
    pub fn postgres(url: &str, ca_file: Option<&Path>, allows_plaintext: bool) -> Result<Self> {
        Ok(Self::new(Pool::Postgres(postgres::Pool::new(url, ca_file, allows_plaintext)?)))
    }

    fn new(pool: Pool) -> Self {
        let (alarm, project) = (Alarm::new(pool.clone()), Some(Project::default()));
        Self { pool, alarm, migrated: Arc::default(), project, actor: None }
    }

    /// The same database, as one project sees it. The history names `actor` for what is done.
    pub fn within(&self, project: Project, actor: Option<&str>) -> Self {
        Self { project: Some(project), actor: actor.map(Into::into), ..self.clone() }
    }

    /// The same database, for those who perform the tasks of every project.
    pub fn fleet(&self) -> Self {
        Self { project: None, actor: None, ..self.clone() }
    }

    /// The project that it is confined to. The fleet's has none.
    pub fn project(&self) -> Option<&Project> {
        self.project.as_ref()
    }

    /// A connection for reading, which sees each commit as it lands.
    pub async fn read(&self) -> Result<Db> {
        self.migrated().await?.db(Purpose::Read).await
    }

    /// A connection for reading that sees one moment throughout.
    pub async fn snapshot(&self) -> Result<Db> {
        self.migrated().await?.db(Purpose::Snapshot).await
    }

    pub async fn begin(&self) -> Result<Db> {
        self.alarm.allows_writing()?;
        self.migrated().await?.db(Purpose::Write).await
    }

    /// Whether the database can be used right now. A later version may have migrated it since.
    pub async fn check(&self) -> Result<()> {
        self.alarm.note(check_format(self.fleet().read().await?.format().await?))
    }

    /// Leaves no byte of what has been deleted in SQLite's files. PostgreSQL's are its operator's.
    pub async fn erase_deleted(&self) -> Result<()> {
        match &self.pool {
            Pool::Sqlite(pool) => pool.erase_deleted().await,
            Pool::Postgres(_) => Ok(()),
        }
    }

    /// Resolves once any user of this store has met trouble that matters.
    pub async fn trouble(&self, matters: impl Fn(&Trouble) -> bool) -> Trouble {
        self.alarm.wait_for(matters).await
    }

    async fn migrated(&self) -> Result<&Self> {
        let run = || Box::pin(async { migrate(self.fleet().db(Purpose::Write).await?).await });
        self.alarm.note(self.migrated.get_or_try_init(run).await).map(|()| self)
    }

    async fn db(&self, purpose: Purpose) -> Result<Db> {
        let link = self.alarm.note(self.pool.link(purpose).await)?;
        let (project, actor) = (self.project.clone(), self.actor.clone());
        Ok(Db { link, dialect: self.pool.dialect(), alarm: self.alarm.clone(), project, actor })
    }
}
