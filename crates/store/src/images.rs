//! Images, by the hash of their bytes.

use lathe_domain::id::ImageId;

use crate::{
    Db, Result,
    db::list,
    value::{Columns, params},
};

impl Db {
    pub async fn save_image(&mut self, bytes: &[u8]) -> Result<ImageId> {
        let id = ImageId::of(bytes);
        let sql = "INSERT INTO images (project, id, bytes) VALUES (:project, ?, ?)
            ON CONFLICT DO NOTHING";
        self.execute(sql, params![id, bytes]).await?;
        Ok(id)
    }

    pub async fn image(&mut self, id: ImageId) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT bytes FROM images WHERE project = :project AND id = ?";
        self.first(sql, params![id], Columns::get).await
    }

    /// The images of `ids` that are not stored.
    pub async fn missing_images(&mut self, ids: &[ImageId]) -> Result<Vec<ImageId>> {
        let mut missing = Vec::new();
        for ids in ids.chunks(512) {
            let (marks, params) = list(ids);
            let sql = format!("SELECT id FROM images WHERE project = :project AND id IN ({marks})");
            let stored: Vec<ImageId> = self.all(&sql, params, Columns::get).await?;
            missing.extend(ids.iter().filter(|id| !stored.contains(id)));
        }
        Ok(missing)
    }
}
