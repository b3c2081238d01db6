//! Bringing labels to a job's rows. Labels are stored apart, and a dataset never changes. So the job
//! is given copies of its datasets, with the labels from review in place and a route's labelled
//! requests at the end.

use std::collections::HashMap;

use lathe_domain::{
    dataset::{Dataset, Expected, Intake, Row, split::Part},
    id::DatasetId,
    invalid::Invalid,
    route::label::{Label, RowLabel, Standing},
};
use lathe_store::{Db, Store, Topic, Upload};
use lathe_workflows::{
    design::DEFAULT_EXPECTED,
    job::{Job, Reviewed},
};
use serde_json::Value;

use super::{
    routes,
    rows::{PAGE, each_row, files},
};
use crate::error::Result;

pub async fn add_labels(store: &Store, job: &mut Job) -> Result<()> {
    let mut db = store.read().await?;
    let labels = db.labels(Topic::Rows(&job.name)).await?;
    if job.data.main.is_none()
        || job.data.is_unlabelled
        || labels.is_empty() && job.data.route.is_none()
    {
        return Ok(());
    }
    let (expected, mut reviewed) =
        (job.data.expected.clone().unwrap_or_default(), Reviewed::default());
    let mut copies = Vec::new();
    for (part, dataset) in files(&mut db, job).await? {
        let changes = changes(&mut db, &dataset, &labels, &expected).await?;
        reviewed.relabelled += changes.len() as u32;
        reviewed.revised.extend(
            changes.iter().filter(|(_, it)| it.is_revised).map(|(&number, _)| (part, number)),
        );
        let mut added = Vec::new();
        if let Some(route) = job.data.route.as_ref().filter(|_| part == Part::Train) {
            added = requests(&mut db, route, job.data.group.as_ref())
                .await
                .map_err(|error| error.about("dataset.route"))?;
            let numbered = || (dataset.rows + 1..).zip(added.iter().map(|(_, standing)| standing));
            reviewed.unfair_from = numbered().find(|(_, it)| !it.is_fair).map(|(number, _)| number);
            reviewed.revised.extend(
                numbered().filter(|(_, it)| it.is_revised).map(|(number, _)| (part, number)),
            );
        }
        if !changes.is_empty() || !added.is_empty() {
            copies.push((part, dataset, changes, added));
        }
    }
    drop(db);

    for (part, dataset, changes, added) in copies {
        let mut copy = Copy::begin(store, &expected).await?;
        let pages = store.read().await?.dataset_pages(dataset.id, 0..dataset.rows).await?;
        for page in pages {
            let page = store.read().await?.dataset_rows(dataset.id, page).await?;
            copy.append(page.into_iter().map(|(number, row)| (row, changes.get(&number)))).await?;
        }
        for page in added.chunks(PAGE as usize) {
            copy.append(page.iter().map(|(row, standing)| (row.clone(), Some(standing)))).await?;
        }
        let id = Some(copy.finish().await?);
        match part {
            Part::Selection => job.data.selection = id,
            Part::Test => job.data.test = id,
            Part::Train | Part::All => job.data.main = id,
        }
    }
    job.data.reviewed = Some(reviewed).filter(|it| *it != Reviewed::default());
    Ok(())
}

/// By row number, the labels that differ from the file's.
async fn changes(
    db: &mut Db,
    dataset: &Dataset,
    labels: &[Label],
    expected: &Expected,
) -> Result<HashMap<u32, Standing>> {
    let subjects = HashMap::<_, _>::from_iter(
        labels.chunk_by(|a, b| a.subject == b.subject).map(|own| (own[0].subject, own)),
    );
    let mut columns =
        Vec::from_iter(labels.iter().filter_map(|label| Some(&label.row.as_ref()?.columns)));
    columns.sort();
    columns.dedup();
    let expected = if expected.paths.is_empty() { &DEFAULT_EXPECTED.into() } else { expected };
    let mut changes = HashMap::new();
    let look_up = |number, row: &Row| {
        let own = columns.iter().find_map(|columns| subjects.get(&RowLabel::subject(columns, row)));
        let in_the_file = || expected.of(row).as_ref().map(RowLabel::digest);
        let replaces =
            |label: &Label| label.row.as_ref().is_some_and(|it| it.replaces == in_the_file());
        let standing =
            own.filter(|own| own.iter().any(replaces)).and_then(|own| Standing::of(*own));
        changes.extend(
            standing
                .filter(|it| Some(&it.expected) != expected.of(row).as_ref())
                .map(|it| (number, it)),
        );
    };
    if !labels.is_empty() {
        each_row(db, dataset, look_up).await?;
    }
    Ok(changes)
}

/// The fair sample comes first. With a `group` column, one user's requests stay together.
async fn requests(
    db: &mut Db,
    route: &str,
    group: Option<&String>,
) -> Result<Vec<(Row, Standing)>> {
    routes::find(db, route).await?;
    let mut rows = Vec::new();
    for labels in db.labels(Topic::Route(route)).await?.chunk_by(|a, b| a.subject == b.subject) {
        if let Some(standing) = Standing::of(labels)
            && let Some(record) =
                db.route_request(route, labels[0].subject).await?.filter(|it| it.is_reviewable())
        {
            let mut row = record.text.unwrap_or_default().variables;
            if let Some((column, user)) = group.zip(record.user) {
                row.entry(column).or_insert(format!("user {user:x}").into());
            }
            rows.push((row, standing));
        }
    }
    rows.sort_by_key(|(_, standing)| !standing.is_fair);
    Ok(rows)
}

struct Copy<'a> {
    store: &'a Store,
    expected: &'a Expected,
    upload: Upload,
    intake: Intake,
}

impl<'a> Copy<'a> {
    async fn begin(store: &'a Store, expected: &'a Expected) -> Result<Self> {
        let mut tx = store.begin().await?;
        let upload = tx.start_upload().await?;
        tx.commit().await?;
        Ok(Self { store, expected, upload, intake: Intake::default() })
    }

    async fn append(&mut self, rows: impl Iterator<Item = (Row, Option<&Standing>)>) -> Result<()> {
        let mut stored = Vec::new();
        for (mut row, label) in rows {
            label
                .into_iter()
                .for_each(|label| put(&mut row, self.expected, label.expected.clone()));
            stored.push(self.intake.push(row).map_err(|why| Invalid::new("dataset.route", why))?);
        }
        let mut tx = self.store.begin().await?;
        tx.append_rows(&mut self.upload, stored).await?;
        Ok(tx.commit().await?)
    }

    async fn finish(self) -> Result<DatasetId> {
        let (mut tx, dataset) = (self.store.begin().await?, self.intake.finish());
        tx.finish_upload(self.upload, &dataset).await?;
        tx.commit().await?;
        Ok(dataset.id)
    }
}

/// Puts an answer where the job looks for it. A column that is named like a dotted path is found first.
fn put(row: &mut Row, expected: &Expected, answer: Value) {
    let conversation = row.keys().find_map(|name| name.strip_suffix(".prompt")).map(str::to_owned);
    match (&expected.paths[..], conversation) {
        (paths, Some(column)) if paths.iter().all(|path| *path == column) => {
            let part = if answer.is_string() { "completion" } else { "tool_calls" };
            row.extend([(format!("{column}.{part}"), answer)]);
        }
        ([], _) => row.extend([(DEFAULT_EXPECTED.into(), answer)]),
        ([path], _) => row.extend([(path.clone(), answer)]),
        (paths, _) => row.extend(paths.iter().map(|path| (path.clone(), answer[path].clone()))),
    }
}
