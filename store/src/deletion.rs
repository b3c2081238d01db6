//! Deleting runs and datasets.

use std::collections::HashSet;

use lathe_domain::{
    Timestamp,
    dataset::image::Image,
    id::{DatasetId, ImageId, RunId},
};

use crate::{
    Db, Result,
    confine::{TABLES, Tie},
    value::{Columns, params},
};

const FINISHED: &str = "state IN ('completed', 'cancelled')";
const ROWS_A_PAGE: u32 = 1_000;

impl Db {
    /// Whoever sets a run going and whoever deletes a dataset take turns.
    pub async fn take_turn_at_runs(&mut self) -> Result<()> {
        self.take_turn("runs").await
    }

    /// All of a tree but the versions that it made. The caller holds the [lock](Db::lock).
    pub async fn delete_tree(&mut self, root: RunId) -> Result<()> {
        let unlisted = [("cells", Tie::RunSeq("run")), ("requests", Tie::Run("run"))];
        for &(table, tie) in TABLES.iter().chain(&unlisted) {
            let (column, key) = match tie {
                Tie::Run(column) => (column, "id"),
                Tie::RunSeq(column) => (column, "seq"),
                Tie::Owned | Tie::Listed | Tie::Indirect => continue,
            };
            let sql = format!(
                "DELETE FROM {table} WHERE {column} IN (SELECT {key} FROM runs WHERE root = ?)"
            );
            self.execute(&sql, params![root]).await?;
        }
        self.execute("DELETE FROM runs WHERE root = ?", params![root]).await.map(drop)
    }

    /// Root runs that have finished, and have not changed since.
    pub async fn finished_before(&mut self, time: Timestamp) -> Result<Vec<RunId>> {
        let sql =
            format!("SELECT id FROM runs WHERE parent IS NULL AND {FINISHED} AND updated_at < ?");
        self.all(&sql, params![time], Columns::get).await
    }

    /// Datasets that no run uses, and that have not been uploaded since.
    pub async fn unused_since(&mut self, time: Timestamp) -> Result<Vec<DatasetId>> {
        let sql = "SELECT id FROM datasets WHERE id IS NOT NULL AND touched_at < ?
                   AND NOT EXISTS (SELECT 1 FROM uses WHERE dataset = datasets.id)";
        self.all(sql, params![time], Columns::get).await
    }

    pub async fn unfinished_user(&mut self, id: DatasetId) -> Result<Option<RunId>> {
        let sql = format!(
            "SELECT run FROM uses JOIN runs ON runs.id = run WHERE dataset = ? AND NOT {FINISHED}
             LIMIT 1"
        );
        self.first(&sql, params![id], Columns::get).await
    }

    /// An unfinished comparison that has yet to charge its methods for replies of this tree.
    pub async fn unfinished_borrower(&mut self, root: RunId) -> Result<Option<RunId>> {
        let sql = format!(
            "SELECT runs.root FROM loans JOIN runs ON runs.id = loans.run
             JOIN calls ON calls.fingerprint = loans.fingerprint AND calls.receipt = loans.receipt
             WHERE calls.root = (SELECT seq FROM runs WHERE id = ?)
               AND runs.root IN (SELECT id FROM runs WHERE NOT {FINISHED}) LIMIT 1"
        );
        self.first(&sql, params![root], Columns::get).await
    }

    pub async fn lacks_rows(&mut self, root: RunId) -> Result<bool> {
        let sql = "SELECT count(*) FROM uses WHERE run = ? AND NOT EXISTS
                   (SELECT 1 FROM datasets WHERE id = uses.dataset AND deleted = 0)";
        self.one(sql, params![root], Columns::get).await
    }

    /// Its rows go, with the images that only they hold. How it was split stays for as long as a
    /// run refers to it, since that run's scores rest on it.
    pub async fn delete_dataset(&mut self, id: DatasetId) -> Result<()> {
        self.take_turn(&id.to_string()).await?;
        self.delete_own_images(id).await?;
        let seq = self.dataset_seq(id).await?;
        self.execute("DELETE FROM dataset_rows WHERE dataset = ?", params![seq]).await?;
        self.execute("UPDATE datasets SET deleted = 1 WHERE seq = ?", params![seq]).await?;

        let sql = "DELETE FROM datasets WHERE seq = ?
                   AND NOT EXISTS (SELECT 1 FROM uses WHERE dataset = datasets.id)";
        if self.execute(sql, params![seq]).await? > 0 {
            let sql =
                "DELETE FROM splits WHERE seq IN (SELECT split FROM members WHERE dataset = ?)
                       RETURNING seq";
            for split in self.all(sql, params![seq], Columns::get::<i64>).await? {
                self.execute("DELETE FROM members WHERE split = ?", params![split]).await?;
            }
        }
        Ok(())
    }

    async fn delete_own_images(&mut self, id: DatasetId) -> Result<()> {
        if self
            .first("SELECT id FROM images LIMIT 1", params![], Columns::get::<ImageId>)
            .await?
            .is_none()
        {
            return Ok(());
        }
        let mut own = self.images_in(id).await?;
        for other in self.datasets(None, u32::MAX).await? {
            if other.dataset.id != id && !own.is_empty() {
                own = &own - &self.images_in(other.dataset.id).await?;
            }
        }
        // A version's worked examples may show one.
        let sql = "DELETE FROM images WHERE id = ?
                   AND NOT EXISTS (SELECT 1 FROM versions WHERE version LIKE ?)";
        for image in own {
            self.execute(sql, params![image, format!("%{image}%")]).await?;
        }
        Ok(())
    }

    async fn images_in(&mut self, id: DatasetId) -> Result<HashSet<ImageId>> {
        let rows = self.dataset(id).await?.map_or(0, |dataset| dataset.rows);
        let mut images = HashSet::new();
        for after in (0..rows).step_by(ROWS_A_PAGE as usize) {
            let page = self.dataset_rows(id, after, ROWS_A_PAGE).await?;
            let values = page.iter().flat_map(|(_, row)| row.values());
            images.extend(values.flat_map(Image::all_in).flatten().filter_map(|it| match it {
                Image::Stored(id) => Some(id),
                Image::Url(_) => None,
            }));
        }
        Ok(images)
    }
}
