//! What a version sends for one row, with its neighbours in place.

use lathe_domain::{
    dataset::Row,
    id::RunId,
    invalid::Invalid,
    model::{call::Request, embedding::Embedding},
    pool::{Entry, Index, Query},
    prompt::retrieval::{Comparing, Neighbour, Retrieval},
    scoring::cell::Retrieved,
    version::Version,
};
use lathe_proto::v1::{self, render_version_request::Row as Wanted};
use lathe_store::Db;
use lathe_workflows::workflow::Workflow;

use super::ProjectApi;
use crate::error::{Error, Result, find_version};

impl ProjectApi {
    pub async fn render(&self, it: v1::RenderVersionRequest) -> Result<v1::RenderVersionResponse> {
        let root = match &it.run {
            Some(id) => Some(self.find_run(id).await?.root),
            None => None,
        };
        let mut db = self.store.read().await?;
        let Version { prompt, model, .. } = find_version(&mut db, &it.version).await?.version;
        let (row, group) = match (it.row, root) {
            (Some(Wanted::Number(number)), Some(root)) => numbered(&mut db, root, number).await?,
            (Some(Wanted::Fields(json)), _) if let Ok(row) = serde_json::from_str(&json) => {
                (row, None)
            }
            _ => {
                return Err(Invalid::new(
                    "row",
                    "give a JSON object, or with a run's id a row's number",
                )
                .into());
            }
        };
        let is_missing = |name: &&str| lathe_domain::dataset::field(&row, name).is_none();
        if let Some(name) =
            prompt.variables().into_iter().find(is_missing).filter(|_| group.is_none())
        {
            return Err(
                Invalid::new("row", format!("the prompt reads \"{name}\"; give that too")).into()
            );
        }
        let neighbours = match &prompt.retrieval {
            Some(retrieval) => nearest(&mut db, retrieval, root, &row, group.unwrap_or(0)).await?,
            None => Vec::new(),
        };
        let model = model.map(|model| model.name).unwrap_or_default();
        Ok(v1::RenderVersionResponse {
            dispatch: Some(dispatch(prompt.request_among(&row, &neighbours), model)),
        })
    }
}

pub fn dispatch(request: Request, model: String) -> v1::Dispatch {
    v1::Dispatch {
        tools: request.tooling.to_json(),
        messages: request.messages.into_iter().map(Into::into).collect(),
        output_schema: request.schema.map(|schema| schema.to_string()),
        payloads: Vec::new(),
        body: None,
        model,
    }
}

/// The neighbours that a cell was given. How near they were is not kept, and is in no request.
pub async fn neighbours_given(
    db: &mut Db,
    version: &Version,
    retrieved: Option<&Retrieved>,
) -> Result<Vec<Neighbour>> {
    let Some((retrieval, retrieved)) = version.prompt.retrieval.as_ref().zip(retrieved) else {
        return Ok(Vec::new());
    };
    let mut neighbours = Vec::new();
    for &position in &retrieved.positions {
        let entry = db.pool_rows(retrieval.pool.id, position..position + 1).await?.pop();
        neighbours.extend(entry.map(|Entry { example, .. }| Neighbour {
            position,
            similarity: 0.0,
            example,
        }));
    }
    Ok(neighbours)
}

/// A row of the run's main file, with its group.
async fn numbered(db: &mut Db, root: RunId, number: u32) -> Result<(Row, Option<u64>)> {
    let missing = || Error::NotFound { what: "row", id: number.to_string() };
    let dataset = db.job(root).await?.data.main.ok_or_else(missing)?;
    let found = db.dataset_rows(dataset, number.saturating_sub(1)..number.max(1)).await?.pop();
    let (_, row) = found.filter(|(own, _)| *own == number).ok_or_else(missing)?;
    let split = match db.machine(root).await?.workflow {
        Workflow::Optimization(search) => search.design.train.split,
        Workflow::Comparison(comparison) => comparison.test.split,
        Workflow::Experiment(experiment) => experiment.span.split,
        Workflow::Fusion(_) | Workflow::External(_) => return Err(missing()),
    };
    Ok((row, Some(db.group_of(split, dataset, number).await?.unwrap_or(0))))
}

async fn nearest(
    db: &mut Db,
    retrieval: &Retrieval,
    root: Option<RunId>,
    row: &Row,
    group: u64,
) -> Result<Vec<Neighbour>> {
    let (comparing, k) = (retrieval.pool.comparing.clone(), retrieval.k);
    let entries = db.pool_rows(retrieval.pool.id, 0..retrieval.pool.rows).await?;
    let recorded = match &comparing.embedder {
        Some(_) => recorded_embedding(db, &comparing, root, row).await?,
        None => None,
    };
    let row = row.clone();
    let search = move || {
        let (has_embedder, index) = (comparing.embedder.is_some(), Index::new(comparing, entries));
        let embedding = index.embedding_of(&row).or(recorded);
        if has_embedder && embedding.is_none() {
            return Err("this row has never been embedded, and showing a request calls no model; \
                        give a row that the run has measured"
                .to_owned());
        }
        let query = Query { row: &row, group, embedding: embedding.as_ref() };
        index.nearest(&query, k).map_err(|error| error.to_string())
    };
    let found = tokio::task::spawn_blocking(search).await;
    found.unwrap_or_else(|error| Err(error.to_string())).map_err(Error::Precondition)
}

async fn recorded_embedding(
    db: &mut Db,
    comparing: &Comparing,
    root: Option<RunId>,
    row: &Row,
) -> Result<Option<Embedding>> {
    let Some(root) = root else { return Ok(None) };
    let job = db.job(root).await?;
    let Some(embedder) = job.embedder() else { return Ok(None) };
    let fingerprint = Request::to_embed([comparing.text(row)]).fingerprint(embedder);
    Ok(db.last_reply(fingerprint).await?.and_then(|it| it.embeddings().pop()))
}
