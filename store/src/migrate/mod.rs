//! Bringing a database up to this version's format.

mod searches;

use crate::{
    Db, Result, Trouble,
    value::{Columns, params},
};

/// The nth script takes a database to format n. A released one never changes.
pub const SCRIPTS: &[&str] =
    &[include_str!("../../migrations/1.sql"), include_str!("../../migrations/2.sql")];
const KNOWN: u32 = SCRIPTS.len() as u32;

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
        searches::remember_all(&mut tx).await?;
        // Format 1 left deleted rows in the file.
        tx.owe_erasure().await?;
    }
    tx.commit().await
}

pub fn check_format(found: u32) -> Result<()> {
    if found > KNOWN { Err(Trouble::TooNew { found, known: KNOWN }.into()) } else { Ok(()) }
}

impl Db {
    pub(crate) async fn format(&mut self) -> Result<u32> {
        self.one("SELECT COALESCE(max(format), 0) FROM formats", params![], Columns::get).await
    }
}

#[test]
fn every_file_is_a_script() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/migrations");
    let files = (1..).map_while(|n| std::fs::read_to_string(format!("{folder}/{n}.sql")).ok());
    assert!(files.eq(SCRIPTS.iter().copied()), "add the new file to SCRIPTS");
}
