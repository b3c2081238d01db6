//! Datasets, which arrive in batches and exist only once they are whole.

use std::ops::Range;

use lathe_domain::{
    Timestamp,
    dataset::{Dataset, Row},
    id::DatasetId,
};

use crate::{
    Db, Error, Result,
    db::prefix_match,
    value::{Columns, json, params},
};

/// An upload that has been silent for this long has lost its process.
const ABANDONED_MS: i64 = 60 * 60 * 1000;

/// A dataset on its way in.
#[derive(Clone, Copy, Debug)]
pub struct Upload {
    seq: i64,
    rows: u32,
}

#[derive(Clone, Debug)]
pub struct ListedDataset {
    pub seq: i64,
    pub dataset: Dataset,
    pub uploaded_at: Timestamp,
    /// The root runs that use it.
    pub runs: u32,
}

impl Db {
    pub async fn start_upload(&mut self) -> Result<Upload> {
        let sql = "SELECT seq FROM datasets WHERE project = :project AND id IS NULL
            AND touched_at < {now} - ?";
        for seq in self.all(sql, params![ABANDONED_MS], Columns::get).await? {
            self.discard_upload(Upload { seq, rows: 0 }).await?;
        }
        let sql = "INSERT INTO datasets (project, touched_at) VALUES (:project, {now})
                   RETURNING seq";
        Ok(Upload { seq: self.one(sql, params![], Columns::get).await?, rows: 0 })
    }

    /// `rows` are JSON objects.
    pub async fn append_rows(&mut self, upload: &mut Upload, rows: Vec<String>) -> Result<()> {
        let sql = "UPDATE datasets SET touched_at = {now} WHERE project = :project AND seq = ?
            AND id IS NULL";
        if self.execute(sql, params![upload.seq]).await? == 0 {
            return Err(Error::UploadStalled);
        }
        let row = |fields| {
            upload.rows += 1;
            params![upload.seq, upload.rows, fields]
        };
        let rows = rows.into_iter().map(row).collect();
        let sql = "INSERT INTO dataset_rows (project, dataset, number, fields) VALUES {rows}";
        self.insert(sql, rows).await
    }

    /// If the same rows are here already, those stay and these go. If they have been deleted,
    /// these take their place, for the runs that still refer to them.
    pub async fn finish_upload(&mut self, upload: Upload, dataset: &Dataset) -> Result<()> {
        self.take_turn(&dataset.id.to_string()).await?;
        let is_whole = self.dataset(dataset.id).await?.is_some();
        let sql = "UPDATE datasets SET deleted = 0, touched_at = {now} WHERE project = :project
            AND id = ? RETURNING seq";
        if let Some(known) = self.first(sql, params![dataset.id], Columns::get::<i64>).await? {
            if !is_whole {
                let sql = "UPDATE dataset_rows SET dataset = ? WHERE project = :project
                    AND dataset = ?";
                self.execute(sql, params![known, upload.seq]).await?;
            }
            return self.discard_upload(upload).await;
        }
        let sql = "UPDATE datasets SET id = ?, columns = ?, row_count = ? WHERE project = :project
            AND seq = ?";
        let params = params![dataset.id, json(&dataset.columns)?, dataset.rows, upload.seq];
        self.execute(sql, params).await.map(drop)
    }

    pub async fn discard_upload(&mut self, upload: Upload) -> Result<()> {
        let sql = "DELETE FROM datasets WHERE project = :project AND seq = ? AND id IS NULL";
        if self.execute(sql, params![upload.seq]).await? > 0 {
            self.execute(
                "DELETE FROM dataset_rows WHERE project = :project AND dataset = ?",
                params![upload.seq],
            )
            .await?;
        }
        Ok(())
    }

    pub async fn dataset(&mut self, id: DatasetId) -> Result<Option<Dataset>> {
        let sql = "SELECT columns, row_count FROM datasets WHERE project = :project AND id = ?
            AND deleted = 0";
        self.first(sql, params![id], |row| {
            Ok(Dataset { id, columns: row.json()?, rows: row.get()? })
        })
        .await
    }

    /// Newest first, from the one below `before`.
    pub async fn datasets(
        &mut self,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<ListedDataset>> {
        let sql = "SELECT seq, id, columns, row_count, touched_at, (SELECT count(*) FROM uses
            WHERE project = :project AND dataset = datasets.id) FROM datasets
            WHERE project = :project AND id IS NOT NULL AND deleted = 0 AND seq < ?
            ORDER BY seq DESC LIMIT ?";
        self.all(sql, params![before.unwrap_or(i64::MAX), limit], |row| {
            let seq = row.get()?;
            let dataset = Dataset { id: row.get()?, columns: row.json()?, rows: row.get()? };
            Ok(ListedDataset { seq, dataset, uploaded_at: row.get()?, runs: row.get()? })
        })
        .await
    }

    /// At most two, which is enough to tell whether the prefix is unique.
    pub async fn find_datasets(&mut self, prefix: &str) -> Result<Vec<DatasetId>> {
        let sql = "SELECT id FROM datasets WHERE project = :project AND id LIKE ?
            AND deleted = 0 LIMIT 2";
        self.all(sql, prefix_match(prefix), Columns::get).await
    }

    /// These rows, counted from 0, each with its number, which counts from 1.
    pub async fn dataset_rows(
        &mut self,
        id: DatasetId,
        rows: Range<u32>,
    ) -> Result<Vec<(u32, Row)>> {
        let sql = "SELECT number, fields FROM dataset_rows WHERE project = :project AND dataset =
            (SELECT seq FROM datasets WHERE project = :project AND id = ?) AND number > ?
            AND number <= ? ORDER BY number";
        self.all(sql, params![id, rows.start, rows.end], |row| Ok((row.get()?, row.json()?))).await
    }

    pub(crate) async fn dataset_seq(&mut self, id: DatasetId) -> Result<i64> {
        let sql = "SELECT seq FROM datasets WHERE project = :project AND id = ?";
        self.first(sql, params![id], Columns::get).await?.ok_or(Error::RowsDeleted)
    }
}
