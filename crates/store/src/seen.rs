//! Records of the rows that searches have seen, and the marks of who has seen them.

use std::collections::{BTreeMap, BTreeSet};

use lathe_domain::{
    id::{DatasetId, RunId},
    seen::{Mark, SeenRows},
    version::Version,
};

use crate::{
    Db, Result,
    db::list,
    value::{Columns, damaged, json, params},
};

const MARKS_A_STATEMENT: usize = 1_024;

/// A stored record. Later ones have higher numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordNumber(pub i64);

impl Db {
    /// Stores the record unless it is here, and puts the marks on it. `datasets` hold its rows.
    pub async fn add_seen_rows(
        &mut self,
        record: &SeenRows,
        datasets: &[DatasetId],
        marks: &BTreeSet<Mark>,
    ) -> Result<()> {
        let sql = "INSERT INTO seen_rows (project, id, columns, keys, sources)
                   VALUES (:project, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
        let (id, keys) = (record.id(), record.bytes());
        self.execute(sql, params![id, json(&record.columns())?, &keys[..], json(&datasets)?])
            .await?;
        let seq = self
            .one(
                "SELECT seq FROM seen_rows WHERE project = :project AND id = ?",
                params![id],
                Columns::get,
            )
            .await?;
        self.mark([RecordNumber(seq)], marks).await
    }

    /// The records that bear any of these marks, each with those that it bears.
    pub async fn records_marked(
        &mut self,
        marks: &BTreeSet<Mark>,
    ) -> Result<BTreeMap<RecordNumber, BTreeSet<Mark>>> {
        let mut records = BTreeMap::<_, BTreeSet<_>>::new();
        for marks in Vec::from_iter(marks.iter().map(|mark| mark.0)).chunks(MARKS_A_STATEMENT) {
            let (places, params) = list(marks);
            let sql = format!(
                "SELECT record, mark FROM seen_by WHERE project = :project AND mark IN ({places})"
            );
            for (seq, mark) in self.all(&sql, params, |row| Ok((row.get()?, row.get()?))).await? {
                records.entry(RecordNumber(seq)).or_default().insert(Mark(mark));
            }
        }
        Ok(records)
    }

    /// With the datasets that held its rows.
    pub async fn seen_rows(&mut self, record: RecordNumber) -> Result<(SeenRows, Vec<DatasetId>)> {
        let sql =
            "SELECT columns, keys, sources FROM seen_rows WHERE project = :project AND seq = ?";
        self.one(sql, params![record.0], |row| {
            let rows = SeenRows::from_bytes(row.json()?, &row.get::<Vec<u8>>()?);
            Ok((rows.ok_or_else(|| damaged("a record of seen rows is unreadable"))?, row.json()?))
        })
        .await
    }

    /// Whoever bears the marks `to` has from now on seen all that those of `from` have.
    pub async fn hand_down(&mut self, from: &BTreeSet<Mark>, to: &BTreeSet<Mark>) -> Result<()> {
        let records = self.records_marked(from).await?;
        self.mark(records.into_keys(), to).await
    }

    /// Notes that a search has made a version, which has thus seen its rows and its baseline's.
    pub async fn note_learnt(
        &mut self,
        root: RunId,
        baseline: Option<&Version>,
        made: &Version,
    ) -> Result<()> {
        let mut from = baseline.map(Version::marks).unwrap_or_default();
        from.insert(Mark::of_search(root));
        self.hand_down(&from, &made.marks_beyond(baseline)).await
    }

    async fn mark(
        &mut self,
        records: impl IntoIterator<Item = RecordNumber>,
        marks: &BTreeSet<Mark>,
    ) -> Result<()> {
        let pairs = records
            .into_iter()
            .flat_map(|record| marks.iter().map(move |mark| params![mark.0, record.0]));
        let sql =
            "INSERT INTO seen_by (project, mark, record) VALUES {rows} ON CONFLICT DO NOTHING";
        let pairs = pairs.collect();
        // Two trees that marked the same records side by side could each wait for the other.
        self.take_turn("seen").await?;
        self.insert(sql, pairs).await
    }
}
