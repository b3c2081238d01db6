//! The `experiment` step: record each cell that a slice still lacks.

mod agreement;
mod cell_run;
mod judges;
mod proxied;

use std::{convert::Infallible, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use lathe_domain::{model::call::Request, scoring::judge::Judge};
use lathe_workflows::{slice::SliceWork, task::Wanted};
use tokio::sync::{Notify, Semaphore};

use self::{cell_run::CellRun, proxied::Proxied};
use crate::{
    attempt::{Attempt, StepError},
    retrieval,
};

/// Cells under way beyond the calls in flight. It is two of the largest slices, so that one always
/// waits.
const SPARE_PLACES: u32 = 256;
/// A slice lingers once half of its cells have been done for this long, and the rest are under way.
const LINGER_AFTER: Duration = Duration::from_millis(250);

/// What all the cells of a slice share.
pub struct SliceContext<'a> {
    work: &'a SliceWork,
    target: &'a Attempt<'a>,
    judges: Vec<(&'a Judge, Attempt<'a>)>,
    proxied: Option<Proxied<'a>>,
}

pub async fn record<'a>(target: &'a Attempt<'a>, work: &'a SliceWork) -> Result<(), StepError> {
    let mut judges = Vec::new();
    for judge in &work.judges {
        judges.push((judge, target.with(judge.role(), &judge.model).await?));
    }
    let proxied = match &work.agent_model {
        Some(model) => Some(Box::pin(Proxied::open(target, model)).await?),
        None => None,
    };
    let context = &SliceContext { work, target, judges, proxied };
    let found = Box::pin(retrieval::find(target, work)).await?;
    let cells =
        work.rows.iter().zip(&found).flat_map(|(row, found)| CellRun::all(context, row, found));
    let cells: Vec<_> =
        cells.map(|mut cell| (cell.next_call().map(|call| cell.name(&call)), cell)).collect();
    let wanted: Vec<_> = cells.iter().filter_map(|(first, _)| *first).collect();
    let recalled = target.recall(&wanted, work.slice.reuse).await?;
    if recalled.iter().any(Option::is_some) {
        target.accept_reply(work.version.prompt.schema().as_ref()).await?;
    }

    let (mut recalled, mut free, mut rest) = (recalled.into_iter(), Vec::new(), Vec::new());
    for (mut first, mut cell) in cells {
        if let Some(reply) = first.and_then(|_| recalled.next().flatten()) {
            cell.recall(reply);
            first = None;
        }
        if first.is_none() && work.judges.is_empty() && cell.is_answered() {
            free.push(cell.finish().0);
        } else {
            rest.push((Box::new(cell), first));
        }
    }
    if !free.is_empty() {
        target.commit(free).await?;
    }

    if rest.is_empty() {
        return Ok(());
    }

    let concurrency = |attempt: &Attempt| attempt.model.settings.limits.concurrency;
    let of_judges: u32 = context.judges.iter().map(|(_, attempt)| concurrency(attempt)).sum();
    let width = concurrency(target) + of_judges + SPARE_PLACES;
    let all = target
        .shared
        .places
        .get_or_insert_with((target.run, width), || Semaphore::new(width as usize));
    let wanted = all.acquire_many(concurrency(target).max(16).min(rest.len() as u32));
    let Some(Ok(mut places)) = target.hold.permission.during(wanted).await else {
        return Err(StepError::Released);
    };

    // Every cell is seen through, so that an error drops no call in flight.
    let (mut rest, mut running, mut worst) = (rest.into_iter(), FuturesUnordered::new(), Ok(()));
    let (half, mostly_done) =
        ((work.slice.span.len() * work.slice.scoring.repetitions / 2) as usize, Notify::new());
    let run_all = async {
        loop {
            for (cell, first) in rest.by_ref().take(places.num_permits() - running.len()) {
                running.push(cell.run(first));
            }
            drop(places.split(places.num_permits() - running.len()));
            if rest.len() == 0 && running.len() <= half {
                mostly_done.notify_one();
            }
            match running.next().await {
                None => return worst,
                Some(Err(error)) if !matches!(worst, Err(StepError::Coordinator(_))) => {
                    worst = Err(error)
                }
                Some(_) => {}
            }
        }
    };
    tokio::select! {
        biased;
        outcome = run_all => outcome,
        never = tell_of_lingering(target, &mostly_done) => match never {},
    }
}

/// If the coordinator does not hear, that costs only speed.
async fn tell_of_lingering(target: &Attempt<'_>, mostly_done: &Notify) -> Infallible {
    mostly_done.notified().await;
    tokio::time::sleep(LINGER_AFTER).await;
    let _ = target.shared.coordinator.linger(target.lease).await;
    std::future::pending().await
}

/// The calls that the cells would begin with and that the record lacks, each with its key.
pub async fn unbought(
    target: &Attempt<'_>,
    work: &SliceWork,
) -> Result<Vec<(String, Wanted, Request)>, StepError> {
    if work.rows.is_empty() {
        return Ok(Vec::new());
    }
    let context = &SliceContext { work, target, judges: Vec::new(), proxied: None };
    let found = retrieval::find(target, work).await?;
    let cells =
        work.rows.iter().zip(&found).flat_map(|(row, found)| CellRun::all(context, row, found));
    let calls =
        Vec::from_iter(cells.filter_map(|mut cell| {
            cell.next_call().map(|call| (cell.key(), cell.name(&call), call))
        }));
    let recalled =
        target.recall(&Vec::from_iter(calls.iter().map(|call| call.1)), work.slice.reuse).await?;
    Ok(calls
        .into_iter()
        .zip(recalled)
        .filter(|(_, known)| known.is_none())
        .map(|(call, _)| call)
        .collect())
}
