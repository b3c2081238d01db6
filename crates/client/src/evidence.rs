//! Files and folders, as a fusion's documents.

use std::{
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
};

use ignore::WalkBuilder;
use lathe_ingest::text::read_to_string;
use lathe_proto::v1;
use lathe_workflows::fusion::{MAX_DOCUMENT_BYTES, MAX_DOCUMENTS, MAX_EVIDENCE_BYTES};

/// Adds a file, or every file in a folder. It is named by its path below `base`, and if it is
/// elsewhere by its last part, so that no model learns where things lie on this machine.
pub fn attach(spec: &mut v1::FusionSpec, base: &Path, path: &Path) -> Result<(), String> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    let name: PathBuf = match parts.clone().all(|part| matches!(part, Component::Normal(_))) {
        true => parts.collect(),
        false => path.file_name().unwrap_or_default().into(),
    };
    gather(spec, &base.join(path), &name)
}

/// Hidden files hold keys, what git ignores often does, and a link may lead anywhere. Those are
/// only named, as left out.
fn gather(spec: &mut v1::FusionSpec, root: &Path, name: &Path) -> Result<(), String> {
    let named = |path: &Path| match path.strip_prefix(root) {
        Ok(below) if below != Path::new("") => name.join(below).to_string_lossy().into_owned(),
        _ => name.to_string_lossy().into_owned(),
    };
    if !root.is_dir() {
        return add(spec, root, named(root));
    }
    let mut passed = BTreeSet::new();
    let mut walk = WalkBuilder::new(root);
    let walk = walk.require_git(false).git_global(false).sort_by_file_name(Ord::cmp);
    for entry in walk.filter_entry(|entry| !entry.path_is_symlink()).build() {
        let path = entry.map_err(|error| error.to_string())?.into_path();
        if path.is_dir() {
            passed.extend(
                fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()),
            );
        } else if path.is_file() {
            add(spec, &path, named(&path))?;
        } else {
            continue;
        }
        passed.remove(&path);
    }
    spec.left_out.extend(passed.iter().map(|path| named(path)));
    Ok(())
}

fn add(spec: &mut v1::FusionSpec, path: &Path, name: String) -> Result<(), String> {
    let text = read_to_string(path, MAX_DOCUMENT_BYTES as u64)?;
    spec.evidence.push(v1::Document { name, text });
    // Checked as it grows, or a home folder would be read to its end.
    let bytes: usize = spec.evidence.iter().map(|document| document.text.len()).sum();
    if bytes > MAX_EVIDENCE_BYTES || spec.evidence.len() > MAX_DOCUMENTS {
        let (path, most) = (path.display(), MAX_EVIDENCE_BYTES >> 20);
        return Err(format!(
            "{path}: this takes the evidence past {most} MiB in {MAX_DOCUMENTS} files; attach less"
        ));
    }
    Ok(())
}

#[test]
fn what_git_ignores_is_left_out_by_name() {
    let (folder, mut spec) = (tempfile::tempdir().unwrap(), v1::FusionSpec::default());
    for (name, text) in [(".gitignore", "*.pem"), ("a.txt", "a"), ("key.pem", "secret")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    attach(&mut spec, folder.path(), Path::new(".")).unwrap();
    assert_eq!(spec.evidence, [v1::Document { name: "a.txt".into(), text: "a".into() }]);
    assert_eq!(spec.left_out, [".gitignore", "key.pem"]);
}
