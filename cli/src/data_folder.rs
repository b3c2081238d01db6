//! The folder where runs are kept when there is no server. It holds a copy of every dataset, so
//! it is its owner's alone.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use lathe_client::disk;
use lathe_domain::text::short;

pub const ENV_FILES: &str = "env-files";
pub const LOCKS: &str = "locks";
pub const REPORTS: &str = "reports";
const DATABASE: &str = "lathe.db";
const IGNORE: &str = ".gitignore";
const CONTENTS: [&str; 6] = [DATABASE, "lathe.db-wal", "lathe.db-shm", ENV_FILES, LOCKS, REPORTS];

#[derive(Clone)]
pub struct DataFolder(pub PathBuf);

impl DataFolder {
    pub fn database(&self) -> PathBuf {
        self.0.join(DATABASE)
    }

    pub fn has_database(&self) -> bool {
        self.database().exists()
    }

    pub fn report(&self, run: &str) -> PathBuf {
        self.0.join(REPORTS).join(format!("{}.html", short(run)))
    }

    pub fn remove_report(&self, run: &str) -> io::Result<()> {
        match fs::remove_file(self.report(run)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Makes it, or closes one that exists to other accounts.
    pub fn make(&self) -> io::Result<()> {
        if self.0.exists() {
            return self.close_to_others();
        }
        self.0.parent().map_or(Ok(()), fs::create_dir_all)?;
        make_private(&self.0)?;
        let ignored = disk::write(&self.0.join(IGNORE), b"*\n");
        // So that the next try writes it, as it would not in a folder that exists.
        ignored.inspect_err(|_| drop(fs::remove_dir(&self.0)))
    }

    pub fn make_within(&self, name: &str) -> io::Result<PathBuf> {
        self.make()?;
        let folder = self.0.join(name);
        make_private(&folder).map(|()| folder)
    }

    /// The folder may be one that holds other things too, like a project's. Then only ours change.
    fn close_to_others(&self) -> io::Result<()> {
        let mut is_all_ours = true;
        for entry in fs::read_dir(&self.0)? {
            let name = entry?.file_name();
            is_all_ours &= name == IGNORE || CONTENTS.iter().any(|ours| name == *ours);
        }
        let contents = CONTENTS.iter().map(|name| self.0.join(name));
        let is_used = self.has_database();
        for path in contents.filter(|_| is_used).chain(is_all_ours.then(|| self.0.clone())) {
            // What is missing, or another's as a mounted volume is, stays as it is.
            let _ = fs::metadata(&path).and_then(|found| {
                fs::set_permissions(
                    &path,
                    Permissions::from_mode(found.permissions().mode() & 0o700),
                )
            });
        }
        Ok(())
    }
}

fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
