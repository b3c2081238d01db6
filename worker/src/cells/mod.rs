//! The `experiment` step: record each cell that a slice still lacks.

mod course;

use futures::{StreamExt, stream::FuturesUnordered};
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
            recalled => rest.push((Box::new(course), wanted, recalled.map(Box::new))),
        }
    }
    if !free.is_empty() {
        target.commit(free).await?;
    }

    // The limiter bounds the calls; this only bounds the requests that wait in memory. Every cell
    // is seen through, so that a setback drops no call in flight.
    let at_once = target.model.settings.limits.concurrency.max(16) as usize;
    let (mut rest, mut running, mut worst) = (rest.into_iter(), FuturesUnordered::new(), Ok(()));
    loop {
        for (course, wanted, recalled) in rest.by_ref().take(at_once - running.len()) {
            running.push(course.run(wanted, recalled));
        }
        match running.next().await {
            None => return worst,
            Some(Err(setback)) if !matches!(worst, Err(Setback::Unheard(_))) => {
                worst = Err(setback)
            }
            Some(_) => {}
        }
    }
}
