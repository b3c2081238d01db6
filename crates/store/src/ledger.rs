//! Budgets, and the reservations of calls that may be in flight. Whoever changes either holds the
//! tree's [lock](Db::lock).

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use lathe_domain::{
    id::{RunId, TaskId},
    ledger::{Admission, Amount, Balance, Budget, HoldBack, Reservation},
    model::call::{Call, Usage},
    run::{Kind, State},
};
use uuid::Uuid;

use crate::{
    Db, Result, Run,
    db::list,
    value::{Columns, json, params},
};

/// All the batches of a large run may ask at once, and a statement takes only so many parameters.
const REQUESTS_A_STATEMENT: usize = 1_024;

impl Db {
    pub async fn budget(&mut self, root: RunId) -> Result<(Budget, Option<HoldBack>)> {
        let sql = "SELECT budget, hold_back FROM jobs WHERE project = :project AND run = ?";
        self.one(sql, params![root], |row| Ok((row.json()?, row.json()?))).await
    }

    pub async fn set_hold_back(&mut self, root: RunId, hold_back: HoldBack) -> Result<()> {
        let sql = "UPDATE jobs SET hold_back = ? WHERE project = :project AND run = ?";
        self.execute(sql, params![json(&hold_back)?, root]).await.map(drop)
    }

    /// Answers each request to reserve a call's maximum, in their order.
    ///
    /// A request is granted if its lease is current, its run is running, and it fits both the
    /// tree's budget and the project's quota, counting those granted before it. Requests can arrive
    /// twice. One that is already open is granted again, since the first answer may have been lost.
    /// One that has ended is refused: it is a late copy that nobody would settle, and the calls
    /// that wait for its room would wait for ever.
    pub async fn reserve(
        &mut self,
        root: RunId,
        requests: &[Reservation],
    ) -> Result<Vec<Admission>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        // The root's lock fences these. Row locks too could deadlock with a heartbeat.
        let leases = BTreeSet::from_iter(requests.iter().map(|it| it.lease));
        let held = self.current(&Vec::from_iter(leases), "").await?;
        let mut is_open = HashMap::new();
        for requests in requests.chunks(REQUESTS_A_STATEMENT) {
            is_open.extend(self.standing(requests).await?);
        }
        let mut balance = self.balance(root).await?;
        let mut allowance = self.allowance().await?;

        let (mut admissions, mut rows) = (Vec::new(), Vec::new());
        for Reservation { lease, run, call, .. } in requests {
            let admission = match (is_open.get(&call.receipt), held.get(lease)) {
                (Some(true), _) => Admission::Granted,
                (None, Some(State::Running)) => match &mut allowance {
                    Some(it) => it.admit(call.cost.unwrap_or(0), || balance.admit(call)),
                    None => balance.admit(call),
                },
                _ => Admission::Void,
            };
            if admission == Admission::Granted {
                let cost = call.cost.unwrap_or(0);
                rows.push(params![call.receipt, root, *run, lease.task, cost, json(call)?]);
            }
            admissions.push(admission);
        }
        let sql = "INSERT INTO reservations (project, receipt, root, run, task, cost, call)
            VALUES {rows} ON CONFLICT DO NOTHING";
        self.insert(sql, rows).await?;
        Ok(admissions)
    }

    /// For each request that has come before, whether it is still open, and not booked or released.
    async fn standing(&mut self, requests: &[Reservation]) -> Result<Vec<(Uuid, bool)>> {
        let calls = || requests.iter().map(|it| &it.call);
        let (marks, mut params) = list(&Vec::from_iter(calls().map(|it| it.fingerprint.0)));
        params.extend(list(&Vec::from_iter(calls().map(|it| it.receipt))).1);
        let sql = format!(
            "SELECT receipt, 0 FROM calls WHERE project = :project AND fingerprint IN ({marks})
             UNION ALL SELECT receipt, CASE WHEN call <> 'null' THEN 1 ELSE 0 END FROM reservations
             WHERE project = :project AND receipt IN ({marks})"
        );
        self.all(&sql, params, |row| Ok((row.get()?, row.get()?))).await
    }

    async fn balance(&mut self, root: RunId) -> Result<Balance> {
        let sql = "SELECT budget, hold_back, cost, calls FROM jobs, (SELECT count(*) AS calls,
            CAST(COALESCE(sum(cost), 0) AS BIGINT) AS cost FROM reservations WHERE project = :project
            AND root = ? AND call <> 'null') AS open WHERE project = :project AND run = ?";
        let read = |row: &mut Columns| {
            Ok((row.json()?, row.json()?, Amount { cost: row.get()?, calls: row.get()? }))
        };
        let (budget, hold_back, reserved) = self.one(sql, params![root, root], read).await?;
        let tree = if budget == Budget::default() { Vec::new() } else { self.tree(root).await? };
        let experiments = tree.iter().filter(|run| run.kind == Kind::Experiment);
        let experiments: Vec<_> =
            experiments.map(|run| run.recalled + run.usage().into()).collect();
        let settled = tree.iter().map(Run::usage).sum::<Usage>().into();
        Ok(Balance::new(budget, settled, reserved, hold_back, &experiments))
    }

    pub async fn note_recalled(&mut self, run: RunId, worth: Amount) -> Result<()> {
        let sql = "UPDATE runs SET recalled_cost = recalled_cost + ?,
                   recalled_calls = recalled_calls + ? WHERE project = :project AND id = ?";
        if worth.calls > 0 {
            self.execute(sql, params![worth.cost, worth.calls, run]).await?;
        }
        Ok(())
    }

    /// Ends them at no cost. Each stays, with no call, for as long as its lease.
    pub async fn release_reservations(&mut self, receipts: &[Uuid]) -> Result<()> {
        if !receipts.is_empty() {
            let (marks, params) = list(receipts);
            let sql = format!(
                "UPDATE reservations SET cost = 0, call = 'null' WHERE project = :project
                 AND receipt IN ({marks})"
            );
            self.execute(&sql, params).await?;
        }
        Ok(())
    }

    /// For calls that are being booked. Returns those that were open.
    pub(crate) async fn end_reservations(&mut self, receipts: &[Uuid]) -> Result<HashSet<Uuid>> {
        if receipts.is_empty() {
            return Ok(HashSet::new());
        }
        let (marks, params) = list(receipts);
        let sql = format!(
            "DELETE FROM reservations WHERE project = :project AND receipt IN ({marks})
            RETURNING receipt"
        );
        Ok(self.all(&sql, params, Columns::get).await?.into_iter().collect())
    }

    /// A tree's open reservations, or one task's, each with its run.
    pub async fn reservations(
        &mut self,
        root: RunId,
        task: Option<TaskId>,
    ) -> Result<Vec<(RunId, Call)>> {
        let sql = "SELECT run, call FROM reservations WHERE project = :project AND root = ?
            AND task = COALESCE(?, task) AND call <> 'null'";
        self.all(sql, params![root, task], |row| Ok((row.get()?, row.json()?))).await
    }

    /// Books the same at their maxima. Their worker is gone, and they may have been sent. The lines of
    /// a batch are not a worker's: they stay while it is out, and otherwise were never sent. But its
    /// task makes ordinary calls too, to probe the server and to embed rows.
    pub async fn forfeit(&mut self, root: RunId, task: Option<TaskId>) -> Result<()> {
        let (open, mut runs) = (self.reservations(root, task).await?, BTreeMap::<_, Vec<_>>::new());
        for (run, call) in open.into_iter().filter(|(_, call)| !call.is_batched) {
            runs.entry(run).or_default().push(call);
        }
        for (run, calls) in runs {
            self.record(run, calls, Vec::new()).await?;
        }
        let released = "DELETE FROM reservations WHERE project = :project AND root = ? AND task = COALESCE(?, task)
            AND task NOT IN (SELECT id FROM tasks WHERE project = :project AND root = ? AND batch > 0)";
        self.execute(released, params![root, task, root]).await.map(drop)
    }
}
