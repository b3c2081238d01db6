//! `lathe backup` and `restore`. Each writes beside its target and then renames, so that no half
//! of a database is ever found in its place.

use std::{fmt::Display, fs, io, path::Path};

use lathe_store::Store;
use serde_json::json;
use tempfile::NamedTempFile;

use super::show;
use crate::{
    failure::{Failure, Result},
    global::Global,
};

pub fn back_up(global: &Global, file: &Path) -> Result<()> {
    let folder = data_dir(global)?;
    if !global.folder().has_database() {
        let folder = folder.display();
        return Err(Failure::input(format!("there is no data in {folder}; see --data-dir")));
    } else if file.exists() {
        return Err(Failure::input(format!("{} exists; name a new file", file.display())));
    }
    let failed =
        |error: &dyn Display| Failure::other(format!("cannot write {}: {error}", file.display()));
    let copy = NamedTempFile::new_in(file.with_file_name(".")).map_err(|error| failed(&error))?;
    Store::back_up(&global.folder().database(), copy.path()).map_err(Failure::other)?;
    copy.as_file().sync_all().map_err(|error| failed(&error))?;
    copy.persist_noclobber(file).map_err(|error| failed(&error))?;
    show(global, &json!({"path": file}), &format!("Wrote {}.", file.display()))
}

pub fn restore(global: &Global, file: &Path) -> Result<()> {
    let (folder, name) = (data_dir(global)?, file.display());
    if global.folder().has_database() {
        let folder = folder.display();
        return Err(Failure::input(format!(
            "{folder} holds data; move it, or give another --data-dir"
        )));
    }
    let unfit = |error| Failure::input(format!("{name} is no backup that can be used: {error}"));
    Store::check_backup(file).map_err(unfit)?;
    let put_back = || {
        global.folder().make()?;
        // The log of a database that was removed would be replayed into this one.
        let database = global.folder().database();
        for leftover in ["db-wal", "db-shm"] {
            let _ = fs::remove_file(database.with_extension(leftover));
        }
        let mut copy = NamedTempFile::new_in(folder)?;
        io::copy(&mut fs::File::open(file)?, &mut copy)?;
        copy.as_file().sync_all()?;
        copy.persist_noclobber(database).map_err(|it| it.error)
    };
    put_back()
        .map_err(|error| Failure::other(format!("cannot fill {}: {error}", folder.display())))?;
    show(global, &json!({"data_dir": folder}), &format!("Restored {name} to {}.", folder.display()))
}

fn data_dir(global: &Global) -> Result<&Path> {
    let message = "this is for a data folder, so leave out --server; a cluster's database is \
                   copied with pg_dump and pg_restore";
    global.server().map_or(Ok(global.data_dir.as_path()), |_| Err(Failure::input(message)))
}
