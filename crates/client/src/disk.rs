//! Writing a user's files, on a disk that may fill.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

/// Leaves either the whole file or what was there before.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mode = match fs::symlink_metadata(path) {
        // A link or a device, like /dev/stdout, must stay what it is.
        Ok(found) if !found.is_file() => return fs::write(path, contents),
        Ok(found) => found.permissions(),
        Err(_) => PermissionsExt::from_mode(0o666),
    };
    let folder = path.with_file_name(".");
    let draft = tempfile::Builder::new().permissions(mode).tempfile_in(folder);
    // Its errors name the draft, which means nothing to the user.
    let mut draft = draft.map_err(|error| error.kind())?;
    draft.as_file_mut().write_all(contents)?;
    draft.persist(path).map(drop).map_err(|it| it.error)
}

pub fn is_full(error: &io::Error) -> bool {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

/// Why a write failed, and what to do about it.
pub fn explain(error: &io::Error) -> String {
    let remedy = match error.kind() {
        _ if is_full(error) => "make room on the disk",
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => "make the folder writable",
        ErrorKind::NotFound => return "its folder does not exist; make that".into(),
        _ => "check the path",
    };
    format!("{error}; {remedy}")
}
