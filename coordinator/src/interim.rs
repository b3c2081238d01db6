//! The figures of experiments that halted part of the way. Each takes a scan of its cells, and an
//! open page asks for them every few seconds.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use lathe_domain::{
    cell::Counts,
    id::RunId,
    query::{Question, Scan},
    split::Span,
    summary::Summary,
};
use lathe_store::{Db, Run};

use crate::{error::Result, query::scan};

const MAX_KEPT: usize = 100;

/// A summary holds for as long as its run's counts do.
#[derive(Default)]
pub struct Interim(Mutex<HashMap<RunId, (Counts, Summary)>>);

impl Interim {
    pub async fn summary(&self, db: &mut Db, run: &Run, span: Span) -> Result<Summary> {
        if let Some((_, summary)) = self.kept().get(&run.id).filter(|it| it.0 == run.counts) {
            return Ok(summary.clone());
        }
        let question = Scan { span, experiments: vec![run.id], question: Question::Summary };
        let summary: Summary =
            serde_json::from_value(scan(db, &question).await?).unwrap_or_default();
        let mut kept = self.kept();
        if kept.len() >= MAX_KEPT {
            kept.clear();
        }
        kept.insert(run.id, (run.counts, summary.clone()));
        Ok(summary)
    }

    fn kept(&self) -> MutexGuard<'_, HashMap<RunId, (Counts, Summary)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
