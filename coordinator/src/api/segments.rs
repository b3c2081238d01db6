//! An experiment's score, split by the values of a column.

use std::{cmp::Reverse, collections::BTreeMap};

use lathe_domain::{
    dataset::{field, items, path},
    invalid::{Invalid, listed},
    scoring::cell::{Record, mean},
    stats::{Bootstrap, Grouped},
    text::{clip, shown},
};
use lathe_proto::v1;
use lathe_store::{Db, Run};
use lathe_workflows::workflow::Experiment;

use crate::{
    engine::rows::{columns, visit},
    error::Result,
};

const MAX_SEGMENTS: usize = 1_000;
const RESAMPLES: usize = 1_000;

/// A row that has a list in the column counts under each of its items.
pub async fn segments(
    db: &mut Db,
    run: &Run,
    experiment: &Experiment,
    by: &str,
) -> Result<Vec<v1::Segment>> {
    let columns = columns(db, run.root).await?;
    if path::column(&columns, by).is_none() {
        return Err(Invalid::new(
            "by",
            format!("there is no column \"{by}\" among {}", listed(&columns)),
        )
        .into());
    }
    let mut scores = BTreeMap::<_, Grouped>::new();
    let each = |Record { group, row, cells, .. }: Record| {
        let Some(score) = cells[0].score().filter(|_| scores.len() <= MAX_SEGMENTS) else { return };
        for value in items(&field(row, by).unwrap_or_default()) {
            scores.entry(clip(shown(value).trim(), 200)).or_default().0.push((group, score));
        }
    };
    visit(db, experiment.span, &[run.id], true, each).await?;
    if scores.len() > MAX_SEGMENTS {
        return Err(Invalid::new(
            "by",
            format!("\"{by}\" has over {MAX_SEGMENTS} values; use a column with fewer"),
        )
        .into());
    }
    let bootstrap = Bootstrap { resamples: RESAMPLES, ..Bootstrap::new(experiment.scoring.seed) };
    let segment = |(value, scores): (String, Grouped)| {
        let (rows, score) = (
            scores.0.len() as u32,
            mean(scores.0.iter().map(|&(_, score)| score)).unwrap_or_default(),
        );
        let (low, high) = scores.score_interval(bootstrap).unzip();
        v1::Segment { value, rows, score, low, high }
    };
    let mut segments: Vec<_> = scores.into_iter().map(segment).collect();
    segments.sort_by_key(|segment| Reverse(segment.rows));
    Ok(segments)
}
