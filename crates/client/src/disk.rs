//! Writing a user's files, on a disk that may fill.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

/// Leaves either the whole file or what was there before.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    write_with(path, |file| file.write_all(contents))
}

/// The same, for contents that `fill` writes piece by piece.
pub fn write_with(
    path: &Path,
    fill: impl FnOnce(&mut fs::File) -> io::Result<()>,
) -> io::Result<()> {
    let Some(mut draft) = draft(path)? else { return fill(&mut fs::File::create(path)?) };
    fill(draft.as_file_mut())?;
    // The umask has narrowed the draft's mode, and must not narrow that of a file that exists.
    if let Ok(old) = fs::metadata(path) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|it| it.error)
}

/// Fails where a write would, unless that is for want of room.
pub fn check_writable(path: &Path) -> io::Result<()> {
    if path.is_dir() { Err(ErrorKind::IsADirectory.into()) } else { draft(path).map(drop) }
}

/// Nothing for a link or a device, like /dev/stdout, which must stay what it is.
fn draft(path: &Path) -> io::Result<Option<tempfile::NamedTempFile>> {
    let mode = match fs::symlink_metadata(path) {
        Ok(found) if !found.is_file() => return Ok(None),
        Ok(found) => found.permissions(),
        Err(_) => PermissionsExt::from_mode(0o666),
    };
    let draft = tempfile::Builder::new().permissions(mode).tempfile_in(path.with_file_name("."));
    // Its errors name the draft, which means nothing to the user.
    draft.map(Some).map_err(|error| error.kind().into())
}

pub fn is_full(error: &io::Error) -> bool {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

pub fn unwritable(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {}", path.display(), explain(error))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_keeps_a_mode_that_the_umask_would_narrow() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("prompt.txt");
        fs::write(&path, "old")?;
        fs::set_permissions(&path, PermissionsExt::from_mode(0o666))?;
        write(&path, b"new")?;
        assert_eq!(fs::metadata(&path)?.permissions().mode() & 0o777, 0o666);
        Ok(())
    }
}
