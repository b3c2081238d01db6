//! Reading through datasets and spans, a page at a time.

use lathe_domain::{
    dataset::{
        Dataset, Row,
        split::{Part, Span},
    },
    id::RunId,
    invalid::Invalid,
    scoring::cell::Record,
};
use lathe_store::Db;
use lathe_workflows::job::Job;

use crate::error::Result;

/// Rows taken at once where their size is known to be small. The store cuts other pages.
pub const PAGE: u32 = 512;

/// Goes through a span, with the cells that each of the experiments has for each row.
pub async fn visit(
    db: &mut Db,
    span: Span,
    experiments: &[RunId],
    reads_rows: bool,
    mut each: impl FnMut(Record),
) -> Result<()> {
    let pages = if reads_rows { db.pages(span).await? } else { span.chunks(PAGE).collect() };
    for page in pages {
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
    for page in db.dataset_pages(dataset.id, 0..dataset.rows).await? {
        db.dataset_rows(dataset.id, page)
            .await?
            .iter()
            .for_each(|(number, row)| each(*number, row));
    }
    Ok(())
}

/// The datasets of a job, each with the part that it is for.
pub async fn files(db: &mut Db, job: &Job) -> Result<Vec<(Part, Dataset)>> {
    let unnamed = || Invalid::new("dataset.id", "give the id of an uploaded dataset");
    let given = [
        (Part::Train, "dataset.id", Some(job.data.main.ok_or_else(unnamed)?)),
        (Part::Selection, "dataset.selection", job.data.selection),
        (Part::Test, "dataset.test", job.data.test),
    ];
    let mut files = Vec::new();
    for (part, field, id) in given {
        let Some(id) = id else { continue };
        let missing = || Invalid::new(field, format!("there is no dataset {id}; upload it first"));
        files.push((part, db.dataset(id).await?.ok_or_else(missing)?));
    }
    Ok(files)
}

/// The columns of a run's files, each once.
pub async fn columns(db: &mut Db, root: RunId) -> Result<Vec<String>> {
    let mut columns = Vec::new();
    for id in db.job(root).await?.data.datasets() {
        let own = db.dataset(id).await?.ok_or(lathe_store::Error::RowsDeleted)?.columns;
        columns.extend(Vec::from_iter(own.into_iter().filter(|column| !columns.contains(column))));
    }
    Ok(columns)
}
