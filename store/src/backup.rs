//! Copies of a SQLite database. PostgreSQL has its own tools for that.

use std::path::Path;

use sqlx::{AnyConnection, Connection, query_scalar};

use crate::{
    Error, Result, Store,
    connect::sqlite_url,
    migrate::SCRIPTS,
    value::{damaged, params},
};

impl Store {
    /// Writes one moment of the database to a file that is new or empty, while others go on.
    pub async fn back_up(&self, file: &Path) -> Result<()> {
        let file = file.to_string_lossy();
        self.fleet().read().await?.execute("VACUUM INTO ?", params![&*file]).await.map(drop)
    }

    /// Whether the file is a whole database that this version can use. It is not changed.
    pub async fn check_backup(file: &Path) -> Result<()> {
        sqlx::any::install_default_drivers();
        let mut copy = AnyConnection::connect(&sqlite_url(file, "ro")?).await?;
        let finding: String = query_scalar("PRAGMA integrity_check").fetch_one(&mut copy).await?;
        if finding != "ok" {
            return Err(damaged(finding));
        }
        let found: i64 =
            query_scalar("SELECT max(format) FROM formats").fetch_one(&mut copy).await?;
        copy.close().await?;
        let (found, known) = (found as u32, SCRIPTS.len() as u32);
        if found > known { Err(Error::TooNew { found, known }) } else { Ok(()) }
    }
}
