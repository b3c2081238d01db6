//! A route's page, and the review of requests and rows.

use axum::{
    extract::Path,
    response::{IntoResponse, Redirect},
};
use lathe_domain::dataset::literal;
use lathe_proto::v1::{self, change_route_request::Change, review_topic::Of};
use serde_json::json;

use super::visit::{Fields, Reply, Visit};
use crate::view::View;

const EVENTS_SHOWN: i32 = 50;

pub async fn route(visit: Visit, Path(name): Path<String>) -> Reply {
    let routes = &mut visit.visitor.routes();
    let route = routes
        .get_route(v1::GetRouteRequest { name: name.clone() })
        .await?
        .into_inner()
        .route
        .unwrap_or_default();
    let request =
        v1::ListRouteEventsRequest { name, page_size: EVENTS_SHOWN, ..Default::default() };
    let events = routes.list_route_events(request).await?.into_inner().events;
    let standing = route.trial.as_ref().map(v1::CanaryTrial::describe);
    visit.show(View {
        template: "route.html",
        values: json!({
            "classes": route.classes(),
            "route": route,
            "standing": standing,
            "events": events,
        }),
    })
}

pub async fn promote(visit: Visit, Path(name): Path<String>, form: String) -> Reply {
    change(visit, name, Change::Promote(true), &form).await
}

pub async fn roll_back(visit: Visit, Path(name): Path<String>, form: String) -> Reply {
    change(visit, name, Change::Rollback(true), &form).await
}

/// The form's id names the state that its visitor saw, so a second click rolls back no further.
async fn change(visit: Visit, name: String, change: Change, form: &str) -> Reply {
    let form = Fields::parse(form);
    let request = v1::ChangeRouteRequest {
        name,
        change: Some(change),
        reason: form.get("reason"),
        force: false,
        request_id: form.get("id"),
    };
    let route =
        visit.visitor.routes().change_route(request).await?.into_inner().route.unwrap_or_default();
    Ok(Redirect::to(&format!("/routes/{}", route.name)).into_response())
}

pub async fn review_requests(visit: Visit, Path(name): Path<String>) -> Reply {
    review(visit, Of::Route(name)).await
}

pub async fn review_rows(visit: Visit, Path(id): Path<String>) -> Reply {
    review(visit, Of::Run(id)).await
}

pub async fn label_request(visit: Visit, Path(name): Path<String>, form: String) -> Reply {
    label(visit, Of::Route(name), &form).await
}

pub async fn label_row(visit: Visit, Path(id): Path<String>, form: String) -> Reply {
    label(visit, Of::Run(id), &form).await
}

async fn review(visit: Visit, of: Of) -> Reply {
    let disputed = visit.query.get("draw") == "disputed";
    let request = v1::DrawForReviewRequest {
        topic: Some(v1::ReviewTopic { of: Some(of.clone()) }),
        disputed,
    };
    let item = visit.visitor.routes().draw_for_review(request).await?.into_inner();
    let values = json!({
        "item": item,
        "disputed": disputed,
        "home": home(&of),
        "is_route": matches!(of, Of::Route(_)),
    });
    visit.show(View { template: "review.html", values })
}

async fn label(visit: Visit, of: Of, form: &str) -> Reply {
    let form = Fields::parse(form);
    let answer = form.get("expected");
    let source = if form.get("draw") == "disputed" { "disputed" } else { "random" };
    let request = v1::AddLabelRequest {
        topic: Some(v1::ReviewTopic { of: Some(of.clone()) }),
        subject: form.get("subject"),
        expected: Some(literal::parse(&answer).unwrap_or(answer.trim().into()).to_string()),
        source: source.into(),
        ..Default::default()
    };
    visit.visitor.routes().add_label(request).await?;
    Ok(Redirect::to(&format!("{}/review?draw={source}", home(&of))).into_response())
}

/// The control plane has found the name or id by now, so it holds nothing that a path would mind.
fn home(of: &Of) -> String {
    match of {
        Of::Route(name) => format!("/routes/{name}"),
        Of::Run(id) => format!("/runs/{}", id.trim()),
    }
}
