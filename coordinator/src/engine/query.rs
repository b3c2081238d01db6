//! Answers workflows' queries from the store.

use lathe_domain::{digest::to_json, scoring::cell::Record};
use lathe_store::Db;
use lathe_workflows::workflow::query::{Query, Question, Scan};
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
        Query::Scan(question) => scan(db, &question).await,
    }
}

pub async fn scan(db: &mut Db, Scan { span, experiments, question }: &Scan) -> Result<Value> {
    let mut fold = question.fold();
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
    Ok(fold.finish())
}
