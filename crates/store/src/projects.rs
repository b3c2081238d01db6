//! Projects, their quotas and what they have spent.

use lathe_domain::{
    access::{
        Project,
        quota::{MonthlyBalance, Quota},
    },
    id::RunId,
};

use crate::{
    Db, Result,
    value::{Columns, json, params},
};

const SPENT: &str = "SELECT CAST(sum(cost) AS BIGINT) FROM expenses WHERE project = :project
    AND period = {month}";

/// What one spender has spent on one model.
pub struct Expense {
    pub spender: String,
    pub model: String,
    pub cost: u64,
}

/// A guess of last month's that is corrected in this one can take the sum below zero.
fn amount(row: &mut Columns) -> Result<u64> {
    Ok(row.get::<Option<i64>>()?.unwrap_or(0).max(0).unsigned_abs())
}

impl Db {
    /// By name. Within a project, that one alone, if it exists.
    pub async fn projects(&mut self) -> Result<Vec<Project>> {
        let sql = "SELECT project FROM projects WHERE project = COALESCE(:any_project, project)
            ORDER BY project";
        self.all(sql, params![], Columns::get).await
    }

    /// Creates the project if it is new.
    pub async fn set_quota(&mut self, quota: &Quota) -> Result<()> {
        let sql = "INSERT INTO projects (project, quota) VALUES (:project, ?)
                   ON CONFLICT (project) DO UPDATE SET quota = excluded.quota";
        self.execute(sql, params![json(quota)?]).await.map(drop)
    }

    pub async fn quota(&mut self) -> Result<Quota> {
        let sql = "SELECT quota FROM projects WHERE project = :project";
        Ok(self.first(sql, params![], Columns::json).await?.unwrap_or_default())
    }

    pub async fn spent_this_month(&mut self) -> Result<u64> {
        self.one(SPENT, params![], amount).await
    }

    /// This month's, the largest first.
    pub async fn expenses(&mut self) -> Result<Vec<Expense>> {
        let sql = "SELECT spender, model, CAST(sum(cost) AS BIGINT) FROM expenses
            WHERE project = :project AND period = {month} GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2";
        let read = |row: &mut Columns| {
            Ok(Expense { spender: row.get()?, model: row.get()?, cost: amount(row)? })
        };
        self.all(sql, params![], read).await
    }

    /// With no `spender`, that is the tree's [maker](Db::maker).
    pub(crate) async fn add_expense(
        &mut self,
        root: RunId,
        model: &str,
        spender: Option<&str>,
        cost: i64,
    ) -> Result<()> {
        if cost != 0 {
            let sql = "INSERT INTO expenses (project, period, root, model, cost, spender)
                VALUES (:project, {month}, ?, ?, ?, COALESCE(?, (SELECT actor FROM events
                WHERE project = :project AND root = ? ORDER BY seq LIMIT 1), ''))
                ON CONFLICT (project, period, root, model) DO UPDATE
                SET cost = expenses.cost + excluded.cost";
            self.execute(sql, params![root, model, cost, spender.map(String::from), root]).await?;
        }
        Ok(())
    }

    /// If there is a cap. No other tree of the project reserves until this transaction ends.
    pub(crate) async fn allowance(&mut self) -> Result<Option<MonthlyBalance>> {
        let Some(cap) = self.quota().await?.max_monthly_cost else { return Ok(None) };
        self.take_turn("allowance").await?;
        // One statement sees one moment, so a call that is settling is in exactly one sum.
        let sql = format!(
            "SELECT ({SPENT}), (SELECT CAST(sum(cost) AS BIGINT) FROM reservations
            WHERE project = :project)"
        );
        self.one(&sql, params![], |row| {
            Ok(Some(MonthlyBalance { cap, settled: amount(row)?, reserved: amount(row)? }))
        })
        .await
    }
}
