//! The record of paid calls.

use std::collections::{BTreeMap, HashMap};

use lathe_domain::{
    digest::to_json,
    id::{CallId, Fingerprint, RunId},
    model::{
        call::{Account, Call, Tokens, Usage},
        reply::Reply,
    },
    run::State,
    scoring::cell::Cell,
};
use lathe_workflows::task::{Recalled, Wanted};
use uuid::Uuid;

use crate::{
    Db, Result, Run,
    db::list,
    value::{Columns, damaged, params},
};

#[derive(Clone, Debug, PartialEq)]
pub struct BookedCall {
    pub seq: i64,
    pub run: RunId,
    pub call: Call,
}

/// What a commit adds to the cost of each model.
type ByModel = BTreeMap<String, i64>;

/// What [`call`] reads.
const CALL: &str = "calls.id, receipt, fingerprint, calls.key, role, phase, model, answered,
    reply, reasoning, flaw, tool_calls, verbatim, trace, reported_model, replayable, input_tokens,
    output_tokens, reasoning_tokens, cache_read, cache_write, estimated, cost, reserved, latency_ms,
    batched";

impl Db {
    /// Books calls and stores cells, each once however often it is reported. Cells come too late
    /// for a run that has ended for good, but its calls were paid for all the same. The caller
    /// holds the [lock](Db::lock).
    pub async fn record(&mut self, run: RunId, calls: Vec<Call>, cells: Vec<Cell>) -> Result<()> {
        let mut run = self.run(run).await?;
        let mut costs = ByModel::new();
        self.settle(&mut run, &calls, &mut costs).await?;
        self.book(&mut run, calls, &mut costs).await?;
        for (model, cost) in costs {
            self.add_expense(run.root, &model, None, cost).await?;
        }
        if !matches!(run.state, State::Cancelled | State::Completed) && !cells.is_empty() {
            self.add_cells(&mut run, cells).await?;
        }
        self.set_counters(&run).await
    }

    /// Ends the calls' reservations. If one was given up for lost and booked at its maximum, the
    /// truth takes that call record's place.
    async fn settle(&mut self, run: &mut Run, calls: &[Call], costs: &mut ByModel) -> Result<()> {
        let reserved = calls.iter().filter(|call| call.reserved.is_some());
        let open =
            self.end_reservations(&Vec::from_iter(reserved.clone().map(|it| it.receipt))).await?;
        for late in reserved.filter(|call| !open.contains(&call.receipt)) {
            let sql = format!(
                "DELETE FROM calls WHERE project = :project AND fingerprint = ? AND receipt = ?
                 AND answered = 0 RETURNING {CALL}"
            );
            if let Some(guess) =
                self.first(&sql, params![late.fingerprint.0, late.receipt], call).await?
            {
                *run.spending.of(&guess.account) -= Usage::of(&guess);
                *costs.entry(guess.model.clone()).or_default() -= Usage::of(&guess).cost as i64;
            }
        }
        Ok(())
    }

    async fn book(&mut self, run: &mut Run, calls: Vec<Call>, costs: &mut ByModel) -> Result<()> {
        let root = if run.root == run.id { run.seq } else { self.run(run.root).await?.seq };
        let usage = |it: &Call| (it.receipt, (it.account.clone(), it.model.clone(), Usage::of(it)));
        let mut usages: HashMap<_, _> = calls.iter().map(usage).collect();
        let row = |call: Call| {
            let is_answered = call.reply.is_some();
            let reply = call.reply.unwrap_or_default();
            params![
                call.fingerprint.0,
                call.receipt,
                call.id.0,
                root,
                run.seq,
                call.key,
                call.account.role,
                call.account.phase,
                call.model,
                is_answered,
                call.is_replayable,
                reply.text.as_bytes(),
                reply.reasoning,
                reply.flaw,
                to_json(&reply.tool_calls).to_string(),
                (!reply.verbatim.is_null()).then(|| reply.verbatim.to_string()),
                (!reply.trace.is_empty()).then(|| to_json(&reply.trace).to_string()),
                reply.model,
                call.tokens.input,
                call.tokens.output,
                call.tokens.reasoning,
                call.tokens.cache_read,
                call.tokens.cache_write,
                call.tokens.estimated,
                call.cost,
                call.reserved,
                call.latency_ms,
                call.is_batched,
            ]
        };
        let sql = "INSERT INTO calls (project, fingerprint, receipt, id, root, run, key, role,
            phase, model, answered, replayable, reply, reasoning, flaw, tool_calls, verbatim, trace,
            reported_model, input_tokens, output_tokens, reasoning_tokens, cache_read,
            cache_write, estimated, cost, reserved, latency_ms, batched) VALUES {rows}
            ON CONFLICT DO NOTHING RETURNING receipt";
        let rows = calls.into_iter().map(row).collect();
        for receipt in self.insert_returning(sql, rows, Columns::get::<Uuid>).await? {
            if let Some((account, model, usage)) = usages.remove(&receipt) {
                *run.spending.of(&account) += usage;
                *costs.entry(model).or_default() += usage.cost as i64;
            }
        }
        Ok(())
    }

    /// Keeps the replies of one phase of a tree from being recalled, by it or by any other.
    pub async fn discard_replies(&mut self, root: RunId, phase: &str) -> Result<()> {
        let sql = "UPDATE calls SET replayable = 0 WHERE project = :project AND root = (SELECT seq
            FROM runs WHERE project = :project AND id = ?) AND phase = ?";
        self.execute(sql, params![root, phase]).await.map(drop)
    }

    /// For each wanted call, the first reply under its id. Failing that, and if `reuse` allows,
    /// the latest reply that another tree got to the same request.
    pub async fn recall(
        &mut self,
        root: RunId,
        wanted: &[Wanted],
        reuse: bool,
    ) -> Result<Vec<Option<Recalled>>> {
        let (marks, mut params) =
            list(&wanted.iter().map(|it| it.fingerprint.0).collect::<Vec<_>>());
        params.insert(0, root.into());
        let sql = format!(
            "SELECT fingerprint, id, receipt, reply, reasoning, flaw, tool_calls, verbatim, trace,
             reported_model, input_tokens, output_tokens, reasoning_tokens, cache_read,
             cache_write, estimated,
                 CASE WHEN batched = 0 THEN latency_ms END,
                 CAST(CASE WHEN root = (SELECT seq FROM runs
             WHERE project = :project AND id = ?) THEN 0 ELSE 1 END AS BIGINT) FROM calls
             WHERE project = :project AND fingerprint IN ({marks}) AND replayable = 1
             ORDER BY seq + 0"
        );
        let read = |row: &mut Columns| {
            let (fingerprint, id): (Uuid, Uuid) = (row.get()?, row.get()?);
            let recalled = Recalled {
                receipt: row.get()?,
                reply: reply(row)?,
                tokens: tokens(row)?,
                latency_ms: row.get()?,
                reused: row.get()?,
            };
            Ok((fingerprint, id, recalled))
        };
        let (mut own, mut others) = (HashMap::new(), HashMap::new());
        for (fingerprint, id, recalled) in self.all(&sql, params, read).await? {
            if !recalled.reused {
                own.entry(id).or_insert(recalled);
            } else if reuse {
                others.insert(fingerprint, recalled);
            }
        }
        let find =
            |it: &Wanted| own.get(&it.id.0).or_else(|| others.get(&it.fingerprint.0)).cloned();
        Ok(wanted.iter().map(find).collect())
    }

    /// The latest reply to a request, in whichever tree.
    pub async fn last_reply(&mut self, request: Fingerprint) -> Result<Option<Reply>> {
        let sql = "SELECT reply, reasoning, flaw, tool_calls, verbatim, trace, reported_model FROM calls
            WHERE project = :project AND fingerprint = ? AND replayable = 1 ORDER BY seq + 0 DESC LIMIT 1";
        self.first(sql, params![request.0], reply).await
    }

    /// What a run's own calls have used, by their keys.
    pub async fn usage_by_key(&mut self, run: &Run) -> Result<Vec<(String, Usage)>> {
        let sql = "SELECT key, input_tokens, output_tokens, cost, estimated FROM calls
            WHERE project = :project AND root = (SELECT seq FROM runs WHERE project = :project
            AND id = ?) AND run = ?";
        self.all(sql, params![run.root, run.seq], |row| {
            let (key, input_tokens, output_tokens) = (row.get()?, row.get()?, row.get()?);
            let cost: Option<u64> = row.get()?;
            let usage = Usage {
                calls: 1,
                input_tokens,
                output_tokens,
                cost: cost.unwrap_or(0),
                unpriced_calls: cost.is_none().into(),
                estimated_calls: row.get()?,
                ..Usage::default()
            };
            Ok((key, usage))
        })
        .await
    }

    /// A tree's calls in the order of booking, from the one after `after`.
    pub async fn calls(&mut self, root: RunId, after: i64, limit: u32) -> Result<Vec<BookedCall>> {
        let sql = format!(
            "SELECT calls.seq, runs.id, {CALL} FROM calls JOIN runs ON runs.seq = calls.run
             AND runs.project = :project WHERE calls.project = :project AND calls.root =
             (SELECT seq FROM runs WHERE project = :project AND id = ?) AND calls.seq > ?
             ORDER BY calls.seq LIMIT ?"
        );
        let read = |row: &mut Columns| {
            Ok(BookedCall { seq: row.get()?, run: row.get()?, call: call(row)? })
        };
        self.all(&sql, params![root, after, limit], read).await
    }
}

fn call(row: &mut Columns) -> Result<Call> {
    Ok(Call {
        id: CallId(row.get()?),
        receipt: row.get()?,
        fingerprint: Fingerprint(row.get()?),
        key: row.get()?,
        account: Account { role: row.get()?, phase: row.get()? },
        model: row.get()?,
        reply: row.get::<bool>()?.then_some(reply(row)?),
        is_replayable: row.get()?,
        tokens: tokens(row)?,
        cost: row.get()?,
        reserved: row.get()?,
        latency_ms: row.get()?,
        is_batched: row.get()?,
    })
}

fn reply(row: &mut Columns) -> Result<Reply> {
    Ok(Reply {
        text: String::from_utf8(row.get()?).map_err(damaged)?,
        reasoning: row.get()?,
        flaw: row.get()?,
        tool_calls: row.json()?,
        verbatim: row.json()?,
        trace: row.json::<Option<_>>()?.unwrap_or_default(),
        model: row.get()?,
    })
}

fn tokens(row: &mut Columns) -> Result<Tokens> {
    Ok(Tokens {
        input: row.get()?,
        output: row.get()?,
        reasoning: row.get()?,
        cache_read: row.get()?,
        cache_write: row.get()?,
        estimated: row.get()?,
    })
}
