//! The `experiment` step: call the task model for each row of a slice, and judge its replies.

use futures::{StreamExt, stream};
use lathe_domain::{
    cell::Cell,
    dataset::expected,
    judgment::{Judged, judge},
    reply::Reply,
    task::{Batch, PendingRow, Recalled, Wanted},
    workflow::is_covered,
};
use lathe_llm::{CallError, Exchange};

use crate::attempt::{Attempt, Setback};

pub async fn record(attempt: &Attempt<'_>, batch: &Batch) -> Result<(), Setback> {
    let name = |row: &PendingRow| attempt.name(&key(row), &batch.prompt.request(&row.fields));
    let wanted: Vec<_> = batch.rows.iter().map(name).collect();
    let recalled = attempt.recall(&wanted, batch.slice.reuse).await?;

    let (mut free, mut to_pay) = (Vec::new(), Vec::new());
    for ((row, wanted), recalled) in batch.rows.iter().zip(wanted).zip(recalled) {
        match recalled {
            Some(Recalled { reply, latency_ms, reused, .. }) => {
                free.push((
                    None,
                    Some(Cell { reused, ..cell(batch, row, &reply, Some(latency_ms)) }),
                ));
            }
            None => to_pay.push(pay(attempt, batch, row, wanted)),
        }
    }
    if !free.is_empty() {
        attempt.commit(free).await?;
    }

    // The limiter bounds the calls; this only bounds the requests that wait in memory. Every row
    // is seen through, so that a setback drops no call in flight.
    let at_once = attempt.model.settings.limits.concurrency.max(16) as usize;
    let results: Vec<_> = stream::iter(to_pay).buffer_unordered(at_once).collect().await;
    let worst = results.into_iter().filter_map(Result::err);
    worst.max_by_key(|setback| matches!(setback, Setback::Unheard(_))).map_or(Ok(()), Err)
}

async fn pay(
    attempt: &Attempt<'_>,
    batch: &Batch,
    row: &PendingRow,
    wanted: Wanted,
) -> Result<(), Setback> {
    let Exchange { result, slot: _slot } = attempt.call(&batch.prompt.request(&row.fields)).await;
    let (call, cell) = match result {
        Ok(answer) => {
            let call = attempt.receipt(key(row), wanted, answer);
            let cell = cell(batch, row, &call.reply, Some(call.latency_ms));
            (Some(call), cell)
        }
        Err(CallError::Withdrawn) => return Err(Setback::Released),
        Err(CallError::Flawed(flaw, message)) => {
            (None, cell(batch, row, &Reply::new(message, None, Some(flaw)), None))
        }
        Err(CallError::Failed(message)) => (None, Cell::failed(row.position, message)),
        // Failed rows are sent again on their own, so no other call can vouch for the model.
        Err(CallError::Unanswered(cause)) if row.has_failed => {
            (None, Cell::failed(row.position, cause.message))
        }
        // A bad row that is the last one left looks like an outage, and would stop the run at
        // every resume. If the experiment can do without it, it gets one such stop only.
        Err(CallError::Unanswered(cause))
            if attempt.halts > 0
                && (batch.rows.len() == 1
                    || is_covered(batch.slice.total, batch.rows.len() as u32)) =>
        {
            (None, Cell::failed(row.position, cause.message))
        }
        Err(CallError::Unanswered(cause) | CallError::Blocked(cause)) => {
            return Err(attempt.halt(&cause).await);
        }
    };
    Ok(attempt.commit(vec![(call, Some(cell))]).await?)
}

/// Names the row and not the experiment, so that a cell which the tree has is not paid for again.
fn key(row: &PendingRow) -> String {
    format!("row {}", row.number)
}

fn cell(batch: &Batch, row: &PendingRow, reply: &Reply, latency_ms: Option<u32>) -> Cell {
    let expected = expected(&row.fields, batch.slice.expected.as_deref());
    let Judged { grade, decision, flaw } = judge(&batch.prompt, reply, expected);
    Cell {
        position: row.position,
        grade,
        class: expected.and_then(|answer| batch.prompt.judgment.class(answer)),
        decision,
        cause: flaw.map(|flaw| flaw.to_string()),
        reply: Some(reply.text.clone()),
        reasoning: reply.reasoning.clone(),
        latency_ms,
        reused: false,
    }
}
