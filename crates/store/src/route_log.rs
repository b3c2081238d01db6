//! The log of a route's requests, and its sums.

use std::collections::{BTreeMap, HashSet};

use lathe_domain::{
    Timestamp,
    digest::Digest,
    id::{RunId, VersionId},
    route::{
        Lane,
        record::{DAY_MS, Record},
        tally::Tally,
    },
};
use uuid::Uuid;

use crate::{
    Db, Result,
    value::{Columns, json, params},
};

/// Reads the columns `record, text`.
pub(crate) fn read(row: &mut Columns) -> Result<Record> {
    let record = row.json()?;
    Ok(Record { text: row.json()?, ..record })
}

impl Db {
    /// A record that is delivered twice counts once.
    pub async fn log_requests(&mut self, name: &str, mut records: Vec<Record>) -> Result<()> {
        let mut rows = Vec::new();
        for record in &mut records {
            let review = u32::from(record.is_reviewable()) * (1 + u32::from(record.is_disputed()));
            let text = record.text.take().as_ref().map(json).transpose()?;
            rows.push(params![
                name,
                record.id.0,
                record.time,
                record.user,
                review,
                json(record)?,
                text
            ]);
        }
        let sql = "INSERT INTO route_requests (project, name, id, at, caller, review, record, text)
                   VALUES {rows} ON CONFLICT (id) DO NOTHING RETURNING id";
        let new = HashSet::<Uuid>::from_iter(self.insert_returning(sql, rows, Columns::get).await?);
        records.retain(|record| new.contains(&record.id.0));
        self.add_to_tallies(name, &records).await?;
        self.add_to_costs(name, &records).await
    }

    async fn add_to_tallies(&mut self, name: &str, records: &[Record]) -> Result<()> {
        let mut answers = BTreeMap::<_, Vec<_>>::new();
        for answer in records.iter().flat_map(|record| &record.answers) {
            answers.entry((answer.lane, answer.version)).or_default().push(answer);
        }
        for ((lane, version), answers) in answers {
            let cost = answers.iter().map(|answer| answer.usage.cost).sum();
            self.add_route_expense(name, version, cost).await?;
            let mut tally = self.tally(name, lane, version).await?;
            answers.into_iter().for_each(|answer| tally.add(answer));
            let sql = "INSERT INTO route_tallies (project, name, lane, version, tally)
                       VALUES (:project, ?, ?, ?, ?)
                       ON CONFLICT (project, name, lane, version) DO UPDATE SET tally = excluded.tally";
            self.execute(sql, params![name, lane, version, json(&tally)?]).await?;
        }
        Ok(())
    }

    async fn add_to_costs(&mut self, name: &str, records: &[Record]) -> Result<()> {
        let mut days = BTreeMap::<_, u64>::new();
        records
            .iter()
            .for_each(|record| *days.entry(record.time / DAY_MS).or_default() += record.cost());
        for (day, cost) in days.into_iter().filter(|(_, cost)| *cost > 0) {
            let sql = "INSERT INTO route_costs (project, name, day, cost) VALUES (:project, ?, ?, ?)
                       ON CONFLICT (project, name, day) DO UPDATE SET cost = route_costs.cost + excluded.cost";
            self.execute(sql, params![name, day, cost]).await?;
        }
        Ok(())
    }

    /// Among the project's expenses, a route has its lines as a tree of runs has.
    async fn add_route_expense(&mut self, name: &str, version: VersionId, cost: u64) -> Result<()> {
        if cost == 0 {
            return Ok(());
        }
        let found = self.stored_version(version).await?;
        let model = found.and_then(|it| it.model).map(|it| it.name).unwrap_or_default();
        let (root, spender) = (RunId(Digest::of(&("route", name)).uuid()), format!("route {name}"));
        self.add_expense(root, &model, Some(&spender), cost as i64).await
    }

    pub async fn tally(&mut self, name: &str, lane: Lane, version: VersionId) -> Result<Tally> {
        let sql = "SELECT tally FROM route_tallies
                   WHERE project = :project AND name = ? AND lane = ? AND version = ?";
        Ok(self.first(sql, params![name, lane, version], Columns::json).await?.unwrap_or_default())
    }

    pub async fn route_cost(&mut self, name: &str, day: i64) -> Result<u64> {
        let sql = "SELECT cost FROM route_costs WHERE project = :project AND name = ? AND day = ?";
        Ok(self.first(sql, params![name, day], Columns::get).await?.unwrap_or(0))
    }

    /// In the order in which they were logged, from the one after `after`.
    pub async fn route_requests(
        &mut self,
        name: &str,
        after: i64,
        limit: u32,
    ) -> Result<Vec<(i64, Record)>> {
        let sql = "SELECT seq, record, text FROM route_requests
                   WHERE project = :project AND name = ? AND seq > ? ORDER BY seq LIMIT ?";
        self.all(sql, params![name, after, limit], |row| Ok((row.get()?, read(row)?))).await
    }

    pub async fn route_request(&mut self, name: &str, id: Uuid) -> Result<Option<Record>> {
        let sql = "SELECT record, text FROM route_requests
                   WHERE project = :project AND name = ? AND id = ?";
        self.first(sql, params![name, id], read).await
    }

    /// The first request that nobody has reviewed, from so far along the log, between 0 and 1. One that
    /// has feedback is drawn like any other, or the draws would lack what callers complain of.
    pub async fn draw_request(
        &mut self,
        name: &str,
        along: f64,
        is_disputed: bool,
    ) -> Result<Option<Record>> {
        let mut ends = [0; 2];
        for (end, order) in ends.iter_mut().zip(["ASC", "DESC"]) {
            let sql = format!(
                "SELECT seq FROM route_requests WHERE project = :project AND name = ? AND review > 0
                 ORDER BY seq {order} LIMIT 1"
            );
            *end = self.first(&sql, params![name], Columns::get::<i64>).await?.unwrap_or(0);
        }
        let sql = "SELECT record, text FROM route_requests
            WHERE project = :project AND name = ? AND seq >= ? AND review > ?
            AND NOT EXISTS (SELECT 1 FROM labels
                WHERE project = :project AND topic = route_requests.name
                AND subject = route_requests.id AND source <> 'feedback')
            ORDER BY seq LIMIT 1";
        let start = ends[0] + (along * (ends[1] + 1 - ends[0]) as f64) as i64;
        match self.first(sql, params![name, start, is_disputed], read).await? {
            None => self.first(sql, params![name, ends[0], is_disputed], read).await,
            found => Ok(found),
        }
    }

    /// Deletes a user's records and their labels, and returns how many records there were.
    pub async fn forget_caller(&mut self, name: &str, user: u64) -> Result<u64> {
        let sql = "DELETE FROM labels WHERE project = :project AND topic = ?
            AND subject IN (SELECT id FROM route_requests
                WHERE project = :project AND name = ? AND caller = ?)";
        self.execute(sql, params![name, name, user]).await?;
        self.owe_erasure().await?;
        self.execute(
            "DELETE FROM route_requests WHERE project = :project AND name = ? AND caller = ?",
            params![name, user],
        )
        .await
    }

    /// A label goes with the text that it is about, since it may quote that.
    pub async fn expire_text(&mut self, name: &str, before: Timestamp) -> Result<()> {
        let sql = "DELETE FROM labels WHERE project = :project AND topic = ? AND pending = 0
            AND EXISTS (SELECT 1 FROM route_requests
                WHERE project = :project AND id = labels.subject AND at < ?)";
        let labels = self.execute(sql, params![name, before]).await?;
        let sql = "UPDATE route_requests SET text = NULL, review = 0
                   WHERE project = :project AND name = ? AND at < ? AND text IS NOT NULL";
        if labels + self.execute(sql, params![name, before]).await? > 0 {
            self.owe_erasure().await?;
        }
        Ok(())
    }
}
