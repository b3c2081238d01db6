//! `POST /v1/feedback`.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Request, State},
    http::StatusCode,
};
use lathe_domain::route::{
    label::{Judged, Label, Source},
    table::{Item, Logged},
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    Shared,
    wire::{self, Refusal},
};

/// After so long it answers 202, and the feedback waits in the log's buffer for a coordinator.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn take(
    State(gateway): State<Arc<Shared>>,
    request: Request,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    let caller = gateway.routes.admit(request.headers()).await?;
    let mut body = wire::read(request).await?;
    let id = body["id"].as_str().ok_or_else(|| Refusal::invalid("id", "give the id of a reply"))?;
    let id = id.parse().map_err(|_| Refusal::no_such_request())?;
    let served = gateway
        .routes
        .of_request(&caller.project, id)
        .await
        .ok_or_else(Refusal::no_such_request)?;

    let score = match &body["score"] {
        Value::Null => None,
        Value::Bool(is_good) => Some(f64::from(*is_good)),
        other => Some(other.as_f64().unwrap_or(f64::NAN)),
    };
    let versions =
        [&served.production].into_iter().chain(&served.canary).map(|it| &it.loaded.version);
    let judged = Judged::new(Some(body["expected"].take()), score, versions)
        .map_err(|it| Refusal::invalid(&it.field, &it.message))?;
    let label =
        Label { id: Uuid::new_v4(), subject: id.0, judged, source: Source::Feedback, row: None };
    let item = Logged {
        project: caller.project,
        route: served.entry.route.name.clone(),
        item: Item::Feedback(label.into(), caller.name),
    };
    if gateway.requests.is_closed() || !gateway.log.push(&item) {
        return Err(Refusal::unavailable("this gateway can keep no more feedback just now"));
    }
    let written = tokio::time::timeout(PATIENCE, gateway.log.written()).await;
    if written == Ok(false) {
        return Err(Refusal::unavailable("the feedback may not have been stored; send it again"));
    }
    let is_stored = written.is_ok();
    let status = if is_stored { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, Json(json!({"id": id.to_string(), "object": "feedback", "stored": is_stored}))))
}
