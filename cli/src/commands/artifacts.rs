//! `lathe export --format artifacts`.

use std::{
    fs, io,
    path::{Component, Path},
};

use futures::TryStreamExt;
use lathe_proto::v1;
use serde_json::json;

use crate::{
    client::{Client, call, pages},
    disk,
    display::{line, log::note, text::count},
    failure::{Failure, Result},
};

const MANIFEST: &str = "manifest.json";

/// As files in `folder`, or else as a JSON object a line. The manifest comes first.
pub async fn export(client: &Client, run: &v1::Run, folder: Option<&Path>) -> Result<()> {
    let request = v1::ListArtifactsRequest { run: run.id.clone(), ..Default::default() };
    let artifacts =
        pages!(client, list_artifacts, request).map_ok(|it| it.artifacts).try_concat().await?;
    if artifacts.is_empty() {
        return Err(Failure::input("this run has no artifacts; give the id of a fusion"));
    }
    let manifest = json!({"run": run, "artifacts": artifacts});
    match folder {
        Some(folder) if fs::read_dir(folder).is_ok_and(|mut it| it.next().is_some()) => {
            return Err(Failure::input(format!("{} is not empty; name another", folder.display())));
        }
        Some(folder) => write(folder, MANIFEST, &format!("{manifest:#}\n"))?,
        None => line(&mut io::stdout(), &manifest.to_string())?,
    }
    for v1::Artifact { name, bytes, sha256 } in &artifacts {
        let request = v1::GetArtifactRequest { run: run.id.clone(), name: name.clone() };
        let text = call!(client, get_artifact, request).await?.text;
        match folder {
            Some(folder) => write(folder, name, &text)?,
            None => {
                let record = json!({"name": name, "bytes": bytes, "sha256": sha256, "text": text});
                line(&mut io::stdout(), &record.to_string())?;
            }
        }
    }
    if let Some(folder) = folder {
        let written = count(artifacts.len() as u64, "artifact");
        note(&format!("Wrote {written} and {MANIFEST} to {}.", folder.display()));
    }
    Ok(())
}

/// The name comes from a server, which has no say outside the folder.
fn write(folder: &Path, name: &str, text: &str) -> Result<()> {
    if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(Failure::other(format!("the artifact \"{name}\" has no usable name")));
    }
    let path = folder.join(name);
    let written = fs::create_dir_all(path.parent().unwrap_or(folder));
    let written = written.and_then(|()| disk::write(&path, text.as_bytes()));
    written.map_err(|error| {
        Failure::other(format!("cannot write {}: {}", path.display(), disk::explain(&error)))
    })
}
