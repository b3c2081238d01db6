//! How many cells a search has asked for, and whether it may ask for more.

use std::collections::BTreeMap;

use lathe_domain::{
    dataset::split::Span,
    id::VersionId,
    invalid::Invalid,
    run::{Cause, Reason},
};
use serde::{Deserialize, Serialize};

use crate::{design::Design, workflow::context::Break};

/// Counts each version's cell for a row once, whoever paid for it. So the count follows from the
/// job alone, and methods can be compared at equal counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    pub evaluations: u64,
    /// Something that the search wanted did not fit within `max_evaluations`.
    pub(super) is_spent: bool,
    /// By version and part, the ranges of positions that are counted. None touches another.
    counted: BTreeMap<String, Vec<(u32, u32)>>,
}

impl Meter {
    /// Counts what is new of these cells, unless they do not fit.
    pub(super) fn admits(&mut self, design: &Design, version: VersionId, span: Span) -> bool {
        self.count(version, span, |rows| cells(design, rows), design.search.max_evaluations)
    }

    /// Nothing if there is no limit.
    pub(super) fn rows_left(&self, design: &Design) -> Option<u32> {
        let left = design.search.max_evaluations?.saturating_sub(self.evaluations);
        Some((left / cells(design, 1)) as u32)
    }

    fn count(
        &mut self,
        version: VersionId,
        span: Span,
        cells: impl Fn(u32) -> u64,
        limit: Option<u64>,
    ) -> bool {
        let ranges = self.counted.entry(format!("{version}/{}", span.part)).or_default();
        let known: u32 =
            ranges.iter().map(|it| it.1.min(span.end).saturating_sub(it.0.max(span.start))).sum();
        let evaluations = self.evaluations + cells(span.len() - known);
        if limit.is_some_and(|limit| evaluations > limit) {
            self.is_spent = true;
            return false;
        }
        self.evaluations = evaluations;
        let touching = ranges.extract_if(.., |it| it.0 <= span.end && span.start <= it.1);
        let merged = touching.fold((span.start, span.end), |a, b| (a.0.min(b.0), a.1.max(b.1)));
        ranges.push(merged);
        ranges.sort_unstable();
        true
    }
}

/// For whatever the meter has not admitted.
pub(super) fn spent() -> Break {
    Break::Fail(Cause::new(Reason::MaxEvaluations, "it would pass search.max_evaluations"))
}

pub(super) fn cells(design: &Design, rows: u32) -> u64 {
    u64::from(rows) * u64::from(design.scoring.repetitions)
}

impl Design {
    pub fn check_evaluations(&self) -> Result<(), Invalid> {
        let baseline = cells(self, self.judged().len());
        match self.search.max_evaluations {
            Some(limit) if limit <= baseline => {
                let message = format!("the baseline alone takes {baseline}; allow more than that");
                Err(Invalid::new("search.max_evaluations", message))
            }
            _ => Ok(()),
        }
    }

    pub fn few_evaluations(&self) -> Option<String> {
        let baseline = cells(self, self.judged().len());
        let limit = self.search.max_evaluations.filter(|&limit| limit < 3 * baseline)?;
        Some(format!(
            "search.max_evaluations is {limit}, and the baseline alone takes {baseline}, so a \
             search may end before it has measured a candidate."
        ))
    }
}

#[cfg(test)]
mod tests {
    use lathe_domain::{dataset::split::Part, id::SplitId};
    use uuid::Uuid;

    use super::*;

    #[test]
    fn a_cell_counts_once_and_a_batch_fits_whole_or_not_at_all() {
        let mut meter = Meter::default();
        let mut count = |start, end| {
            let span = Span { split: SplitId(Uuid::nil()), part: Part::Train, start, end };
            let fits = meter.count(VersionId(Uuid::nil()), span, u64::from, Some(20));
            (fits, meter.evaluations)
        };
        assert_eq!([count(0, 4), count(8, 12), count(2, 10)], [(true, 4), (true, 8), (true, 12)]);
        assert_eq!(
            [count(0, 21), count(0, 20), count(5, 9)],
            [(false, 12), (true, 20), (true, 20)]
        );
    }
}
