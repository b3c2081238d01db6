//! Which row stands at which position of a split.

use lathe_domain::{
    dataset::{
        Row,
        split::{Part, Span},
    },
    digest::Digest,
    id::{DatasetId, SplitId},
};
use lathe_workflows::{
    design::survey::Split,
    job::{Data, method::RowId},
};

use crate::{
    Db, Error, Result,
    value::{Columns, Param, params},
};

pub(crate) const IN_SPAN: &str = "split = (SELECT seq FROM splits WHERE project = :project
    AND id = ?) AND part = ? AND position >= ? AND position < ?";

/// A row at its position.
#[derive(Clone, Debug, PartialEq)]
pub struct Placed {
    pub position: u32,
    /// The row's place in its file.
    pub number: u32,
    pub group: u64,
    /// Empty if the fields were not asked for.
    pub row: Row,
}

impl Db {
    /// Does nothing if the split is here already.
    pub async fn save_split(&mut self, split: &Split, data: &Data) -> Result<()> {
        let sql = "INSERT INTO splits (project, id) VALUES (:project, ?) ON CONFLICT DO NOTHING
                   RETURNING seq";
        let Some(seq) = self.first(sql, params![split.id], Columns::get::<i64>).await? else {
            return Ok(());
        };
        let Some(id) = data.main else { return Ok(()) };
        let main = self.dataset_seq(id).await?;
        let selection = self.dataset_seq(data.selection.unwrap_or(id)).await?;
        let test = self.dataset_seq(data.test.unwrap_or(id)).await?;
        let dataset = |file| match file {
            Part::Selection => selection,
            Part::Test => test,
            Part::Train | Part::All => main,
        };

        let mut rows = Vec::new();
        let mut position = 0u32;
        for (index, member) in split.members.iter().enumerate() {
            let file = dataset(member.file);
            let key = Some(member.key).filter(|&key| key != member.group);
            rows.push(params![seq, member.part, position, file, member.row, member.group, key]);
            let next = split.members.get(index + 1);
            position =
                if next.is_some_and(|next| next.part == member.part) { position + 1 } else { 0 };
            if rows.len() == 1024 || next.is_none() {
                let batch = std::mem::take(&mut rows);
                self.insert(
                    "INSERT INTO members (project, split, part, position, dataset, number, grp,
                    key) VALUES {rows}",
                    batch,
                )
                .await?;
            }
        }
        Ok(())
    }

    /// Some rows of a split as a split of their own, in the order given, so that an experiment can
    /// run over them.
    pub async fn gather(&mut self, from: SplitId, rows: &[RowId]) -> Result<Span> {
        let first = rows.first().map(|row| row.part);
        let part =
            first.filter(|&part| rows.iter().all(|row| row.part == part)).unwrap_or(Part::All);
        self.gather_into(SplitId(Digest::of(&(from, rows)).uuid()), part, from, rows).await
    }

    /// The same, with the rows given another part than they have.
    pub async fn gather_as(&mut self, part: Part, from: SplitId, rows: &[RowId]) -> Result<Span> {
        self.gather_into(SplitId(Digest::of(&(part, from, rows)).uuid()), part, from, rows).await
    }

    async fn gather_into(
        &mut self,
        split: SplitId,
        part: Part,
        from: SplitId,
        rows: &[RowId],
    ) -> Result<Span> {
        let sql = "INSERT INTO splits (project, id) VALUES (:project, ?) ON CONFLICT DO NOTHING
                   RETURNING seq";
        if let Some(seq) = self.first(sql, params![split], Columns::get::<i64>).await? {
            let sql = format!(
                "INSERT INTO members (project, split, part, position, dataset, number, grp, key)
                 SELECT :project, ?, ?, ?, dataset, number, grp, key FROM members
                 WHERE project = :project AND {IN_SPAN}"
            );
            for (at, &RowId { part: source, position }) in (0u32..).zip(rows) {
                let params = params![seq, part, at, from, source, position, position + 1];
                self.execute(&sql, params).await?;
            }
        }
        Ok(Span { split, part, start: 0, end: rows.len() as u32 })
    }

    /// The group that a split has put a dataset's row in, unless it leaves the row out.
    pub async fn group_of(
        &mut self,
        split: SplitId,
        dataset: DatasetId,
        number: u32,
    ) -> Result<Option<u64>> {
        let sql = "SELECT grp FROM members WHERE project = :project AND dataset = ? AND number = ?
            AND split = (SELECT seq FROM splits WHERE project = :project AND id = ?)";
        let dataset = self.dataset_seq(dataset).await?;
        self.first(sql, params![dataset, number, split], Columns::get).await
    }

    /// In order of position.
    pub async fn placed(&mut self, span: Span, with_fields: bool) -> Result<Vec<Placed>> {
        let fields = match with_fields {
            true => {
                "(SELECT fields FROM dataset_rows WHERE project = :project
                 AND dataset = members.dataset AND number = members.number)"
            }
            false => "CAST(NULL AS TEXT)",
        };
        let sql = format!(
            "SELECT position, number, grp, {fields} FROM members WHERE project = :project
             AND {IN_SPAN} ORDER BY position"
        );
        self.all(&sql, span_params(span), |row| {
            let (position, number, group) = (row.get()?, row.get()?, row.get()?);
            let row = row.json::<Option<_>>()?.or((!with_fields).then(Row::default));
            Ok(Placed { position, number, group, row: row.ok_or(Error::RowsDeleted)? })
        })
        .await
    }
}

pub(crate) fn span_params(span: Span) -> Vec<Param> {
    params![span.split, span.part, span.start, span.end]
}
