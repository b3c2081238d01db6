//! `lathe export --format artifacts`.

use std::{
    fs, io,
    path::{Component, Path},
};

use lathe_proto::v1;
use serde_json::json;

use crate::{
    client::{Client, call},
    display::{line, log::note, text::many},
    failure::{Failure, Result},
};

const MANIFEST: &str = "manifest.json";

/// As files in `folder`, or else as a JSON object a line. The manifest comes first.
pub async fn export(client: &Client, run: &v1::Run, folder: Option<&Path>) -> Result<()> {
    let artifacts = list(client, &run.id).await?;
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
        let written = many(artifacts.len() as u64, "artifact");
        note(&format!("Wrote {written} and {MANIFEST} to {}.", folder.display()));
    }
    Ok(())
}

async fn list(client: &Client, run: &str) -> Result<Vec<v1::Artifact>> {
    let mut request = v1::ListArtifactsRequest { run: run.into(), ..Default::default() };
    let mut artifacts = Vec::new();
    loop {
        let page = call!(client, list_artifacts, request.clone()).await?;
        artifacts.extend(page.artifacts);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(artifacts);
        }
    }
}

/// The name comes from a server, which has no say outside the folder.
fn write(folder: &Path, name: &str, text: &str) -> Result<()> {
    if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(Failure::other(format!("the artifact \"{name}\" has no usable name")));
    }
    let path = folder.join(name);
    let written = fs::create_dir_all(path.parent().unwrap_or(folder));
    let written = written.and_then(|()| fs::write(&path, text));
    written.map_err(|error| Failure::other(format!("cannot write {}: {error}", path.display())))
}
