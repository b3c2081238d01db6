//! Versions, numbered within their series, and which of each series is chosen.

use lathe_domain::{
    id::VersionId,
    model::Model,
    version::{Measurement, Version},
};
use lathe_workflows::workflow::Workflow;

use crate::{
    Db, Result,
    db::prefix_match,
    value::{Columns, json, params},
};

#[derive(Clone, Debug, PartialEq)]
pub struct NumberedVersion {
    pub number: u32,
    pub version: Version,
}

fn read(row: &mut Columns) -> Result<NumberedVersion> {
    Ok(NumberedVersion { number: row.get()?, version: row.json()? })
}

impl Db {
    /// Does nothing if the version is here already.
    pub async fn freeze(&mut self, version: &Version) -> Result<()> {
        let series = version.series.as_str();
        self.take_turn(series).await?;
        let sql = "INSERT INTO versions (project, id, series, number, version)
            SELECT :project, ?, ?, coalesce(max(number), 0) + 1, ? FROM versions
            WHERE project = :project AND series = ? ON CONFLICT (project, id) DO NOTHING";
        self.execute(sql, params![version.id, series, json(version)?, series]).await.map(drop)
    }

    pub async fn version(&mut self, id: VersionId) -> Result<Version> {
        let sql = "SELECT version FROM versions WHERE project = :project AND id = ?";
        self.one(sql, params![id], Columns::json).await
    }

    /// The same, if it may have been deleted.
    pub async fn stored_version(&mut self, id: VersionId) -> Result<Option<Version>> {
        let sql = "SELECT version FROM versions WHERE project = :project AND id = ?";
        self.first(sql, params![id], Columns::json).await
    }

    /// Notes how a version has been measured, with its model as that was really called.
    pub async fn note_measurement(
        &mut self,
        id: VersionId,
        model: Model,
        measurement: Measurement,
    ) -> Result<()> {
        let stored = self.version(id).await?;
        let measured =
            Version { model: Some(model), measurement: Some(measurement.into()), ..stored.clone() };
        if measured != stored {
            let sql = "UPDATE versions SET version = ? WHERE project = :project AND id = ?";
            self.execute(sql, params![json(&measured)?, id]).await?;
        }
        Ok(())
    }

    /// At most two, which is enough to tell whether the prefix is unique.
    pub async fn find_versions(&mut self, prefix: &str) -> Result<Vec<NumberedVersion>> {
        let sql =
            "SELECT number, version FROM versions WHERE project = :project AND id LIKE ? LIMIT 2";
        self.all(sql, prefix_match(prefix), read).await
    }

    /// Newest first, from the one below number `before`.
    pub async fn series(
        &mut self,
        name: &str,
        before: Option<u32>,
        limit: u32,
    ) -> Result<Vec<NumberedVersion>> {
        let sql = "SELECT number, version FROM versions WHERE project = :project AND series = ?
            AND number < ? ORDER BY number DESC LIMIT ?";
        self.all(sql, params![name, before.unwrap_or(u32::MAX), limit], read).await
    }

    /// The version that a series' name stands for: the one that is chosen, or else its first.
    pub async fn chosen(&mut self, series: &str) -> Result<Option<Version>> {
        let sql = "SELECT version FROM versions WHERE project = :project AND series = ?
            ORDER BY id NOT IN (SELECT version FROM choices WHERE project = :project
            AND series = ?), number LIMIT 1";
        self.first(sql, params![series, series], Columns::json).await
    }

    pub async fn is_chosen(&mut self, id: VersionId) -> Result<bool> {
        let sql = "SELECT count(*) FROM choices WHERE project = :project AND version = ?";
        self.one(sql, params![id], Columns::get).await
    }

    pub async fn choose(&mut self, version: &Version) -> Result<()> {
        self.put_choice(version, "UPDATE SET version = excluded.version").await
    }

    /// Chooses a completed search's winner. One that found none leaves an earlier choice alone.
    pub async fn choose_result(&mut self, search: &Workflow) -> Result<()> {
        let Some((baseline, result)) = search.baseline().zip(search.result()) else {
            return Ok(());
        };
        let version = self.version(result).await?;
        if result == baseline {
            self.put_choice(&version, "NOTHING").await
        } else {
            self.choose(&version).await
        }
    }

    async fn put_choice(&mut self, version: &Version, otherwise: &str) -> Result<()> {
        let sql = format!(
            "INSERT INTO choices (project, series, version) VALUES (:project, ?, ?)
             ON CONFLICT (project, series) DO {otherwise}"
        );
        self.execute(&sql, params![version.series.as_str(), version.id]).await.map(drop)
    }

    /// Each series' name and length, by name, from the one after `after`.
    pub async fn all_series(&mut self, after: &str, limit: u32) -> Result<Vec<(String, u32)>> {
        let sql = "SELECT series, count(*) FROM versions WHERE project = :project AND series > ?
                   GROUP BY series ORDER BY series LIMIT ?";
        self.all(sql, params![after, limit], |row| Ok((row.get()?, row.get()?))).await
    }
}
