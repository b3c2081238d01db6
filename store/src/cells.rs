//! Cells. The first for a position and repetition stands, unless it is a failure.

use std::collections::{BTreeMap, HashMap};

use lathe_domain::{
    dataset::split::Span,
    id::RunId,
    scoring::cell::{Cell, Grade, RowCells},
};
use uuid::Uuid;

use crate::{
    Db, Result, Run,
    db::list,
    value::{Columns, json, params},
};

fn read(row: &mut Columns) -> Result<Cell> {
    let receipts =
        |bytes: Vec<u8>| bytes.as_chunks().0.iter().copied().map(Uuid::from_bytes).collect();
    Ok(Cell {
        position: row.get()?,
        repetition: row.get()?,
        grade: row.get()?,
        scores: row.json::<Option<_>>()?.unwrap_or_default(),
        class: row.get()?,
        decision: row.get()?,
        cause: row.get()?,
        reply: row.get()?,
        reasoning: row.get()?,
        latency_ms: row.get()?,
        reused: row.get()?,
        receipts: receipts(row.get()?),
        failure: row.json()?,
    })
}

impl Db {
    /// One entry for each position of the span.
    pub async fn cells(&mut self, run: RunId, span: Span) -> Result<Vec<RowCells>> {
        let Run { seq, repetitions, .. } = self.run(run).await?;
        let sql = "SELECT position, repetition, grade, scores, class, decision, cause, reply,
                       reasoning, latency_ms, reused, receipts, failure
                   FROM cells WHERE run = ? AND position >= ? AND position < ?";
        let mut rows = vec![RowCells(vec![None; repetitions as usize]); span.len() as usize];
        for cell in self.all(sql, params![seq, span.start, span.end], read).await? {
            let row = &mut rows[(cell.position - span.start) as usize];
            if let Some(place) = row.0.get_mut(cell.repetition as usize) {
                *place = Some(cell);
            }
        }
        Ok(rows)
    }

    /// Stores the cells that are news, and counts them in `run`.
    pub(crate) async fn add_cells(&mut self, run: &mut Run, cells: Vec<Cell>) -> Result<()> {
        let positions: Vec<_> = cells.iter().map(|cell| cell.position).collect();
        let (marks, mut params) = list(&positions);
        params.push(run.seq.into());
        let sql = format!(
            "SELECT position, repetition, grade FROM cells WHERE position IN ({marks}) AND run = ?"
        );
        let stored =
            self.all(&sql, params, |row| Ok(((row.get()?, row.get()?), row.get()?))).await?;
        let mut grades: HashMap<(u32, u32), Grade> = stored.into_iter().collect();

        let mut news = BTreeMap::new();
        for cell in cells {
            let place = (cell.position, cell.repetition);
            match grades.get(&place) {
                // A failure with no receipt says less than the one that is there.
                Some(Grade::Failed) if cell.grade == Grade::Failed && cell.failure.is_none() => {
                    continue;
                }
                Some(Grade::Failed) => run.counts.failed -= 1,
                Some(_) => continue,
                None => {}
            }
            *run.counts.of(cell.grade) += 1;
            run.reused += u64::from(cell.reused && cell.grade != Grade::Failed);
            grades.insert(place, cell.grade);
            news.insert(place, cell);
        }

        let row = |cell: Cell| {
            let receipts: Vec<_> = cell.receipts.iter().flat_map(|it| it.into_bytes()).collect();
            let score = cell.score().map(|score| (score * 1e6).round() as i64);
            Ok(params![
                run.seq,
                cell.position,
                cell.repetition,
                cell.grade,
                (!cell.scores.is_empty()).then(|| json(&cell.scores)).transpose()?,
                cell.class,
                cell.decision,
                cell.cause,
                cell.reply,
                cell.reasoning,
                cell.latency_ms,
                cell.reused,
                receipts.as_slice(),
                cell.failure.as_ref().map(json).transpose()?,
                score,
            ])
        };
        let sql = "INSERT INTO cells VALUES {rows}
                   ON CONFLICT (run, position, repetition) DO UPDATE SET
                   grade = excluded.grade, scores = excluded.scores, class = excluded.class,
                   decision = excluded.decision, cause = excluded.cause, reply = excluded.reply,
                   reasoning = excluded.reasoning, latency_ms = excluded.latency_ms,
                   reused = excluded.reused, receipts = excluded.receipts,
                   failure = excluded.failure, score = excluded.score";
        let rows = news.into_values().map(row).collect::<Result<_>>()?;
        self.insert::<i64>(sql, rows).await.map(drop)
    }
}
