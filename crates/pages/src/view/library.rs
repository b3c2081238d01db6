//! What a project keeps besides runs: datasets, prompts with their versions, and models.

use futures::TryStreamExt;
use lathe_client::{Client, administer, call, pages};
use lathe_domain::{
    dataset::Row,
    text::{clip, shown},
};
use lathe_proto::{v1, word::Word};
use serde_json::{Value, json};

use super::View;
use crate::{diff::Diff, reader::Result, tree};

const A_PAGE: i32 = 25;
const MAX_COLUMNS: usize = 12;
const CELL_CHARS: usize = 200;
const MAX_VERSIONS: usize = 300;

pub async fn datasets(client: &Client, page_token: String) -> Result<View> {
    let page =
        call!(client, list_datasets, v1::ListDatasetsRequest { page_size: A_PAGE, page_token })
            .await?;
    let values = json!({"datasets": page.datasets, "next": page.next_page_token});
    Ok(View { template: "datasets.html", values })
}

pub async fn dataset(client: &Client, id: &str, page_token: &str) -> Result<View> {
    let page = rows(client, id, A_PAGE, page_token).await?;
    let values = json!({"next": page.next_page_token, "is_first": page_token.is_empty(), "table": table(page)});
    Ok(View { template: "dataset.html", values })
}

pub async fn rows(
    client: &Client,
    id: &str,
    page_size: i32,
    page_token: &str,
) -> Result<v1::ListRowsResponse> {
    let request =
        v1::ListRowsRequest { dataset: id.into(), page_size, page_token: page_token.into() };
    call!(client, list_rows, request).await
}

/// A page of rows, cut to what a table can show.
pub fn table(page: v1::ListRowsResponse) -> Value {
    let v1::Dataset { id, columns, rows } = page.dataset.unwrap_or_default();
    let headings = &columns[..columns.len().min(MAX_COLUMNS)];
    let cells = |json: &String| {
        let row: Row = serde_json::from_str(json).unwrap_or_default();
        let cell = |column| row.get(column).map(|it| clip(&shown(it), CELL_CHARS));
        Vec::from_iter(headings.iter().map(|column| cell(column).unwrap_or_default()))
    };
    let cells = Vec::from_iter(page.rows.iter().map(cells));
    json!({"id": id, "rows": rows, "headings": headings, "columns": columns, "cells": cells})
}

pub async fn prompts(client: &Client, page_token: String) -> Result<View> {
    let page =
        call!(client, list_prompts, v1::ListPromptsRequest { page_size: A_PAGE, page_token })
            .await?;
    let values = json!({"prompts": page.prompts, "next": page.next_page_token});
    Ok(View { template: "prompts.html", values })
}

/// A version, among the newest of its prompt. The line from its first ancestor is the trunk.
pub async fn version(client: &Client, id: &str) -> Result<View> {
    let version = client.version(id).await?;
    let request = v1::ListVersionsRequest {
        name: version.name.clone(),
        page_size: 100,
        ..Default::default()
    };
    let (mut all, mut pages) = (Vec::new(), pages!(client, list_versions, request));
    while all.len() < MAX_VERSIONS
        && let Some(page) = pages.try_next().await?
    {
        all.extend(page.versions);
    }
    all.reverse();
    let place = |id: &str| all.iter().position(|it| it.id == id);
    let parents = Vec::from_iter(all.iter().map(|it| place(it.parent.as_ref()?)));
    let trunk = Vec::from_iter(std::iter::successors(place(&version.id), |&at| parents[at]));
    let entry =
        |it: &v1::Version| json!({"id": it.id, "number": it.number, "summary": it.change_summary});

    let change = match &version.parent {
        Some(parent) => match client.version(parent).await {
            Err(deleted) if deleted.code() == tonic::Code::NotFound => None,
            parent => Some(Diff::new(&parent?, &version)),
        },
        None => None,
    };
    let values = json!({
        "entries": Vec::from_iter(all.iter().map(entry)),
        "nodes": tree::lay_out(&parents, &trunk),
        "change": change,
        "version": version,
    });
    Ok(View { template: "version.html", values })
}

pub async fn models(client: &Client) -> Result<View> {
    let listed = administer!(client, list_models, v1::ListModelsRequest::default()).await?.models;
    let line = |v1::RegisteredModel { name, model, key, disabled, shared, .. }| {
        let model = model.unwrap_or_default();
        json!({
            "name": name,
            "model": model.name,
            "server": model.base_url.clone().or(model.provider().word()).unwrap_or("openai".into()),
            "prices": [model.input_price, model.output_price],
            "key": key,
            "disabled": disabled,
            "shared": shared,
        })
    };
    let values = json!({"models": Vec::from_iter(listed.into_iter().map(line))});
    Ok(View { template: "models.html", values })
}

pub async fn projects(client: &Client) -> Result<View> {
    let projects = administer!(client, list_projects, v1::ListProjectsRequest {}).await?.projects;
    Ok(View { template: "projects.html", values: json!({"projects": projects}) })
}
