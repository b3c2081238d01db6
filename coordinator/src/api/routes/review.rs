//! Drawing requests and rows for people to label, and taking their labels.

use std::collections::{BTreeMap, HashSet};

use lathe_domain::{
    dataset::{Row, only_fields, split::Part},
    digest::{Digest, to_json},
    invalid::Invalid,
    route::{
        label::{Judged, Label, RowLabel, Source},
        record::RequestId,
    },
    scoring::Scoring,
    version::Version,
};
use lathe_proto::v1::{self, review_topic::Of};
use lathe_store::{Db, Topic};
use lathe_workflows::{job::Job, workflow::Workflow};
use uuid::Uuid;

use crate::{
    api::{ProjectApi, control::request_id},
    engine::{
        routes,
        rows::{PAGE, files},
    },
    error::{Error, Result},
};

/// A run's rows, as a review sees them.
struct Rows {
    job: Job,
    scoring: Scoring,
    version: Version,
}

fn topic(topic: Option<v1::ReviewTopic>) -> Result<Of> {
    Ok(topic.and_then(|it| it.of).ok_or_else(|| Invalid::new("topic", "name a route or a run"))?)
}

/// From 0 up to 1.
fn chance() -> f64 {
    f64::from(Uuid::new_v4().as_fields().0) / 2f64.powi(32)
}

impl ProjectApi {
    pub(super) async fn draw(
        &self,
        request: v1::DrawForReviewRequest,
    ) -> Result<v1::DrawForReviewResponse> {
        match topic(request.topic)? {
            Of::Route(name) => {
                draw_request(&mut self.store.read().await?, &name, request.disputed).await
            }
            Of::Run(id) => self.draw_row(&id, request.disputed).await,
        }
    }

    pub(super) async fn label(&self, request: v1::AddLabelRequest) -> Result<()> {
        let source =
            if request.source.is_empty() { Ok(Source::Feedback) } else { request.source.parse() };
        let source = source.map_err(|error| Invalid::new("source", error))?;
        let expected = request
            .expected
            .map(|json| json.parse())
            .transpose()
            .map_err(|_| Invalid::new("expected", "give JSON"))?;
        let id =
            request_id(request.request_id)?.map_or_else(Uuid::new_v4, |id| Digest::of(&id).uuid());
        let unknown = || Invalid::new("subject", "give what DrawForReview gave, or a request's id");

        let of = topic(request.topic)?;
        let rows = match &of {
            Of::Run(run) => Some(self.reviewed_rows(run).await?),
            Of::Route(_) => None,
        };
        let mut tx = self.store.begin().await?;
        let (topic, subject, judged, row) = match (&of, &rows) {
            (Of::Route(name), _) => {
                let versions = versions(&mut tx, name).await?;
                let subject = request.subject.parse::<RequestId>().ok();
                let subject = subject
                    .filter(|it| it.has_tag(RequestId::tag_of(&self.project(), name)))
                    .ok_or_else(unknown)?;
                (
                    Topic::Route(name),
                    subject.0,
                    Judged::new(expected, request.score, &versions)?,
                    None,
                )
            }
            (_, rows) => {
                let (rows, (part, number)) =
                    rows.as_ref().zip(request.subject.split_once('/')).ok_or_else(unknown)?;
                let (part, number) =
                    part.parse().ok().zip(number.parse().ok()).ok_or_else(unknown)?;
                let row = rows.read(&mut tx, part, number).await?.ok_or_else(unknown)?;
                let label = RowLabel {
                    columns: rows.scoring.inputs.clone(),
                    replaces: rows.scoring.expected(&row).as_ref().map(RowLabel::digest),
                };
                (
                    Topic::Rows(&rows.job.name),
                    rows.subject(&row),
                    Judged::new(expected, None, [&rows.version])?,
                    Some(label),
                )
            }
        };
        tx.add_label(topic, &Label { id, subject, judged, source, row }, &self.caller.name).await?;
        tx.commit().await?;
        self.engine.wakers.trials.notify_one();
        Ok(())
    }

    async fn reviewed_rows(&self, id: &str) -> Result<Rows> {
        let root = self.find_run(id).await?.root;
        let mut db = self.store.read().await?;
        let workflow = db.machine(root).await?.workflow;
        let (scoring, version) = match (workflow.result(), workflow) {
            (_, Workflow::Experiment(it)) => (it.scoring, it.version),
            (Some(version), Workflow::Optimization(it)) => (it.design.scoring, version),
            _ => {
                return Err(Error::Precondition(
                    "only an evaluation, or a search with a result, has rows to review".into(),
                ));
            }
        };
        Ok(Rows { job: db.job(root).await?, version: db.version(version).await?, scoring })
    }

    async fn draw_row(&self, id: &str, is_disputed: bool) -> Result<v1::DrawForReviewResponse> {
        let rows = self.reviewed_rows(id).await?;
        let suspects = if is_disputed { self.suspects(id).await?.suspects } else { Vec::new() };
        let mut db = self.store.read().await?;
        let done = HashSet::<_>::from_iter(
            db.labels(Topic::Rows(&rows.job.name)).await?.iter().map(|label| label.subject),
        );
        let view = |part: Part, number: u32, row: &Row, opinions| v1::DrawForReviewResponse {
            subject: Some(format!("{part}/{number}")),
            fields: Some(to_json(&only_fields(row, &rows.scoring.inputs)).to_string()),
            choices: rows.version.choices(),
            opinions,
        };

        if is_disputed {
            let mut open = Vec::new();
            for suspect in suspects {
                let part = suspect.split.parse().unwrap_or(Part::All);
                let row = rows
                    .read(&mut db, part, suspect.row)
                    .await?
                    .filter(|row| !done.contains(&rows.subject(row)));
                let opinions = [
                    ("the file".into(), suspect.expected),
                    ("the vote and both prompts".into(), suspect.suggested),
                ];
                open.extend(row.map(|row| view(part, suspect.row, &row, opinions.into())));
            }
            return Ok(pick(open).unwrap_or_default());
        }
        let dataset = files(&mut db, &rows.job).await?.swap_remove(0).1;
        let (pages, first) =
            (dataset.rows.div_ceil(PAGE), (chance() * f64::from(dataset.rows)) as u32 / PAGE);
        for page in (first..pages).chain(0..first) {
            let is_open = |(_, row): &(u32, Row)| {
                rows.scoring.expected(row).is_none() && !done.contains(&rows.subject(row))
            };
            let mut open = Vec::new();
            for piece in db.dataset_pages(dataset.id, page * PAGE..(page + 1) * PAGE).await? {
                let found = db.dataset_rows(dataset.id, piece).await?.into_iter().filter(is_open);
                open.extend(found.map(|(number, _)| number));
            }
            if let Some(number) = pick(open)
                && let Some(row) = rows.read(&mut db, Part::All, number).await?
            {
                return Ok(view(Part::All, number, &row, BTreeMap::new()));
            }
        }
        Ok(Default::default())
    }
}

fn pick<T>(items: Vec<T>) -> Option<T> {
    let place = (chance() * items.len() as f64) as usize;
    items.into_iter().nth(place)
}

impl Rows {
    fn subject(&self, row: &Row) -> Uuid {
        RowLabel::subject(&self.scoring.inputs, row)
    }

    /// A part that has no file of its own is in the main one.
    async fn read(&self, db: &mut Db, part: Part, number: u32) -> Result<Option<Row>> {
        let files = files(db, &self.job).await?;
        let (_, dataset) = files.iter().find(|(own, _)| *own == part).unwrap_or(&files[0]);
        let Some(after) = number.checked_sub(1) else { return Ok(None) };
        Ok(db.dataset_rows(dataset.id, after..after + 1).await?.pop().map(|(_, row)| row))
    }
}

async fn versions(db: &mut Db, route: &str) -> Result<Vec<Version>> {
    let mut versions = Vec::new();
    for id in Vec::from_iter(routes::find(db, route).await?.0.lanes().map(|(_, it)| it.version)) {
        versions.push(db.version(id).await?);
    }
    Ok(versions)
}

async fn draw_request(
    db: &mut Db,
    route: &str,
    is_disputed: bool,
) -> Result<v1::DrawForReviewResponse> {
    let choices = versions(db, route).await?.swap_remove(0).choices();
    let Some(record) = db.draw_request(route, chance(), is_disputed).await? else {
        return Ok(Default::default());
    };
    let answers = record.answers.iter().enumerate().filter(|_| is_disputed);
    Ok(v1::DrawForReviewResponse {
        subject: Some(record.id.to_string()),
        fields: record.text.as_ref().map(|text| to_json(&text.variables).to_string()),
        opinions: answers
            .filter_map(|(place, it)| {
                Some((it.lane.to_string(), record.output(place)?.decision.clone()?))
            })
            .collect(),
        choices,
    })
}
