//! The pages of datasets, prompts, models and projects.

use axum::{
    body::Body,
    extract::Path,
    http::{HeaderMap, header},
    response::{IntoResponse, Redirect},
};
use futures::stream;
use lathe_client::draft::file_name;
use lathe_domain::access::{Project, Right};
use tonic::Status;

use super::{
    session,
    visit::{Fields, Reply, Visit, attachment},
};
use crate::view::library;

pub async fn datasets(visit: Visit) -> Reply {
    visit.show(library::datasets(&visit.visitor.client, visit.query.get("page")).await?)
}

pub async fn dataset(visit: Visit, Path(id): Path<String>) -> Reply {
    visit.show(library::dataset(&visit.visitor.client, &id, &visit.query.get("page")).await?)
}

/// All of them as JSON Lines, a page at a time.
pub async fn rows(visit: Visit, Path(id): Path<String>) -> Reply {
    let client = visit.visitor.client;
    let id = library::rows(&client, &id, 1, "").await?.dataset.unwrap_or_default().id;
    let name = file_name(&id);
    let lines = stream::try_unfold(Some(String::new()), move |token| {
        let (client, id) = (client.clone(), id.clone());
        async move {
            let Some(token) = token else { return Ok::<_, Status>(None) };
            let page = library::rows(&client, &id, 1000, &token).await?;
            let next = Some(page.next_page_token).filter(|token| !token.is_empty());
            Ok(Some((page.rows.join("\n") + "\n", next)))
        }
    });
    Ok(attachment(&name, Body::from_stream(lines)))
}

pub async fn prompts(visit: Visit) -> Reply {
    visit.show(library::prompts(&visit.visitor.client, visit.query.get("page")).await?)
}

pub async fn version(visit: Visit, Path(id): Path<String>) -> Reply {
    visit.show(library::version(&visit.visitor.client, &id).await?)
}

pub async fn models(visit: Visit) -> Reply {
    visit.show(library::models(&visit.visitor.client).await?)
}

pub async fn projects(visit: Visit) -> Reply {
    visit.show(library::projects(&visit.visitor.client).await?)
}

/// From here on an operator's pages are that project's.
pub async fn open_project(visit: Visit, headers: HeaderMap, form: String) -> Reply {
    visit.require(Right::Operate)?;
    let project = Fields::parse(&form).get("project").parse::<Project>();
    let project = project.map_err(|it| Status::invalid_argument(it.message))?.to_string();
    let cookie = session::cookie(session::PROJECT, Some(&project), &headers);
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response())
}
