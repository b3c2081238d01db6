//! Bringing a database up to this version's format.
//!
//! To change what is stored, add `migrations/N.sql`, even if it is empty, list it in `format.rs`, and run
//! `make guards`.

mod searches;
mod versions;

use crate::{
    Db, Result,
    format::{KNOWN, SCRIPTS, check_format},
    value::{Columns, params},
};

/// All in one transaction, and one process at a time, so that replicas can start together.
pub async fn migrate(mut tx: Db) -> Result<()> {
    tx.take_turn("migrations").await?;
    tx.execute("CREATE TABLE IF NOT EXISTS formats (format BIGINT NOT NULL)", params![]).await?;
    let found = tx.format().await?;
    check_format(found)?;
    for format in found + 1..=KNOWN {
        let script = tx.dialect.translate(SCRIPTS[format as usize - 1]);
        tx.link.run_script(&script).await?;
        tx.execute("INSERT INTO formats VALUES (?)", params![format]).await?;
    }
    // What SQL cannot work out comes after every script, since it reads with today's types.
    if found == 1 {
        for project in tx.projects().await? {
            tx.project = Some(project);
            versions::convert(&mut tx).await?;
            searches::remember_all(&mut tx).await?;
        }
        tx.project = None;
        // Format 1 left deleted rows in the file.
        tx.owe_erasure().await?;
    }
    tx.commit().await
}

impl Db {
    pub(crate) async fn format(&mut self) -> Result<u32> {
        self.one("SELECT COALESCE(max(format), 0) FROM formats", params![], Columns::get).await
    }
}
