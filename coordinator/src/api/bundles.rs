//! Taking a version out of its store as a bundle, and into another.

use futures::{StreamExt, stream::BoxStream};
use lathe_domain::{
    bundle::{self, Bundle, Picture, Seen},
    invalid::Invalid,
    version::Version,
};
use lathe_proto::v1;
use lathe_store::Db;
use tonic::{Status, Streaming};

use crate::{
    api::ProjectApi,
    error::{Result, find_version},
};

const PIECE_BYTES: usize = 1 << 20;

pub type Pieces = BoxStream<'static, Result<v1::ExportBundleResponse, Status>>;

/// All that it takes to answer a row.
pub async fn gather(db: &mut Db, version: Version) -> Result<Bundle> {
    let pool = match &version.prompt.retrieval {
        Some(retrieval) => db.pool_rows(retrieval.pool.id, 0..retrieval.pool.rows).await?,
        None => Vec::new(),
    };
    let mut images = Vec::new();
    for id in Vec::from_iter(version.images()) {
        images.extend(db.image(id).await?.map(Picture));
    }
    Ok(Bundle { version, pool, images, seen: Vec::new() })
}

impl ProjectApi {
    pub async fn bundle(&self, id: &str) -> Result<Pieces> {
        let mut db = self.store.read().await?;
        let version = find_version(&mut db, id).await?.version;
        let mut bundle = gather(&mut db, version).await?;
        for (number, marks) in db.records_marked(&bundle.version.marks()).await? {
            bundle.seen.push(Seen::new(&db.seen_rows(number).await?.0, &marks));
        }
        let file = bundle.write().map_err(|why| Invalid::new("version", why))?;
        let pieces = file
            .as_bytes()
            .chunks(PIECE_BYTES)
            .map(|piece| v1::ExportBundleResponse { piece: piece.into() });
        Ok(futures::stream::iter(Vec::from_iter(pieces)).map(Ok).boxed())
    }

    pub async fn unbundle(
        &self,
        mut pieces: Streaming<v1::ImportBundleRequest>,
    ) -> Result<v1::Version> {
        let mut file = Vec::new();
        while let Some(v1::ImportBundleRequest { piece }) = pieces.message().await? {
            file.extend(piece);
            if file.len() > bundle::MAX_BYTES {
                return Err(Invalid::new(
                    "bundle",
                    format!("it is larger than {} MiB", bundle::MAX_BYTES >> 20),
                )
                .into());
            }
        }
        let bundle = Bundle::read(&String::from_utf8_lossy(&file))
            .map_err(|why| Invalid::new("bundle", why))?;

        let mut tx = self.store.begin().await?;
        let own = tx.stored_version(bundle.version.id).await?;
        let is_known = own.is_some_and(|own| bundle.is(&own));
        let Bundle { version, pool, images, seen } =
            if is_known { bundle } else { bundle.identified() };
        if let Some(retrieval) = &version.prompt.retrieval {
            tx.save_pool(retrieval.pool.id, &pool).await?;
        }
        for Picture(bytes) in images {
            tx.save_image(&bytes).await?;
        }
        tx.freeze(&version).await?;
        for (rows, marks) in Vec::from_iter(seen.iter().filter_map(Seen::read)) {
            tx.add_seen_rows(&rows, &[], &marks).await?;
        }
        let id = version.id.to_string();
        let stored = find_version(&mut tx, &id).await?;
        tx.commit().await?;
        Ok(lathe_proto::version(stored.number, stored.version))
    }
}
