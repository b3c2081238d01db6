//! Bundles as files, and the ids that may stand for one.

use std::path::Path;

use lathe_domain::bundle::MAX_BYTES;
use lathe_proto::{error::as_invalid, v1};

use crate::{Client, Error, Notice, Notify, Result, call, export};

const PIECE_BYTES: usize = 1 << 20;

pub async fn export(client: &Client, version: &str) -> Result<String> {
    let mut pieces =
        call!(client, export_bundle, v1::ExportBundleRequest { version: version.into() }).await?;
    let mut file = Vec::new();
    while let Some(v1::ExportBundleResponse { piece }) = pieces.message().await? {
        file.extend(piece);
    }
    String::from_utf8(file).map_err(Error::other)
}

pub async fn import(client: &Client, path: &Path) -> Result<v1::Version> {
    let text = lathe_ingest::text::read_to_string(path, MAX_BYTES as u64).map_err(Error::input)?;
    let imported = client.0.retry(|transport| {
        let pieces = text
            .as_bytes()
            .chunks(PIECE_BYTES)
            .map(|piece| v1::ImportBundleRequest { piece: piece.into() });
        let (mut control, pieces) =
            (transport.control(), futures::stream::iter(Vec::from_iter(pieces)));
        async move { control.import_bundle(pieces).await }
    });
    let refusal = |status| match as_invalid(&status) {
        Some(invalid) => Error::input(format!("{}: {}", path.display(), invalid.message)),
        None => status.into(),
    };
    Ok(imported.await.map_err(refusal)?.version.unwrap_or_default())
}

/// A file that exists, or anything with a dot or a slash, which no id has.
pub fn is_path(id: &str) -> bool {
    Path::new(id).is_file() || id.contains(['.', '/'])
}

/// A run's result, a version, or the version of the bundle at this path.
pub async fn version(client: &Client, id: &str, notify: Notify<'_>) -> Result<v1::Version> {
    if !is_path(id) {
        return export::version(client, id).await;
    }
    let version = import(client, Path::new(id)).await?;
    if let Some(origin) = &version.origin {
        notify(Notice::Note(format!("The bundle's model is {} at {origin}.", version.model())));
    }
    Ok(version)
}
