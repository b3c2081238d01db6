//! Opening a database.

use std::{path::Path, sync::Arc, time::Duration};

use lathe_domain::access::Project;
use sqlx::{AnyPool, Executor, any::AnyPoolOptions};
use tokio::sync::OnceCell;

use crate::{Db, Result, db::Link, dialect::Dialect, migrate::migrate};

/// Opens within the default project.
#[derive(Clone)]
pub struct Store {
    writers: AnyPool,
    readers: AnyPool,
    dialect: Dialect,
    migrated: Arc<OnceCell<()>>,
    project: Option<Project>,
    actor: Option<String>,
}

/// What SQLite keeps through a power cut. A crash of the process loses nothing either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// May lose the latest commits.
    Normal,
    /// Waits for the disk at every commit.
    Full,
}

impl Store {
    /// Creates the file if it is missing.
    pub async fn sqlite(path: &Path, durability: Durability) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let url = sqlite_url(path, "rwc")?;
        let pool = |connections| {
            AnyPoolOptions::new()
                .max_connections(connections)
                .acquire_timeout(Duration::from_secs(600))
                .test_before_acquire(false)
                .after_connect(move |connection, _| {
                    Box::pin(async move {
                        // Another process may hold the lock for as long as a large split takes.
                        connection.execute("PRAGMA busy_timeout = 120000").await?;
                        if durability == Durability::Normal {
                            connection.execute("PRAGMA synchronous = NORMAL").await?;
                        }
                        Ok(())
                    })
                })
                .connect_lazy(&url)
        };
        // Writers queue here, in order, rather than spin on SQLite's lock.
        let store = Self::new(pool(1)?, pool(4)?, Dialect::Sqlite);
        store.enter_wal().await?;
        store.check().await?;
        Ok(store)
    }

    /// Connects, and migrates, on first use: the server may not be up yet.
    pub fn postgres(url: &str) -> Result<Self> {
        Self::postgres_trusting(url, None)
    }

    /// `ca_file` stands in for an `sslrootcert` that the URL lacks.
    pub fn postgres_trusting(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        sqlx::any::install_default_drivers();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            let message = "its URL must look like postgres://USER:PASSWORD@HOST/DATABASE";
            return Err(sqlx::Error::Configuration(message.into()).into());
        }
        let mut url = url::Url::parse(url).map_err(|it| sqlx::Error::Configuration(it.into()))?;
        let has_own = url.query_pairs().any(|(key, _)| key == "sslrootcert");
        if let Some(path) = ca_file.filter(|_| !has_own) {
            url.query_pairs_mut().append_pair("sslrootcert", &path.to_string_lossy());
        }
        let pool = |connections| {
            AnyPoolOptions::new()
                .max_connections(connections)
                .acquire_timeout(Duration::from_secs(5))
                .test_before_acquire(false)
                .connect_lazy(url.as_str())
        };
        Ok(Self::new(pool(12)?, pool(6)?, Dialect::Postgres))
    }

    fn new(writers: AnyPool, readers: AnyPool, dialect: Dialect) -> Self {
        let project = Some(Project::default());
        Self { writers, readers, dialect, migrated: Arc::default(), project, actor: None }
    }

    /// The same database, as one project sees it. The history names `actor` for what is done.
    pub fn within(&self, project: Project, actor: Option<&str>) -> Self {
        Self { project: Some(project), actor: actor.map(Into::into), ..self.clone() }
    }

    /// The same database, for those who perform the tasks of every project.
    pub fn fleet(&self) -> Self {
        Self { project: None, actor: None, ..self.clone() }
    }

    fn db(&self, link: Link) -> Db {
        Db { link, dialect: self.dialect, project: self.project.clone(), actor: self.actor.clone() }
    }

    /// A connection for reading, which sees each commit as it lands.
    pub async fn read(&self) -> Result<Db> {
        self.migrated().await?;
        Ok(self.db(Link::Connection(self.readers.acquire().await?)))
    }

    /// A connection for reading that sees one moment throughout.
    pub async fn snapshot(&self) -> Result<Db> {
        self.migrated().await?;
        self.transaction(&self.readers, self.dialect.begin_snapshot()).await
    }

    pub async fn begin(&self) -> Result<Db> {
        self.migrated().await?;
        self.transaction(&self.writers, self.dialect.begin()).await
    }

    /// Whether the database can be used right now.
    pub async fn check(&self) -> Result<()> {
        self.read().await?.now().await.map(drop)
    }

    /// Lets SQLite fold its log into the main file.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }

    async fn migrated(&self) -> Result<()> {
        let run = || async {
            migrate(self.fleet().transaction(&self.writers, self.dialect.begin()).await?).await
        };
        self.migrated.get_or_try_init(run).await.copied()
    }

    /// A `BEGIN` that is abandoned halfway would leave its connection inside a transaction, so it
    /// runs on a task of its own.
    async fn transaction(&self, pool: &AnyPool, begin: &'static str) -> Result<Db> {
        let pool = pool.clone();
        let begun = tokio::spawn(async move { pool.begin_with(begin).await }).await;
        let transaction = begun.map_err(|_| sqlx::Error::PoolClosed)??;
        Ok(self.db(Link::Transaction(transaction)))
    }

    /// SQLite does not wait for its lock here, so processes that start together try again.
    async fn enter_wal(&self) -> Result<()> {
        let mut tries = 0;
        loop {
            match self
                .writers
                .execute("PRAGMA journal_mode = WAL")
                .await
                .map_err(crate::Error::from)
            {
                Err(error) if error.is_transient() && tries < 200 => tries += 1,
                result => return result.map(drop),
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

pub(crate) fn sqlite_url(path: &Path, mode: &str) -> Result<String> {
    let path = std::path::absolute(path).map_err(sqlx::Error::Io)?;
    let url = url::Url::from_file_path(&path).map_err(|()| {
        sqlx::Error::Configuration(format!("{} is no usable path", path.display()).into())
    })?;
    Ok(format!("sqlite://{}?mode={mode}", url.path()))
}
