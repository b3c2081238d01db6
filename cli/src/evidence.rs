//! Files and folders, as a fusion's documents.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use lathe_domain::fusion::{MAX_DOCUMENT_BYTES, MAX_DOCUMENTS, MAX_EVIDENCE_BYTES};
use lathe_proto::v1;

use crate::dataset::text::read_to_string;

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

fn gather(spec: &mut v1::FusionSpec, path: &Path, name: &Path) -> Result<(), String> {
    let refusal = |why: &dyn std::fmt::Display| format!("{}: {why}", path.display());
    if !path.is_dir() {
        let text = read_to_string(path, MAX_DOCUMENT_BYTES as u64)?;
        spec.evidence.push(v1::Document { name: name.to_string_lossy().into(), text });
        // Checked as it grows, or a home folder would be read to its end.
        let bytes: usize = spec.evidence.iter().map(|it| it.text.len()).sum();
        if bytes > MAX_EVIDENCE_BYTES || spec.evidence.len() > MAX_DOCUMENTS {
            let most = format!("{} MiB in {MAX_DOCUMENTS} files", MAX_EVIDENCE_BYTES >> 20);
            return Err(refusal(&format!("this takes the evidence past {most}; attach less")));
        }
        return Ok(());
    }
    let entries = fs::read_dir(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.map_err(|error| refusal(&error))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let name = name.join(entry.file_name());
        // Hidden files hold keys, and a link may lead anywhere.
        let is_plain = entry.file_type().is_ok_and(|kind| kind.is_file() || kind.is_dir());
        if is_plain && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            gather(spec, &entry.path(), &name)?;
        } else {
            spec.left_out.push(name.to_string_lossy().into());
        }
    }
    Ok(())
}
