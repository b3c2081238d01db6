//! Which training rows a strategy looks at.

use lathe_domain::dataset::split::Span;

use super::turn::Turn;
use crate::design::Design;

/// A study of all of train reads no more than this, so that it costs the same however large that is.
const WHOLE_ROWS: u32 = 1_000;
/// A smaller study looks for this many errors, in at most this many new rows.
const ERRORS: f64 = 48.0;
pub(super) const MAX_ROWS: u32 = 160;

pub(super) fn whole(design: &Design) -> Span {
    design.train.slice(design.train.start, WHOLE_ROWS)
}

/// Each new best is tried on the next rows. One that has seen off a cohort keeps its rows, which
/// cost nothing now. Once their errors have been used, it gets as many more, so that the optimizer
/// has new evidence.
pub(super) fn next(turn: &Turn) -> Span {
    let train = turn.search.design.train;
    let error_rate = 1.0 - turn.best.metrics.score.unwrap_or(0.0);
    let wanted = (ERRORS / error_rate) as u32;
    // Most of what is left must go to measuring what the study leads to.
    let wanted = wanted.min(MAX_ROWS).min(turn.rows_left() / 3).clamp(1, train.len());
    match turn.search.past().rev().find_map(|(_, it)| Some((it.analyzed?, it.studied?))) {
        Some((analyzed, last)) if analyzed == turn.best.version => {
            let more = if is_used_up(turn) { wanted } else { 0 };
            let length = (last.len() + more).min(train.len());
            train.slice(last.start.min(train.end - length), length)
        }
        Some((_, last)) if last.end + wanted <= train.end => train.slice(last.end, wanted),
        _ => train.slice(train.start, wanted),
    }
}

/// With many classes, a study shows more confusions than one cohort of rules takes up. Any other
/// strategy has seen all that it holds, and a cohort that wrote nothing would write nothing again.
fn is_used_up(turn: &Turn) -> bool {
    let studies = turn.search.past().rev().filter(|(_, it)| it.studied.is_some());
    let last = studies.clone().next().map(|(round, _)| round);
    let latest = studies.take_while(|&(round, _)| Some(round) == last);
    let mut written = latest.filter(|(_, it)| it.version.is_some());
    written.clone().next().is_none() || written.any(|(_, it)| !it.trace.leaves_topics)
}
