//! One version over one span of rows.

use lathe_domain::{
    dataset::split::{Part, Span},
    digest::to_json,
    id::{RunId, VersionId},
    model::reply::Flaw,
    run::{Cause, Reason},
    scoring::Scoring,
    summary::Summary,
    text::count,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Effect, Need,
    context::{Break, Context, Flow},
    lineup::Lineup,
};
use crate::{batch::Purchase, design::Alternative, query::Question, slice::Slice, task::Task};

/// Slices in flight. With slices of the largest size this is twice the highest concurrency, so
/// that a huge experiment keeps its model busy, yet never floods the queue. A slice that lingers
/// over a few slow rows does not count, or sixteen such rows would leave every other slot idle.
const WINDOW: usize = 16;
/// In cells.
const SLICE_SIZES: std::ops::RangeInclusive<u32> = 16..=128;
/// The cells of one batch. A worker holds all their requests at once.
const BATCH_SIZE: u32 = 1_000;
/// Below this share of rows with no failed cell, no figure is drawn from the rest.
const MIN_COVERAGE_PERCENT: u64 = 95;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Experiment {
    pub version: VersionId,
    pub span: Span,
    pub summary: Option<Summary>,
    pub scoring: Scoring,
    reuse: bool,
    /// The rows of the whole part, of which a few may fail and the experiment still have a score.
    whole: u32,
    /// Each pass sends the rows that have no cell, or a failed one.
    pass: u32,
    /// The first position that this pass has not handed out.
    cursor: u32,
    /// Where the slices in flight start.
    open: Vec<u32>,
    /// A resume earns the failed cells another pass.
    resend: bool,
    /// The index of the job's alternative model that answers, if not its task model.
    pub alternative: Option<usize>,
    /// Set if each pass buys its replies in batches, to where those start that are yet to end.
    batches: Option<Vec<u32>>,
    pub lineup: Option<Lineup>,
}

/// What a completed experiment hands to its parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub experiment: RunId,
    pub summary: Summary,
}

impl Experiment {
    pub fn new(version: VersionId, span: Span, scoring: Scoring, reuse: bool) -> Self {
        Self {
            version,
            span,
            summary: None,
            scoring,
            reuse,
            whole: span.len(),
            pass: 0,
            cursor: span.start,
            open: Vec::new(),
            resend: false,
            alternative: None,
            batches: None,
            lineup: None,
        }
    }

    /// The same experiment as a batch of a larger span. One bad row must not stop a search that
    /// looks at three.
    pub(super) fn within(self, whole: Span) -> Self {
        Self { whole: whole.len(), ..self }
    }

    pub(super) fn on(self, alternative: Option<usize>) -> Self {
        Self { alternative, ..self }
    }

    pub fn batched(self, is_batched: bool) -> Self {
        Self { batches: is_batched.then(|| self.batch_starts()), ..self }
    }

    pub fn beside(self, lineup: Option<Lineup>) -> Self {
        Self { lineup, ..self }
    }

    /// Another version's, over the same rows and in the same way.
    pub fn twin(&self, version: VersionId) -> Self {
        Self::new(version, self.span, self.scoring.clone(), self.reuse).on(self.alternative)
    }

    pub(super) fn has_failed_cells(&self) -> bool {
        let others = self.lineup.iter().flat_map(Lineup::summaries);
        self.summary.iter().chain(others).any(|summary| summary.counts.failed > 0)
    }

    pub(super) fn advance(&mut self, cx: &mut Context) -> Flow<(Reason, Value)> {
        self.resend |= cx.resumed;
        let summary = match self.lineup.take() {
            None => self.measure(cx),
            Some(mut lineup) => {
                let summary = lineup.measure(cx, self);
                self.lineup = Some(lineup);
                summary
            }
        }?;
        Ok((Reason::Finished, to_json(&Measured { experiment: cx.run, summary })))
    }

    pub(super) fn measure(&mut self, cx: &mut Context) -> Flow<Summary> {
        loop {
            self.buy_batches(cx)?;
            self.send_slices(cx)?;
            // Only these two are read by people. A search measures the others by the dozen.
            let question = || match self.span.part {
                Part::All | Part::Test => Question::Report { seed: self.scoring.seed },
                Part::Train | Part::Selection => Question::Summary,
            };
            let summary: Summary = cx.scan("summary", self.span, &[cx.run], question)?;
            if std::mem::take(&mut self.resend) && summary.counts.failed > 0 {
                cx.forget("summary");
                (self.pass, self.cursor, self.summary) = (self.pass + 1, self.span.start, None);
                self.batches = self.batches.as_ref().map(|_| self.batch_starts());
                continue;
            }
            self.summary = Some(summary.clone());
            self.check_coverage(&summary)?;
            summary.advice().into_iter().for_each(|advice| cx.warn(advice));
            if self.scoring.graded_outputs().is_some() {
                summary.doubts_of_judges().into_iter().for_each(|doubt| cx.warn(doubt));
            }
            return Ok(summary);
        }
    }

    fn batch_rows(&self) -> u32 {
        BATCH_SIZE.div_ceil(self.scoring.repetitions)
    }

    fn batch_starts(&self) -> Vec<u32> {
        self.span.chunks(self.batch_rows()).map(|span| span.start).collect()
    }

    /// All are out at once, since each may take a day.
    fn buy_batches(&mut self, cx: &mut Context) -> Flow<()> {
        let Some(mut open) = self.batches.take() else { return Ok(()) };
        let mut flow = Ok(());
        open.retain(|&start| {
            let span = self.span.slice(start, self.batch_rows());
            let key = format!("pass{}/{}-{}/batch", self.pass, span.start, span.end);
            let Err(stop) = cx.ask::<()>(&key, || self.purchase(span)) else {
                cx.forget(&key);
                return false;
            };
            if matches!(flow, Ok(()) | Err(Break::Waiting)) {
                flow = Err(stop);
            }
            true
        });
        self.batches = Some(open);
        flow
    }

    fn purchase(&self, span: Span) -> Need {
        Need::Task(Task::Batch(Purchase::new(self.slice(span)).into()))
    }

    /// Finds out, before any row is bought from another model, that each of these alternatives that is
    /// to send batches can. A purchase of no rows does only that.
    pub(super) fn check_batch_endpoints(
        &self,
        cx: &mut Context,
        alternatives: &[Alternative],
    ) -> Flow<()> {
        for (index, _) in alternatives.iter().enumerate().filter(|(_, it)| it.is_batched) {
            let purchase = || {
                self.twin(self.version)
                    .on(Some(index))
                    .purchase(self.span.slice(self.span.start, 0))
            };
            cx.ask::<()>(&format!("endpoint/{index}/batch"), purchase)?;
        }
        Ok(())
    }

    fn slice(&self, span: Span) -> Slice {
        let &Self { version, reuse, whole, alternative, .. } = self;
        Slice { version, span, scoring: self.scoring.clone(), reuse, whole, alternative }
    }

    /// Keeps the window full until the pass is over.
    fn send_slices(&mut self, cx: &mut Context) -> Flow<()> {
        let size = self.span.len().div_ceil(WINDOW as u32);
        let rows = |cells: &u32| cells.div_ceil(self.scoring.repetitions);
        let size = size.clamp(rows(SLICE_SIZES.start()), rows(SLICE_SIZES.end()));
        let mut lingering = 0;
        for start in std::mem::take(&mut self.open) {
            let span = self.span.slice(start, size);
            self.send(cx, span);
            lingering += usize::from(cx.is_lingering(&self.key_of(span)));
        }
        while self.open.len() < WINDOW + lingering && self.cursor < self.span.end {
            let span = self.span.slice(self.cursor, size);
            self.cursor = span.end;
            self.send(cx, span);
        }
        if self.open.is_empty() { Ok(()) } else { Err(Break::Waiting) }
    }

    fn key_of(&self, span: Span) -> String {
        format!("pass{}/{}-{}/cells", self.pass, span.start, span.end)
    }

    fn send(&mut self, cx: &mut Context, span: Span) {
        let key = self.key_of(span);
        match cx.ask(&key, || Need::Task(Task::Slice(self.slice(span).into()))) {
            Ok(()) => {}
            Err(Break::Waiting) => return self.open.push(span.start),
            Err(Break::Fail(cause) | Break::Stop(cause)) => {
                cx.emit(Effect::WriteOff { span, error: cause.message });
            }
        }
        cx.forget(&key);
    }

    fn check_coverage(&self, summary: &Summary) -> Flow<()> {
        let (cells, failed) = (summary.counts.done(), summary.counts.failed);
        let error = summary.first_error.as_deref().unwrap_or_default();
        if self.scoring.abort_on_error && failed > 0 {
            return Err(Break::Fail(Cause::new(Reason::CellFailed, error)));
        }
        // If no request fits, the job is at fault, and 0% would say nothing of the prompt.
        if failed + summary.flaws.get(&Flaw::TooLong).unwrap_or(&0) == cells {
            let message = format!("all {} failed, the first with: {error}", count(cells, "cell"));
            return Err(Break::Fail(Cause::new(Reason::AllRowsFailed, message)));
        }
        let (rows, incomplete) = (self.span.len(), summary.incomplete_rows);
        if !is_covered(self.whole, incomplete) {
            let message = format!(
                "{incomplete} of {rows} rows failed, and a score needs {MIN_COVERAGE_PERCENT}% of \
                 them. The first error: {error}"
            );
            return Err(Break::Stop(Cause::new(Reason::LowCoverage, message)));
        }
        Ok(())
    }
}

/// Whether an experiment can be scored although some of its rows failed.
pub fn is_covered(rows: u32, failed: u32) -> bool {
    100 * u64::from(rows.saturating_sub(failed)) >= MIN_COVERAGE_PERCENT * u64::from(rows)
}
