//! Bringing a database up to this version's format.

use crate::{
    Db, Error, Result,
    value::{Columns, params},
};

/// The nth script takes a database to format n. A released one never changes.
pub const SCRIPTS: &[&str] = &[include_str!("../migrations/1.sql")];

/// All in one transaction, and one process at a time, so that replicas can start together.
pub async fn migrate(mut tx: Db) -> Result<()> {
    tx.take_turn("migrations").await?;
    tx.execute("CREATE TABLE IF NOT EXISTS formats (format BIGINT NOT NULL)", params![]).await?;
    let newest: Option<u32> =
        tx.one("SELECT max(format) FROM formats", params![], Columns::get).await?;
    let (found, known) = (newest.unwrap_or(0), SCRIPTS.len() as u32);
    if found > known {
        return Err(Error::TooNew { found, known });
    }
    for format in found + 1..=known {
        let script = tx.dialect.translate(SCRIPTS[format as usize - 1]);
        tx.link.run_script(&script).await?;
        tx.execute("INSERT INTO formats VALUES (?)", params![format]).await?;
    }
    tx.commit().await
}
