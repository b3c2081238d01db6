//! Rows by how they fared. The database sifts them, so that a page costs little however many
//! there are.

use lathe_domain::{dataset::split::Span, scoring::cell::Outcome};

use crate::{
    Db, Result, Run,
    value::{Param, json, params},
};

/// Over one row's cells. Its parameters are those of [`Arms::params`].
const OUTCOME: &str = "CASE WHEN COUNT(CASE WHEN grade = 'failed' THEN 1 END) > 0 THEN 'failed'
    WHEN COUNT(*) < ? THEN 'partial' WHEN COUNT(score) = 0 THEN 'recorded'
    ELSE CASE SIGN(AVG(score) - ( SELECT AVG(former.score) FROM cells AS former
    WHERE former.project = :project AND former.run = ? AND former.position = cells.position
    HAVING COUNT(former.score) = ?)) WHEN 1 THEN 'fixed' WHEN -1 THEN 'broken'
    ELSE CASE COUNT(CASE WHEN grade = 'correct' THEN 1 END) WHEN COUNT(*) THEN 'right'
    ELSE 'wrong' END END END";

/// An experiment, and the one that it is set beside.
pub struct Arms {
    pub run: Run,
    pub baseline: Option<Run>,
}

#[derive(Default)]
pub struct RowFilter<'a> {
    pub outcome: Option<Outcome>,
    pub class: Option<&'a str>,
}

impl Arms {
    fn params(&self) -> Vec<Param> {
        let (seq, repetitions) = self.baseline.as_ref().map(|it| (it.seq, it.repetitions)).unzip();
        params![self.run.repetitions, seq, repetitions]
    }
}

impl Db {
    pub async fn count_outcomes(&mut self, arms: &Arms) -> Result<Vec<(Outcome, u32)>> {
        let sql = format!(
            "SELECT outcome, COUNT(*) FROM ( SELECT {OUTCOME} AS outcome FROM cells
             WHERE project = :project AND run = ? GROUP BY position ) AS outcomes
             GROUP BY outcome"
        );
        let mut params = arms.params();
        params.push(arms.run.seq.into());
        self.all(&sql, params, |row| Ok((row.get()?, row.get()?))).await
    }

    /// The positions of the span's first rows that pass the filter.
    pub async fn search_rows(
        &mut self,
        arms: &Arms,
        span: Span,
        filter: &RowFilter<'_>,
        limit: u32,
    ) -> Result<Vec<(u32, Outcome)>> {
        let mut sql = format!(
            "SELECT position, {OUTCOME} FROM cells WHERE project = :project AND run = ?
             AND position >= ? GROUP BY position HAVING COUNT(*) > 0"
        );
        let mut params = arms.params();
        params.extend(params![arms.run.seq, span.start]);
        if let Some(class) = filter.class {
            // A row with several labels, or with fields, has them as keys in its credit.
            sql += " AND (MAX(class) = ? OR MAX(credit) LIKE ? ESCAPE '!')";
            params.extend([class.into(), containing(&format!("{}:{{", json(&class)?))]);
        }
        if let Some(outcome) = filter.outcome {
            sql += &format!(" AND {OUTCOME} = ?");
            params.extend(arms.params().into_iter().chain([outcome.into()]));
        }
        sql += " ORDER BY position LIMIT ?";
        params.push(limit.into());
        self.all(&sql, params, |row| Ok((row.get()?, row.get()?))).await
    }

    /// How many scored cells have each class and decision. A right decision is given as its class.
    pub async fn confusions(
        &mut self,
        run: &Run,
        limit: u32,
    ) -> Result<Vec<(String, Option<String>, u32)>> {
        let sql = "SELECT class, CASE grade WHEN 'correct' THEN class
            ELSE SUBSTR(decision, 1, 200) END, COUNT(*) FROM cells WHERE project = :project
            AND run = ? AND class IS NOT NULL AND score IS NOT NULL GROUP BY 1, 2 LIMIT ?";
        self.all(sql, params![run.seq, limit], |row| Ok((row.get()?, row.get()?, row.get()?))).await
    }
}

/// A `LIKE` pattern, whose escape is `!`.
fn containing(text: &str) -> Param {
    format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_")).into()
}
