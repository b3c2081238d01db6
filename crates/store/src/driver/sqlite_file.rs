//! Whether a SQLite file is ours to write to, and what SQLite's errors say about it.

use std::{fs, os::unix::fs::OpenOptionsExt, path::Path};

use rusqlite::{Connection, ErrorCode, MAIN_DB, config::DbConfig, ffi};

use crate::{Error, Result, Trouble, format::check_format, value::damaged};

const READ_ONLY: Trouble = Trouble::ReadOnly("make the data folder and all in it writable");

/// SQLite would take an emptied file for a new one, and delete the log that is left of it.
pub fn check_size(path: &Path) -> Result<()> {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    match fs::metadata(log).is_ok_and(|it| it.len() > 0)
        && fs::metadata(path).is_ok_and(|it| it.len() == 0)
    {
        true => Err(damaged("its file is empty")),
        false => Ok(()),
    }
}

/// SQLite would let all read a new file, and gives its log the file's mode. If this fails, the file
/// exists, or SQLite says why it cannot.
pub fn create_private(path: &Path) {
    let _ = fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
}

/// Comes before anything is written, and leaves a file that it refuses as it was.
pub fn examine(connection: &Connection) -> Result<()> {
    if connection.is_readonly(MAIN_DB)? {
        return Err(READ_ONLY.into());
    }
    let keep_log =
        |keep| connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep);
    keep_log(true)?;
    if connection.query_row("SELECT count(*) > 0 FROM sqlite_schema", [], |row| row.get(0))? {
        check_format_of(connection)?;
    }
    keep_log(false)?;
    Ok(())
}

pub fn check_format_of(connection: &Connection) -> Result<()> {
    if !connection.table_exists(None, "formats")? {
        return Err(damaged("its file is another program's"));
    }
    check_format(connection.query_row("SELECT max(format) FROM formats", [], |row| row.get(0))?)
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let Some(ffi::Error { code, extended_code }) = error.sqlite_error().copied() else {
            return Self::Sqlite(error);
        };
        let is_write = [
            ffi::SQLITE_IOERR_WRITE,
            ffi::SQLITE_IOERR_FSYNC,
            ffi::SQLITE_IOERR_TRUNCATE,
            ffi::SQLITE_IOERR_SHMOPEN,
            ffi::SQLITE_IOERR_SHMSIZE,
        ]
        .contains(&extended_code);
        match code {
            ErrorCode::DiskFull => Trouble::Full("").into(),
            // SQLite does not say why the system refused.
            ErrorCode::SystemIoFailure if is_write => {
                Trouble::Full(", over a quota or failing").into()
            }
            ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied => {
                READ_ONLY.into()
            }
            ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase => damaged(error),
            _ => Self::Sqlite(error),
        }
    }
}
