//! The `experiment` step: record each cell that a slice still lacks.

mod course;

use futures::{StreamExt, stream::FuturesUnordered};
use lathe_domain::{scoring::judge::Judge, task::Batch};
use tokio::sync::Semaphore;

use self::course::Course;
use crate::attempt::{Attempt, Setback};

/// Cells under way beyond the calls in flight. It is two of the largest slices, so that one always
/// waits.
const SPARE_LANES: u32 = 256;

/// What all the cells of a slice share.
pub struct Bench<'a> {
    batch: &'a Batch,
    target: &'a Attempt<'a>,
    judges: Vec<(&'a Judge, Attempt<'a>)>,
}

pub async fn record<'a>(target: &'a Attempt<'a>, batch: &'a Batch) -> Result<(), Setback> {
    let mut judges = Vec::new();
    for judge in &batch.judges {
        judges.push((judge, target.with(judge.role(), &judge.model).await?));
    }
    let bench = &Bench { batch, target, judges };
    let courses: Vec<_> = batch.rows.iter().flat_map(|row| Course::all(bench, row)).collect();
    let wanted: Vec<_> = courses.iter().map(Course::dispatch_name).collect();
    let recalled = target.recall(&wanted, batch.slice.reuse).await?;
    if recalled.iter().any(Option::is_some) {
        target.accept_reply(batch.prompt.schema().as_ref()).await?;
    }

    let (mut free, mut rest) = (Vec::new(), Vec::new());
    for ((mut course, wanted), recalled) in courses.into_iter().zip(wanted).zip(recalled) {
        match recalled {
            Some(recalled) if batch.judges.is_empty() => {
                course.recall(recalled);
                free.push(course.finish().0);
            }
            recalled => rest.push((Box::new(course), wanted, recalled.map(Box::new))),
        }
    }
    if !free.is_empty() {
        target.commit(free).await?;
    }

    if rest.is_empty() {
        return Ok(());
    }

    let concurrency = |attempt: &Attempt| attempt.model.settings.limits.concurrency;
    let of_judges: u32 = bench.judges.iter().map(|(_, attempt)| concurrency(attempt)).sum();
    let width = concurrency(target) + of_judges + SPARE_LANES;
    let all = target
        .shared
        .lanes
        .get_or_insert_with((target.run, width), || Semaphore::new(width as usize));
    let wanted = all.acquire_many(concurrency(target).max(16).min(rest.len() as u32));
    let Some(Ok(mut lanes)) = target.hold.permission.during(wanted).await else {
        return Err(Setback::Released);
    };

    // Every cell is seen through, so that a setback drops no call in flight.
    let (mut rest, mut running, mut worst) = (rest.into_iter(), FuturesUnordered::new(), Ok(()));
    loop {
        for (course, wanted, recalled) in rest.by_ref().take(lanes.num_permits() - running.len()) {
            running.push(course.run(wanted, recalled));
        }
        drop(lanes.split(lanes.num_permits() - running.len()));
        match running.next().await {
            None => return worst,
            Some(Err(setback)) if !matches!(worst, Err(Setback::Unheard(_))) => {
                worst = Err(setback)
            }
            Some(_) => {}
        }
    }
}
