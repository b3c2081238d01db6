//! Cells. The first for a position stands, unless it is a failure.

use std::collections::{BTreeMap, HashMap};

use lathe_domain::{
    cell::{Cell, Grade},
    id::RunId,
    split::Span,
};

use crate::{
    Db, Result, Run,
    db::list,
    value::{Columns, params},
};

const OF_RUN: &str = "run = (SELECT seq FROM runs WHERE id = ?)";

fn read(row: &mut Columns) -> Result<Cell> {
    Ok(Cell {
        position: row.get()?,
        grade: row.get()?,
        class: row.get()?,
        decision: row.get()?,
        cause: row.get()?,
        reply: row.get()?,
        reasoning: row.get()?,
        latency_ms: row.get()?,
        reused: row.get()?,
    })
}

impl Db {
    /// One entry for each position of the span.
    pub async fn cells(&mut self, run: RunId, span: Span) -> Result<Vec<Option<Cell>>> {
        let sql = format!(
            "SELECT position, grade, class, decision, cause, reply, reasoning, latency_ms, reused
             FROM cells WHERE {OF_RUN} AND position >= ? AND position < ?"
        );
        let mut cells = vec![None; span.len() as usize];
        for cell in self.all(&sql, params![run, span.start, span.end], read).await? {
            let index = (cell.position - span.start) as usize;
            cells[index] = Some(cell);
        }
        Ok(cells)
    }

    /// Stores the cells that are news, and counts them in `run`.
    pub(crate) async fn add_cells(&mut self, run: &mut Run, cells: Vec<Cell>) -> Result<()> {
        let positions: Vec<_> = cells.iter().map(|cell| cell.position).collect();
        let (marks, mut params) = list(&positions);
        params.push(run.seq.into());
        let sql =
            format!("SELECT position, grade FROM cells WHERE position IN ({marks}) AND run = ?");
        let stored = self.all(&sql, params, |row| Ok((row.get()?, row.get()?))).await?;
        let mut grades: HashMap<u32, Grade> = stored.into_iter().collect();

        let mut news = BTreeMap::new();
        for cell in cells {
            match grades.get(&cell.position) {
                Some(Grade::Failed) => run.counts.failed -= 1,
                Some(_) => continue,
                None => {}
            }
            *run.counts.of(cell.grade) += 1;
            run.usage.reused += u64::from(cell.reused);
            grades.insert(cell.position, cell.grade);
            news.insert(cell.position, cell);
        }

        let row = |cell: Cell| {
            params![
                run.seq,
                cell.position,
                cell.grade,
                cell.class,
                cell.decision,
                cell.cause,
                cell.reply,
                cell.reasoning,
                cell.latency_ms,
                cell.reused
            ]
        };
        let sql = "INSERT INTO cells VALUES {rows} ON CONFLICT (run, position) DO UPDATE SET
                   grade = excluded.grade, class = excluded.class, decision = excluded.decision,
                   cause = excluded.cause, reply = excluded.reply, reasoning = excluded.reasoning,
                   latency_ms = excluded.latency_ms, reused = excluded.reused";
        self.insert::<i64>(sql, news.into_values().map(row).collect()).await.map(drop)
    }
}
