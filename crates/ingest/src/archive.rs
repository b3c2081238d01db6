//! A ZIP of one file of rows, and the images that it names.

use std::{
    collections::HashMap,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use lathe_domain::{dataset::MAX_DATASET_BYTES, invalid::listed, text::clip};
use parking_lot::Mutex;
use tempfile::TempDir;
use zip::ZipArchive;

use crate::fault::{Fault, Reading};

const MAX_ENTRIES: usize = 500_000;
const TABLES: [&str; 7] = ["csv", "tsv", "json", "jsonl", "ndjson", "parquet", "xlsx"];

/// The archives that a job's files are. Clones share them, so each is unpacked once, into a folder
/// that goes with the last clone.
#[derive(Clone, Debug, Default)]
pub struct Archives(Arc<Mutex<HashMap<PathBuf, (TempDir, PathBuf)>>>);

impl Archives {
    /// The file that holds the rows: `path` itself, unless that is an archive.
    pub(crate) fn table(&self, path: &Path, member: Option<&str>) -> Reading<PathBuf> {
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip")) {
            return Ok(path.into());
        }
        let mut unpacked = self.0.lock();
        if !unpacked.contains_key(path) {
            unpacked.insert(path.into(), unpack(path, member)?);
        }
        Ok(unpacked[path].1.clone())
    }
}

fn unpack(path: &Path, member: Option<&str>) -> Reading<(TempDir, PathBuf)> {
    let mut archive = ZipArchive::new(File::open(path)?).map_err(damaged)?;
    let files = files(&mut archive)?;
    let table = table(&files, member)?;
    let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
    for (index, name) in &files {
        let (entry, place) = (archive.by_index(*index).map_err(damaged)?, folder.path().join(name));
        fs::create_dir_all(place.parent().unwrap_or(folder.path()))?;
        let size = entry.size();
        // The limit was held against the sizes that the archive declares, which may be lies.
        if io::copy(&mut entry.take(size + 1), &mut File::create_new(place)?).map_err(damaged)?
            > size
        {
            return Err(damaged("a file is larger than it says"));
        }
    }
    let table = folder.path().join(table);
    Ok((folder, table))
}

/// The files to unpack, each with its index. All is checked before a byte is written.
fn files(archive: &mut ZipArchive<File>) -> Reading<Vec<(usize, PathBuf)>> {
    if archive.len() > MAX_ENTRIES {
        return Err(Fault::new(format!("the archive has over {MAX_ENTRIES} files; use a sample")));
    }
    let (mut files, mut bytes) = (Vec::new(), 0_u64);
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(damaged)?;
        let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
        if entry.is_symlink()
            || name.starts_with('/')
            || name.split('/').any(|step| step == ".." || step.ends_with(':'))
        {
            return Err(Fault::new(format!(
                "\"{}\" leads outside the archive; pack it again without that",
                clip(&name, 80)
            )));
        }
        bytes = bytes.saturating_add(entry.size());
        if bytes > MAX_DATASET_BYTES {
            return Err(Fault::new(format!(
                "the archive unpacks to more than {} GiB; use a sample",
                MAX_DATASET_BYTES >> 30
            )));
        }
        // A Mac adds a hidden twin of every file.
        let is_hidden = name
            .split('/')
            .any(|step| step == "__MACOSX" || step.len() > 1 && step.starts_with('.'));
        files.extend(
            entry
                .enclosed_name()
                .filter(|_| entry.is_file() && !is_hidden)
                .map(|name| (index, name)),
        );
    }
    Ok(files)
}

fn table<'a>(files: &'a [(usize, PathBuf)], member: Option<&str>) -> Reading<&'a Path> {
    let is_table = |name: &&Path| {
        name.extension().is_some_and(|own| TABLES.iter().any(|it| own.eq_ignore_ascii_case(it)))
    };
    let all = files.iter().map(|(_, name)| name.as_path());
    let tables: Vec<_> = all.clone().filter(is_table).collect();
    // A job's files share one `member`, which an archive with a single table has no need of.
    let named: Vec<_> = all.filter(|name| member.is_some_and(|it| name.ends_with(it))).collect();
    let chosen = if named.is_empty() { tables.clone() } else { named };
    match (&chosen[..], Vec::from_iter(tables.iter().map(|name| name.to_string_lossy()))) {
        ([only], _) => Ok(only),
        (_, names) if names.is_empty() => Err(Fault::new(
            "the archive holds no file of rows; add one, such as a CSV that names each image and \
             its label",
        )),
        (_, names) => Err(Fault::new(format!(
            "set dataset.member to the file that holds the rows, among {}",
            listed(&names)
        ))),
    }
}

fn damaged(cause: impl ToString) -> Fault {
    Fault::new(format!(
        "cannot unpack this ZIP ({}); pack it again, without a password",
        clip(&cause.to_string(), 120)
    ))
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use zip::{ZipWriter, write::SimpleFileOptions};

    use crate::{Layout, testing::*};

    const ROWS: &[u8] = b"text,label\nhi,a\nho,b\n";

    fn zipped(files: &[(&str, &[u8])]) -> Vec<u8> {
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, bytes) in files {
            writer.start_file(*name, SimpleFileOptions::default()).unwrap();
            writer.write_all(bytes).unwrap();
        }
        writer.finish().unwrap().into_inner()
    }

    /// The archive with each file declared to unpack to so many bytes.
    fn declaring(mut archive: Vec<u8>, size: u32) -> Vec<u8> {
        for at in 0..archive.len() {
            if archive[at..].starts_with(b"PK\x01\x02") {
                archive[at + 24..at + 28].copy_from_slice(&size.to_le_bytes());
            }
        }
        archive
    }

    #[test]
    fn the_rows_name_images_beside_them() {
        let table = b"photo,label\nimages/1.png,a\n";
        let archive = zipped(&[
            ("set/rows.csv", table),
            ("__MACOSX/set/._rows.csv", b"\0"),
            ("set/images/1.png", &png()),
        ]);
        let mut options = job();
        options.image_cache.columns = vec!["photo".into()];
        load("a.zip", archive, &options).unwrap();
        assert_eq!(std::fs::read(&options.image_cache.files()[0]).unwrap(), png());
    }

    #[test]
    fn one_of_several_tables_must_be_named() {
        let archive = zipped(&[("train.csv", ROWS), ("test.csv", b"")]);
        assert_refused("a.zip", &archive, "dataset.member");
        let options = laid_out(Layout { member: Some("train.csv".into()), ..Layout::default() });
        assert_eq!(load("a.zip", archive, &options).unwrap().rows, clean());
    }

    #[test]
    fn a_path_outside_or_a_false_size_is_refused() {
        for name in ["../up.png", "/etc/x", "a\\..\\..\\b", "C:/x"] {
            assert_refused("a.zip", zipped(&[("rows.csv", ROWS), (name, b"")]), "leads outside");
        }
        let archive = zipped(&[("rows.csv", ROWS), ("a.png", b"123456")]);
        assert_refused("a.zip", declaring(archive.clone(), 3 << 30), "unpacks to more than 4 GiB");
        assert_refused("a.zip", declaring(archive, 2), "cannot unpack");
    }
}
