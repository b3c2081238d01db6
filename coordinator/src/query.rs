//! Answers workflows' queries from the store.

use lathe_domain::{
    dataset::split::Span,
    digest::to_json,
    id::RunId,
    workflow::query::{Query, Record, Scan},
};
use lathe_store::{Db, Result};
use serde_json::{Map, Value};

/// Rows held in memory at once.
pub const PAGE: u32 = 512;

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
    visit(db, *span, experiments, question.reads_rows(), |record| fold.push(record)).await?;
    Ok(fold.finish())
}

/// Goes through a span, with the cells that each of the experiments has for each row.
pub async fn visit(
    db: &mut Db,
    span: Span,
    experiments: &[RunId],
    reads_rows: bool,
    mut each: impl FnMut(Record),
) -> Result<()> {
    for page in span.chunks(PAGE) {
        let mut columns = Vec::new();
        for &experiment in experiments {
            columns.push(db.cells(experiment, page).await?.into_iter());
        }
        for placed in db.placed(page, reads_rows).await? {
            let cells: Vec<_> = columns.iter_mut().filter_map(Iterator::next).collect();
            let (number, group, row) = (placed.number, placed.group, &placed.row);
            each(Record { number, group, row, cells: &cells });
        }
    }
    Ok(())
}
