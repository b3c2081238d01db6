//! A fusion's artifacts. The manifest comes first.

use std::{
    fs,
    path::{Component, Path},
};

use futures::TryStreamExt;
use lathe_domain::text::count;
use lathe_proto::v1;
use serde_json::json;

use super::EmitError;
use crate::{Client, Error, Notice, Notify, Result, call, disk, pages};

const MANIFEST: &str = "manifest.json";

/// A JSON object a line.
pub async fn artifacts<E: EmitError>(
    client: &Client,
    run: &v1::Run,
    mut emit: impl FnMut(&str) -> Result<(), E>,
) -> Result<(), E> {
    let artifacts = list(client, run).await?;
    emit(&json!({"run": run, "artifacts": artifacts}).to_string())?;
    for v1::Artifact { name, bytes, sha256 } in &artifacts {
        let text = text(client, run, name).await?;
        emit(&json!({"name": name, "bytes": bytes, "sha256": sha256, "text": text}).to_string())?;
    }
    Ok(())
}

/// Saves a run's artifacts as files in an empty folder.
pub async fn save_artifacts(
    client: &Client,
    run: &v1::Run,
    folder: &Path,
    notify: Notify<'_>,
) -> Result<()> {
    let artifacts = list(client, run).await?;
    if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::input(format!("{} is not empty; name another", folder.display())));
    }
    write(folder, MANIFEST, &format!("{:#}\n", json!({"run": run, "artifacts": artifacts})))?;
    for v1::Artifact { name, .. } in &artifacts {
        write(folder, name, &text(client, run, name).await?)?;
    }
    let written = count(artifacts.len() as u64, "artifact");
    notify(Notice::Note(format!("Wrote {written} and {MANIFEST} to {}.", folder.display())));
    Ok(())
}

async fn list(client: &Client, run: &v1::Run) -> Result<Vec<v1::Artifact>> {
    let request = v1::ListArtifactsRequest { run: run.id.clone(), ..Default::default() };
    let artifacts =
        pages!(client, list_artifacts, request).map_ok(|page| page.artifacts).try_concat().await?;
    if artifacts.is_empty() {
        return Err(Error::input("this run has no artifacts; give the id of a fusion"));
    }
    Ok(artifacts)
}

async fn text(client: &Client, run: &v1::Run, name: &str) -> Result<String> {
    let request = v1::GetArtifactRequest { run: run.id.clone(), name: name.into() };
    Ok(call!(client, get_artifact, request).await?.text)
}

/// The name comes from a server, which has no say outside the folder.
fn write(folder: &Path, name: &str, text: &str) -> Result<()> {
    if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(Error::other(format!("the artifact \"{name}\" has no usable name")));
    }
    let path = folder.join(name);
    let written = fs::create_dir_all(path.parent().unwrap_or(folder));
    let written = written.and_then(|()| disk::write(&path, text.as_bytes()));
    written.map_err(|error| Error::other(disk::unwritable(&path, &error)))
}
