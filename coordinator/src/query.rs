//! Answers workflows' queries from the store.

use lathe_domain::{
    dataset::{Dataset, Row, split::Span},
    digest::to_json,
    id::RunId,
    workflow::query::{Query, Question, Record, Scan},
};
use lathe_store::Db;
use serde_json::{Map, Value};

use crate::{error::Result, seen::Seen};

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

/// Goes through a dataset's rows, with their numbers.
pub async fn each_row(
    db: &mut Db,
    dataset: &Dataset,
    mut each: impl FnMut(u32, &Row),
) -> Result<()> {
    for after in (0..dataset.rows).step_by(PAGE as usize) {
        db.dataset_rows(dataset.id, after, PAGE)
            .await?
            .iter()
            .for_each(|(number, row)| each(*number, row));
    }
    Ok(())
}
