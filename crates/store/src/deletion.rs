//! Deleting runs, versions and datasets.

use std::collections::HashSet;

use lathe_domain::{
    Timestamp,
    dataset::{Row, image::Image},
    id::{DatasetId, ImageId, RunId, VersionId},
    version::Version,
};

use crate::{
    Db, Result,
    dialect::Dialect,
    driver::sqlite::OWES_ERASURE,
    value::{Columns, params},
};

const FINISHED: &str = "state IN ('completed', 'cancelled')";
/// The tables whose rows go with their run, each with its column that holds the run's `id` or `seq`.
const OF_A_TREE: [(&str, &str, &str); 14] = [
    ("adaptations", "run", "id"),
    ("artifacts", "run", "id"),
    ("calls", "root", "seq"),
    ("cells", "run", "seq"),
    ("checkpoints", "run", "id"),
    ("events", "root", "id"),
    ("jobs", "run", "id"),
    ("cache_hits", "run", "id"),
    ("machines", "run", "id"),
    ("requests", "run", "id"),
    ("reservations", "root", "id"),
    ("search_log", "run", "id"),
    ("tasks", "root", "id"),
    ("uses", "run", "id"),
];
/// The other tables that hold a project's rows.
const OF_A_PROJECT: [&str; 24] = [
    "choices",
    "dataset_rows",
    "datasets",
    "expenses",
    "images",
    "labels",
    "looks",
    "members",
    "parts",
    "pool_rows",
    "projects",
    "registrations",
    "route_callers",
    "route_costs",
    "route_events",
    "route_requests",
    "route_tallies",
    "routes",
    "runs",
    "seen_by",
    "seen_rows",
    "splits",
    "tokens",
    "versions",
];

impl Db {
    /// The project, and all that it holds.
    pub async fn delete_project(&mut self) -> Result<()> {
        for table in OF_A_TREE.map(|it| it.0).into_iter().chain(OF_A_PROJECT) {
            let sql = format!("DELETE FROM {table} WHERE project = :project");
            self.execute(&sql, params![]).await?;
        }
        self.owe_erasure().await
    }

    /// Whoever sets a run going and whoever deletes a dataset take turns.
    pub async fn take_turn_at_runs(&mut self) -> Result<()> {
        self.take_turn("runs").await
    }

    /// All of a tree but the versions that it made. The caller holds the [lock](Db::lock).
    pub async fn delete_tree(&mut self, root: RunId) -> Result<()> {
        for (table, column, key) in OF_A_TREE {
            let sql = format!(
                "DELETE FROM {table} WHERE project = :project AND {column} IN (SELECT {key}
                 FROM runs WHERE project = :project AND root = ?)"
            );
            self.execute(&sql, params![root]).await?;
        }
        self.execute("DELETE FROM runs WHERE project = :project AND root = ?", params![root])
            .await?;
        self.owe_erasure().await
    }

    /// Leaves work for [`Store::erase_deleted`](crate::Store::erase_deleted).
    pub(crate) async fn owe_erasure(&mut self) -> Result<()> {
        match self.dialect {
            Dialect::Sqlite => self.link.run_script(OWES_ERASURE).await,
            Dialect::Postgres => Ok(()),
        }
    }

    /// A root whose tree has measured the version, or made it.
    pub async fn user_of_version(&mut self, id: VersionId) -> Result<Option<RunId>> {
        let sql = "SELECT root FROM runs JOIN machines ON machines.run = runs.id
            AND machines.project = :project WHERE runs.project = :project
            AND machine LIKE ? LIMIT 1";
        self.first(sql, params![format!("%{id}%")], Columns::get).await
    }

    /// With the images and the pool that only it has. What it has seen is remembered, as digests.
    pub async fn delete_version(&mut self, version: &Version) -> Result<()> {
        self.take_turn(&version.series).await?;
        let sql = "DELETE FROM choices WHERE project = :project AND version = ?";
        self.execute(sql, params![version.id]).await?;
        let sql = "DELETE FROM versions WHERE project = :project AND id = ?";
        self.execute(sql, params![version.id]).await?;
        let examples = version.prompt.examples.iter();
        self.delete_unused(examples.flat_map(|it| stored_images(&it.inputs)).collect()).await?;
        self.delete_unused_pools().await?;
        self.owe_erasure().await
    }

    /// The roots that have read the dataset.
    pub async fn users_of_dataset(&mut self, id: DatasetId) -> Result<Vec<RunId>> {
        let sql = "SELECT run FROM uses WHERE project = :project AND dataset = ?";
        self.all(sql, params![id], Columns::get).await
    }

    /// Root runs that have finished, and have not changed since.
    pub async fn finished_before(&mut self, time: Timestamp) -> Result<Vec<RunId>> {
        let sql = format!(
            "SELECT id FROM runs WHERE project = :project AND parent IS NULL AND {FINISHED}
                AND updated_at < ?"
        );
        self.all(&sql, params![time], Columns::get).await
    }

    /// Datasets that no run uses, and that have not been uploaded since.
    pub async fn unused_since(&mut self, time: Timestamp) -> Result<Vec<DatasetId>> {
        let sql = "SELECT id FROM datasets WHERE project = :project AND id IS NOT NULL
            AND touched_at < ? AND NOT EXISTS (SELECT 1 FROM uses WHERE project = :project
            AND dataset = datasets.id)";
        self.all(sql, params![time], Columns::get).await
    }

    pub async fn unfinished_user(&mut self, id: DatasetId) -> Result<Option<RunId>> {
        let sql = format!(
            "SELECT run FROM uses JOIN runs ON runs.id = run AND runs.project = :project
             WHERE uses.project = :project AND dataset = ? AND NOT {FINISHED} LIMIT 1"
        );
        self.first(&sql, params![id], Columns::get).await
    }

    /// An unfinished comparison that has yet to charge its methods for replies of this tree.
    pub async fn unfinished_borrower(&mut self, root: RunId) -> Result<Option<RunId>> {
        let sql = format!(
            "SELECT runs.root FROM cache_hits JOIN runs ON runs.id = cache_hits.run
             AND runs.project = :project JOIN calls ON calls.fingerprint = cache_hits.fingerprint
             AND calls.receipt = cache_hits.receipt WHERE cache_hits.project = :project
             AND calls.project = :project AND calls.root = (SELECT seq FROM runs
             WHERE project = :project AND id = ?) AND runs.root IN (SELECT id FROM runs
             WHERE project = :project AND NOT {FINISHED}) LIMIT 1"
        );
        self.first(&sql, params![root], Columns::get).await
    }

    pub async fn lacks_rows(&mut self, root: RunId) -> Result<bool> {
        let sql = "SELECT count(*) FROM uses WHERE project = :project AND run = ? AND NOT EXISTS
            (SELECT 1 FROM datasets WHERE project = :project AND id = uses.dataset
            AND deleted = 0)";
        self.one(sql, params![root], Columns::get).await
    }

    /// Deletes a dataset. Its rows go, with the images that only they hold. How it was split stays
    /// for as long as a run refers to it, since that run's scores rest on it.
    pub async fn delete_dataset(&mut self, id: DatasetId) -> Result<()> {
        self.take_turn(&id.to_string()).await?;
        let any_image = "SELECT id FROM images WHERE project = :project LIMIT 1";
        let images = match self.first(any_image, params![], Columns::get::<ImageId>).await? {
            Some(_) => self.images_in(id).await?,
            None => HashSet::new(),
        };
        let seq = self.dataset_seq(id).await?;
        let sql = "DELETE FROM dataset_rows WHERE project = :project AND dataset = ?";
        self.execute(sql, params![seq]).await?;
        let sql = "UPDATE datasets SET deleted = 1 WHERE project = :project AND seq = ?";
        self.execute(sql, params![seq]).await?;

        let sql = "DELETE FROM datasets WHERE project = :project AND seq = ? AND NOT EXISTS
            (SELECT 1 FROM uses WHERE project = :project AND dataset = datasets.id)";
        if self.execute(sql, params![seq]).await? > 0 {
            let sql =
                "DELETE FROM splits WHERE project = :project AND seq IN (SELECT split FROM members
                 WHERE project = :project AND dataset = ?) RETURNING seq";
            for split in self.all(sql, params![seq], Columns::get::<i64>).await? {
                self.execute(
                    "DELETE FROM members WHERE project = :project AND split = ?",
                    params![split],
                )
                .await?;
            }
        }
        self.delete_unused(images).await?;
        self.owe_erasure().await
    }

    async fn delete_unused(&mut self, mut images: HashSet<ImageId>) -> Result<()> {
        for other in self.datasets(None, u32::MAX).await? {
            if !images.is_empty() {
                images = &images - &self.images_in(other.dataset.id).await?;
            }
        }
        // A version's worked examples may show one.
        let sql = "DELETE FROM images WHERE project = :project AND id = ? AND NOT EXISTS (SELECT 1
            FROM versions WHERE project = :project AND version LIKE ?)";
        for image in images {
            self.execute(sql, params![image, format!("%{image}%")]).await?;
        }
        Ok(())
    }

    async fn images_in(&mut self, id: DatasetId) -> Result<HashSet<ImageId>> {
        let rows = self.dataset(id).await?.map_or(0, |dataset| dataset.rows);
        let mut images = HashSet::new();
        for page in self.dataset_pages(id, 0..rows).await? {
            let page = self.dataset_rows(id, page).await?;
            images.extend(page.iter().flat_map(|(_, row)| stored_images(row)));
        }
        Ok(images)
    }
}

fn stored_images(row: &Row) -> impl Iterator<Item = ImageId> {
    row.values().flat_map(Image::all_in).flatten().filter_map(|image| match image {
        Image::Stored(id) => Some(id),
        Image::Url(_) => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Store;

    #[tokio::test]
    async fn deleting_a_project_forgets_no_table() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::sqlite(&folder.path().join("lathe.db")).await.unwrap();
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND sql LIKE '%project%'";
        let tables = store.read().await.unwrap().all(sql, params![], Columns::get).await.unwrap();
        let listed = OF_A_TREE.map(|it| it.0).into_iter().chain(OF_A_PROJECT).map(String::from);
        assert_eq!(HashSet::<String>::from_iter(tables), listed.collect());
    }
}
