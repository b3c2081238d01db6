//! The `experiment` step: record each cell that a slice still lacks.

mod course;

use futures::{StreamExt, stream};
use lathe_domain::{scoring::judge::Judge, task::Batch};

use self::course::Course;
use crate::attempt::{Attempt, Setback};

/// What all the cells of a slice share.
pub struct Bench<'a> {
    batch: &'a Batch,
    target: &'a Attempt<'a>,
    judges: Vec<(&'a Judge, Attempt<'a>)>,
}

pub async fn record<'a>(target: &'a Attempt<'a>, batch: &'a Batch) -> Result<(), Setback> {
    let mut judges = Vec::new();
    for judge in &batch.judges {
        judges.push((judge, target.with("judge", &judge.model).await?));
    }
    let bench = &Bench { batch, target, judges };
    let courses: Vec<_> = batch.rows.iter().flat_map(|row| Course::all(bench, row)).collect();
    let wanted: Vec<_> = courses.iter().map(Course::dispatch_name).collect();
    let recalled = target.recall(&wanted, batch.slice.reuse).await?;

    let (mut free, mut rest) = (Vec::new(), Vec::new());
    for ((mut course, wanted), recalled) in courses.into_iter().zip(wanted).zip(recalled) {
        match recalled {
            Some(recalled) if batch.judges.is_empty() => {
                course.recall(recalled);
                free.push(course.finish().0);
            }
            recalled => rest.push(course.run(wanted, recalled)),
        }
    }
    if !free.is_empty() {
        target.commit(free).await?;
    }

    // The limiter bounds the calls; this only bounds the requests that wait in memory. Every cell
    // is seen through, so that a setback drops no call in flight.
    let at_once = target.model.settings.limits.concurrency.max(16) as usize;
    let results: Vec<_> = stream::iter(rest).buffer_unordered(at_once).collect().await;
    let worst = results.into_iter().filter_map(Result::err);
    worst.max_by_key(|setback| matches!(setback, Setback::Unheard(_))).map_or(Ok(()), Err)
}
