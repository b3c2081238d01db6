//! The figures of experiments that halted part of the way. Each takes a scan of its cells, and an
//! open page asks for them every few seconds.

use std::collections::HashMap;

use lathe_domain::{dataset::split::Span, id::RunId, scoring::cell::Counts, summary::Summary};
use lathe_store::{Db, Run};
use lathe_workflows::query::{Question, Scan};
use parking_lot::Mutex;

use crate::{engine::query::scan, error::Result};

const MAX_KEPT: usize = 100;

/// A summary holds for as long as its run's counts do.
#[derive(Default)]
pub struct Interim(Mutex<HashMap<RunId, (Counts, Summary)>>);

impl Interim {
    pub async fn summary(&self, db: &mut Db, run: &Run, span: Span) -> Result<Summary> {
        if let Some((_, summary)) = self.0.lock().get(&run.id).filter(|it| it.0 == run.counts) {
            return Ok(summary.clone());
        }
        let question = Scan { span, experiments: vec![run.id], question: Question::Summary };
        let summary: Summary =
            serde_json::from_value(scan(db, &question).await?).unwrap_or_default();
        let mut kept = self.0.lock();
        if kept.len() >= MAX_KEPT {
            kept.clear();
        }
        kept.insert(run.id, (run.counts, summary.clone()));
        Ok(summary)
    }
}
