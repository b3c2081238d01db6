//! Cells. The first for a position and repetition stands, unless it is a failure.

use std::collections::HashSet;

use lathe_domain::{
    dataset::split::Span,
    id::RunId,
    scoring::cell::{Cell, Expense, Grade, RowCells},
};
use uuid::Uuid;

use crate::{
    Db, Result, Run,
    value::{Columns, Param, json, params},
};

/// What [`read`] reads and [`row`] writes.
const COLUMNS: &str = "position, repetition, grade, scores, class, decision, cause, reply,
    reasoning, latency_ms, reused, receipts, failure, reported_model, credit, input_tokens,
    output_tokens, cost, retrieved, trace";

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
        model: row.get()?,
        credit: row.json()?,
        expense: expense(row)?,
        retrieved: row.json()?,
        trace: row.json::<Option<_>>()?.unwrap_or_default(),
    })
}

fn expense(row: &mut Columns) -> Result<Option<Expense>> {
    let (input, output, cost): (Option<u64>, Option<u64>, _) = (row.get()?, row.get()?, row.get()?);
    Ok(input.zip(output).map(|(input_tokens, output_tokens)| Expense {
        input_tokens,
        output_tokens,
        cost,
    }))
}

impl Db {
    /// One entry for each position of the span.
    pub async fn cells(&mut self, run: RunId, span: Span) -> Result<Vec<RowCells>> {
        let Run { seq, repetitions, .. } = self.run(run).await?;
        let sql = &format!(
            "SELECT {COLUMNS} FROM cells WHERE project = :project AND run = ? AND position >= ?
            AND position < ?"
        );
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
        for cell in self.add_firsts(run, cells).await? {
            // A failure with no receipt says less than the one that is there.
            if cell.grade == Grade::Failed && cell.failure.is_none() {
                continue;
            }
            let sql = "DELETE FROM cells WHERE project = :project AND run = ? AND position = ?
                AND repetition = ? AND grade = 'failed'";
            if self.execute(sql, params![run.seq, cell.position, cell.repetition]).await? > 0 {
                run.counts.failed -= 1;
                self.add_firsts(run, vec![cell]).await?;
            }
        }
        Ok(())
    }

    /// Returns the cells whose places were taken, which few are.
    async fn add_firsts(&mut self, run: &mut Run, mut cells: Vec<Cell>) -> Result<Vec<Cell>> {
        let sql = &format!(
            "INSERT INTO cells (project, run, {COLUMNS}, score) VALUES {{rows}}
            ON CONFLICT DO NOTHING RETURNING position, repetition"
        );
        let rows = cells.iter().map(|cell| row(run.seq, cell)).collect::<Result<_>>()?;
        let added = self.insert_returning(sql, rows, |row| Ok((row.get()?, row.get()?))).await?;
        let mut added: HashSet<(u32, u32)> = added.into_iter().collect();
        for cell in cells.extract_if(.., |cell| added.remove(&(cell.position, cell.repetition))) {
            *run.counts.of(cell.grade) += 1;
            run.reused += u64::from(cell.reused && cell.grade != Grade::Failed);
        }
        Ok(cells)
    }
}

fn row(run: i64, cell: &Cell) -> Result<Vec<Param>> {
    let receipts: Vec<_> = cell.receipts.iter().flat_map(|it| it.into_bytes()).collect();
    Ok(params![
        run,
        cell.position,
        cell.repetition,
        cell.grade,
        (!cell.scores.is_empty()).then(|| json(&cell.scores)).transpose()?,
        cell.class.clone(),
        cell.decision.clone(),
        cell.cause.clone(),
        cell.reply.clone(),
        cell.reasoning.clone(),
        cell.latency_ms,
        cell.reused,
        receipts.as_slice(),
        cell.failure.as_ref().map(json).transpose()?,
        cell.model.clone(),
        cell.credit.as_ref().map(json).transpose()?,
        cell.expense.map(|it| it.input_tokens),
        cell.expense.map(|it| it.output_tokens),
        cell.expense.and_then(|it| it.cost),
        cell.retrieved.as_ref().map(json).transpose()?,
        (!cell.trace.is_empty()).then(|| json(&cell.trace)).transpose()?,
        cell.score().map(|score| (score * 1e6).round() as i64),
    ])
}
