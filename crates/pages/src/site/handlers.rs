//! The pages of runs, and signing in.

use axum::{
    extract::{Path, State},
    http::{HeaderMap, Method, StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response},
};
use lathe_domain::{
    access::Right,
    money::{Dollars, billionths},
    text::count,
};
use lathe_proto::v1;
use serde_json::json;
use tonic::Status;

use super::{
    Command, Shared, session,
    visit::{Fields, Refusal, Reply, Visit, attachment},
};
use crate::view::{self, RowQuery, Rows};

pub async fn runs(visit: Visit) -> Reply {
    let mut view = view::runs(&visit.reader(), &visit.query.get("page")).await?;
    let request = v1::ListRoutesRequest { page_size: 100, ..Default::default() };
    view.values["routes"] =
        json!(visit.visitor.routes().list_routes(request).await?.into_inner().routes);
    visit.show(view)
}

pub async fn run(visit: Visit, Path(id): Path<String>) -> Reply {
    let [outcome, class, text, page] =
        ["outcome", "class", "text", "page"].map(|it| visit.query.get(it));
    let rows = Rows::Page(RowQuery { outcome, class, text, page });
    visit.show(view::run(&visit.reader(), &id, &rows).await?)
}

pub async fn row(visit: Visit, Path((id, position)): Path<(String, u32)>) -> Reply {
    let baseline = Some(visit.query.get("baseline")).filter(|id| !id.is_empty());
    let mut view = view::row(&visit.reader(), &id, position, baseline.as_deref()).await?;
    // The list that led here, to go back to.
    view.values["list"] = ["from", "outcome", "class", "text", "page"]
        .map(|it| (it, visit.query.get(it)))
        .into_iter()
        .collect();
    visit.show(view)
}

pub async fn report(visit: Visit, Path(id): Path<String>) -> Reply {
    let report = crate::report(visit.visitor.control(), &id).await?;
    let short: String = id.chars().filter(char::is_ascii_hexdigit).take(8).collect();
    Ok(attachment(&format!("{short}.html"), Html(report)))
}

pub async fn stop(State(host): State<Shared>, visit: Visit, Path(id): Path<String>) -> Reply {
    host.command(&visit.visitor, &id, Command::Stop).await?;
    Ok(back_to(visit.reader().run(&id).await?))
}

pub async fn cancel(State(host): State<Shared>, visit: Visit, Path(id): Path<String>) -> Reply {
    host.command(&visit.visitor, &id, Command::Cancel).await?;
    Ok(back_to(visit.reader().run(&id).await?))
}

/// A tree resumes as a whole.
pub async fn resume(
    State(host): State<Shared>,
    visit: Visit,
    Path(id): Path<String>,
    form: String,
) -> Reply {
    let form = Fields::parse(&form);
    let budget =
        v1::Budget { max_cost: form.number("max_cost")?, max_calls: form.number("max_calls")? };
    let root = visit.reader().root(&id).await?;
    let v1::Usage { calls, cost_usd, .. } = root.usage.unwrap_or_default();
    let spent = match cost_usd.zip(budget.max_cost) {
        Some((spent, cap)) if cap <= spent => Some(Dollars(billionths(spent)).to_string()),
        _ => budget.max_calls.filter(|&cap| cap <= calls).map(|_| count(calls, "call")),
    };
    if let Some(spent) = spent {
        let message =
            format!("a budget counts the {spent} that the run has used; go back and give more");
        return Err(Status::invalid_argument(message).into());
    }
    let budget = Some(budget).filter(|it| *it != v1::Budget::default());
    host.command(&visit.visitor, &root.id, Command::Resume(budget)).await?;
    Ok(back_to(root))
}

pub async fn sign_in(State(host): State<Shared>, headers: HeaderMap, form: String) -> Reply {
    let form = Fields::parse(&form);
    let (token, next) = (form.get("token"), form.get("next"));
    let refused = |status| Refusal { status, next: next.clone(), was_tried: true };
    let token = host.requires_tokens().then(|| token.trim());
    if !host.admit(token).await.map_err(refused)?.caller.may(Right::Read) {
        let message = format!("pages take the token of {}", Right::Read.holder());
        return Err(refused(Status::unauthenticated(message)));
    }
    let cookie = [(header::SET_COOKIE, session::cookie(session::TOKEN, token, &headers))];
    Ok((cookie, Redirect::to(session::destination(&next))).into_response())
}

pub async fn sign_out(headers: HeaderMap) -> Response {
    ([(header::SET_COOKIE, session::cookie(session::TOKEN, None, &headers))], Redirect::to("/"))
        .into_response()
}

/// A gRPC client that has mistaken the address can make sense only of an empty answer.
pub async fn unknown(method: Method) -> Response {
    if !method.is_safe() {
        return StatusCode::NOT_FOUND.into_response();
    }
    Refusal::from(Status::not_found("there is no page at this address")).into_response()
}

fn back_to(run: v1::Run) -> Response {
    Redirect::to(&format!("/runs/{}", run.id)).into_response()
}
