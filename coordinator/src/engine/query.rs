//! Answers workflows' queries from the store.

use lathe_domain::{
    dataset::split::{Part, Span},
    digest::to_json,
    scoring::cell::Record,
};
use lathe_store::Db;
use lathe_workflows::{
    job::method::RowId,
    workflow::{
        optimization::divide_into_folds,
        query::{Query, Question, Scan},
    },
};
use serde_json::{Map, Value};

use crate::{
    engine::{rows::visit, seen::Seen},
    error::Result,
};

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
        Query::Scan(question) => scan(db, &question).await,
        Query::Pooled(scans) => pooled(db, &scans).await,
    }
}

pub async fn scan(db: &mut Db, scan: &Scan) -> Result<Value> {
    pooled(db, std::slice::from_ref(scan)).await
}

async fn pooled(db: &mut Db, scans: &[Scan]) -> Result<Value> {
    let Some(Scan { question, .. }) = scans.first() else { return Ok(Value::Null) };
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
    Ok(fold.finish())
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
