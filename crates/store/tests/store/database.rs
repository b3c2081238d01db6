//! An empty database of either kind.

use lathe_store::{Db, Result, Store};
use lathe_tests::services::Postgres;
use sqlx::{Connection, Executor, PgConnection};
use tempfile::TempDir;

const FILE: &str = "lathe.db";

pub enum Database {
    Sqlite(TempDir),
    Postgres(String),
}

impl Database {
    pub async fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub async fn postgres() -> Self {
        Self::Postgres(Postgres::shared().await.new_database().await)
    }

    /// Each store has its own connections, as another process would.
    pub async fn open(&self) -> Result<Store> {
        let store = match self {
            Self::Sqlite(folder) => Store::sqlite(&folder.path().join(FILE)).await?,
            Self::Postgres(url) => Store::postgres(url, None, false)?,
        };
        store.check().await.map(|()| store)
    }

    pub async fn begin(&self) -> Result<Db> {
        self.open().await?.begin().await
    }

    /// For what only time, or a later version, could do.
    pub async fn execute(&self, sql: &'static str) -> Result<()> {
        match self {
            Self::Sqlite(folder) => {
                rusqlite::Connection::open(folder.path().join(FILE))?.execute_batch(sql)?;
            }
            Self::Postgres(url) => {
                PgConnection::connect(url).await?.execute(sql).await?;
            }
        }
        Ok(())
    }
}
