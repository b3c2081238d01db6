//! Trying a job's prompt on one of its rows.

use std::collections::HashSet;

use lathe_domain::{
    dataset::Row,
    scoring::judgment::Judgment,
    text::{clip, number, shown},
};
use lathe_proto::v1;
use lathe_workflows::{design::survey::Answers, job::Job};

use crate::{Client, Error, Result, rows};

/// An evaluation of the row at this place, counted from 1. Like any run it is recorded, and held to
/// the job's budget and the project's quota.
pub async fn trial(client: &Client, mut job: v1::Job, place: u32) -> Result<v1::Job> {
    let expected = Job::try_from(job.clone()).map_err(Error::input)?.data.expected;
    let mut dataset = job.dataset.take().unwrap_or_default();
    let (mut answers, mut wanted, mut count) = (Answers::default(), None, 0);
    let take = |json: String| {
        let row: Row = serde_json::from_str(&json).map_err(Error::other)?;
        if let Some(answer) = expected.as_ref().and_then(|it| it.of(&row)) {
            answers.push(&answer, &Judgment::default(), &dataset.classes);
        }
        count += 1;
        if count == place {
            wanted = Some(json);
        }
        Ok(())
    };
    rows::each(client, &dataset.id, take).await?;
    let missing = || Error::input(format!("give a row to try from 1 to {}", number(count)));
    let batch = v1::UploadDatasetRequest { rows: vec![wanted.ok_or_else(missing)?], last: true };
    let stored = client.0.retry(|transport| {
        let (mut control, batches) = (transport.control(), futures::stream::iter([batch.clone()]));
        async move { control.upload_dataset(batches).await }
    });
    dataset.id = stored.await?.dataset.unwrap_or_default().id;
    (dataset.selection, dataset.test, dataset.route) = (None, None, None);
    (dataset.split, dataset.folds, dataset.classes) = (None, None, Vec::new());

    // The model is to choose among all labels, and not only this row's.
    if let Some(output) = job.output.as_mut().filter(|it| it.values_from_dataset) {
        let labels = answers.labels(&HashSet::new()).all.unwrap_or_default();
        output.values = labels.iter().map(|label| shown(label).into()).collect();
        output.values_from_dataset = false;
    }
    job.model.iter_mut().for_each(|model| model.batch = Default::default());
    Ok(v1::Job {
        name: format!("{} · one row", clip(&job.name, 150)),
        dataset: Some(dataset),
        alternatives: Vec::new(),
        goals: Vec::new(),
        search: None,
        ..job
    })
}
