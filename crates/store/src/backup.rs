//! Copies of a SQLite database. PostgreSQL has its own tools for that.

use std::path::Path;

use crate::{
    Result, Store,
    driver::{sqlite, sqlite_file},
    value::damaged,
};

impl Store {
    /// Writes one moment of the database to a file that is new or empty, while others go on. It
    /// migrates nothing, so a copy that is made ahead of an upgrade still opens in the old release.
    pub fn back_up(database: &Path, file: &Path) -> Result<()> {
        sqlite_file::check_size(database)?;
        let original = sqlite::inspect(database)?;
        sqlite_file::check_format_of(&original)?;
        original.execute("VACUUM INTO ?", [&*file.to_string_lossy()])?;
        Ok(())
    }

    /// Whether the file is a whole database that this version can use. It is not changed.
    pub fn check_backup(file: &Path) -> Result<()> {
        let copy = sqlite::inspect(file)?;
        let finding: String = copy.query_row("PRAGMA integrity_check", [], |row| row.get(0))?;
        if finding != "ok" {
            return Err(damaged(finding));
        }
        sqlite_file::check_format_of(&copy)
    }
}
