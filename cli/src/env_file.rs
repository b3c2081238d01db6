//! Keys from a `.env` file beside the job file.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use lathe_llm::Keys;

use crate::{
    data_folder::ENV_FILES,
    display::log,
    failure::{Failure, Result},
    global::Global,
};

pub fn beside(job: &Path) -> PathBuf {
    job.with_file_name(".env")
}

/// No file means no keys. So does a server, whose workers have their own.
pub fn read(global: &Global, path: &Path) -> Result<Keys> {
    // A Python environment is often a folder of this name.
    if global.server().is_some() || !path.is_file() {
        return Ok(Keys::default());
    }
    let bytes = fs::read(path);
    let bytes = bytes.map_err(|error| Failure::input(format!("{}: {error}", path.display())))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    // The file may serve other programs too. Their lines are not quoted, as they may hold keys.
    let (variables, unread): (Vec<_>, Vec<_>) =
        dotenvy::from_read_iter(text.as_bytes()).partition(|it| it.is_ok());
    if !unread.is_empty() {
        log::warning(&format!(
            "{}: skipped what is not written as NAME=value or NAME='value'",
            path.display()
        ));
    }
    Ok(variables.into_iter().flatten().collect())
}

/// Notes the file's place, never its keys, since `lathe resume` is given no job file. That
/// is the job's folder, whether or not the file is there.
pub fn remember(global: &Global, run: &str, path: &Path) {
    if global.server().is_none()
        && let Ok(path) = std::path::absolute(path)
    {
        // Without the note, a resume only has to be given the key.
        let _ = global
            .folder()
            .make_within(ENV_FILES)
            .and_then(|folder| fs::write(folder.join(run), path.as_os_str().as_bytes()));
    }
}

/// The place that was noted for a run, else the one in this folder.
pub fn noted(global: &Global, run: &str) -> PathBuf {
    let noted = fs::read(global.data_dir.join(ENV_FILES).join(run));
    noted.map_or(".env".into(), |bytes| std::ffi::OsStr::from_bytes(&bytes).into())
}

/// The file that a run was last started with, else the one in this folder.
pub fn of_run(global: &Global, run: &str) -> PathBuf {
    Some(noted(global, run)).filter(|path| path.is_file()).unwrap_or(".env".into())
}
