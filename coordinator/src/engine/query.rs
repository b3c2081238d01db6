//! Answers workflows' queries from the store.
//!
//! Most are answered at once, in the transaction that asked. A large scan with its bootstrap may
//! take seconds, for which that transaction would hold its tree's lock, and on SQLite the only
//! writer. So it becomes a task, and is answered under a lease like any other work.

use lathe_domain::{
    dataset::split::{Part, Span},
    digest::to_json,
    id::Lease,
    scoring::cell::Record,
};
use lathe_store::{Db, StoredTask, at_length};
use lathe_workflows::{
    job::method::RowId,
    query::{Fold, Query, Question, Scan},
    task::Task,
    workflow::{Effect, Need, optimization::divide_into_folds},
};
use serde_json::{Map, Value};

use crate::{
    engine::{Engine, rows::visit, seen::Seen},
    error::Result,
    rules::Rules,
};

/// The most rows that a transaction scans itself.
const MAX_INLINE_ROWS: u32 = 500;

pub fn defer_if_large(effect: Effect, rules: &Rules) -> Effect {
    let most = if rules.defers_every_scan { 0 } else { MAX_INLINE_ROWS };
    match effect {
        Effect::Ask { key, retries, need: Need::Query(query) }
            if query.scans().iter().map(|scan| scan.span.len()).sum::<u32>() > most =>
        {
            Effect::Ask { key, retries, need: Need::Task(Task::Scan(query.scans().into())) }
        }
        other => other,
    }
}

impl Engine {
    /// The result of a scan that has become a task. `None` if the lease no longer holds.
    pub async fn scan_for(&self, lease: Lease) -> Result<Option<Value>> {
        let Some(root) = self.store.read().await?.root_of_task(lease.task).await? else {
            return Ok(None);
        };
        let mut db = self.read_for(root).await?;
        let Some(StoredTask { task: Task::Scan(scans), .. }) = db.leased_task(lease).await? else {
            return Ok(None);
        };
        let fold = read(&mut db, &scans).await?;
        drop(db);
        Ok(Some(finish(fold)))
    }
}

pub async fn answer(db: &mut Db, query: Query) -> Result<Value> {
    match query {
        Query::Version(id) => Ok(to_json(&db.version(id).await?)),
        Query::Look(span) => Ok(db.look(span).await?.into()),
        Query::Artifacts(run, names) => {
            let mut texts = Map::new();
            for name in names {
                texts.extend(db.artifact(run, &name).await?.map(|text| (name, text.into())));
            }
            Ok(texts.into())
        }
        Query::Charge(runs) => Ok(to_json(&db.charge(&runs).await?)),
        Query::Pool(mut pooler) => {
            visit(db, pooler.span(), &[], true, |record| pooler.push(record)).await?;
            let (pool, entries) = pooler.finish();
            db.save_pool(pool.id, &entries).await?;
            Ok(to_json(&pool))
        }
        Query::Folds(span, folds) => Ok(to_json(&fold_splits(db, span, folds).await?)),
        Query::Scan(scans) => read(db, &scans).await.map(finish),
    }
}

pub async fn scan(db: &mut Db, scan: &Scan) -> Result<Value> {
    read(db, std::slice::from_ref(scan)).await.map(finish)
}

/// The first scan's question, with the rows of them all.
async fn read<'a>(db: &mut Db, scans: &'a [Scan]) -> Result<Option<Fold<'a>>> {
    let Some(Scan { question, .. }) = scans.first() else { return Ok(None) };
    let mut fold = question.fold();
    for Scan { span, experiments, .. } in scans {
        // A search can arrive at the very text that another has tuned on these rows.
        let seen = match question {
            Question::Gain { .. } => Seen::by_arms(db, experiments).await?,
            _ => None,
        };
        let each = |record: Record| {
            if !seen.as_ref().is_some_and(|seen| seen.holds(record.row)) {
                fold.push(record);
            }
        };
        visit(db, *span, experiments, question.reads_rows() || seen.is_some(), each).await?;
    }
    Ok(Some(fold))
}

/// This is where a bootstrap runs.
fn finish(fold: Option<Fold>) -> Value {
    at_length(|| fold.map_or(Value::Null, Fold::finish))
}

async fn fold_splits(db: &mut Db, all: Span, folds: u32) -> Result<Vec<Vec<Span>>> {
    let groups = Vec::from_iter(db.placed(all, false).await?.iter().map(|placed| placed.group));
    let mut splits = Vec::new();
    for fold in 0..=folds {
        let (parts, mut spans) = (divide_into_folds(&groups, folds, fold), Vec::new());
        for part in [Part::Train, Part::Selection, Part::Test] {
            let own = parts.iter().zip(all.start..).filter(|(own, _)| **own == part);
            let rows = Vec::from_iter(own.map(|(_, position)| RowId { part: all.part, position }));
            spans.push(db.gather_as(part, all.split, &rows).await?);
        }
        splits.push(spans);
    }
    Ok(splits)
}
