//! One function for each route.

use std::collections::HashMap;

use axum::{
    extract::{FromRequestParts, Path, State},
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::{Html, IntoResponse, Redirect, Response},
};
use lathe_proto::{error::as_invalid, v1};
use serde_json::json;
use tonic::{Code, Status};
use url::form_urlencoded;

use super::{Command, Shared, Visitor, session};
use crate::{
    reader::Reader,
    render::{self, Mode, PageLimits},
    view::{self, RowQuery, Rows, View},
};

pub type Reply = Result<Response, Refusal>;

pub async fn runs(visit: Visit) -> Reply {
    let mut view = view::runs(&visit.reader(), &visit.query.get("page")).await?;
    let request = v1::ListRoutesRequest { page_size: 100, ..Default::default() };
    view.values["routes"] =
        json!(visit.visitor.routes.clone().list_routes(request).await?.into_inner().routes);
    visit.show(view)
}

pub async fn run(visit: Visit, Path(id): Path<String>) -> Reply {
    let [outcome, class, text, page] =
        ["outcome", "class", "text", "page"].map(|it| visit.query.get(it));
    let rows = Rows::Page(RowQuery { outcome, class, text, page });
    visit.show(view::run(&visit.reader(), &id, &rows).await?)
}

pub async fn row(visit: Visit, Path((id, position)): Path<(String, u32)>) -> Reply {
    let baseline = visit.query.0.get("baseline").map(String::as_str);
    visit.show(view::row(&visit.reader(), &id, position, baseline).await?)
}

pub async fn report(visit: Visit, Path(id): Path<String>) -> Reply {
    let report = crate::report(visit.visitor.control, &id).await?;
    let short: String = id.chars().filter(char::is_ascii_hexdigit).take(8).collect();
    let disposition = format!("attachment; filename=\"{short}.html\"");
    Ok(([(header::CONTENT_DISPOSITION, disposition)], Html(report)).into_response())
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
    let budget = Some(budget).filter(|it| *it != v1::Budget::default());
    host.command(&visit.visitor, &root.id, Command::Resume(budget)).await?;
    Ok(back_to(root))
}

pub async fn sign_in(State(host): State<Shared>, headers: HeaderMap, form: String) -> Reply {
    let form = Fields::parse(&form);
    let (token, next) = (form.get("token"), form.get("next"));
    let refused = |status| Refusal { status, next: next.clone(), was_tried: true };
    let token = host.requires_tokens().then(|| token.trim());
    host.admit(token).await.map_err(refused)?;
    let cookie = [(header::SET_COOKIE, session::cookie(token, &headers))];
    Ok((cookie, Redirect::to(session::destination(&next))).into_response())
}

pub async fn sign_out(headers: HeaderMap) -> Response {
    ([(header::SET_COOKIE, session::cookie(None, &headers))], Redirect::to("/")).into_response()
}

fn back_to(run: v1::Run) -> Response {
    Redirect::to(&format!("/runs/{}", run.id)).into_response()
}

/// A request from someone whom the host has admitted.
pub struct Visit {
    pub visitor: Visitor,
    pub query: Fields,
}

impl FromRequestParts<Shared> for Visit {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, host: &Shared) -> Result<Self, Refusal> {
        let next = if parts.method.is_safe() { parts.uri.to_string() } else { String::new() };
        let admitted = host.admit(session::token(&parts.headers)).await;
        let visitor = admitted.map_err(|status| Refusal { status, next, was_tried: false })?;
        Ok(Self { visitor, query: Fields::parse(parts.uri.query().unwrap_or_default()) })
    }
}

impl Visit {
    fn reader(&self) -> Reader {
        Reader(self.visitor.control.clone())
    }

    pub fn show(&self, View { template, mut values }: View) -> Reply {
        let Visitor { name, may_control, .. } = &self.visitor;
        values["visitor"] = json!({"name": name, "may_control": may_control});
        Ok(Html(render::page(template, &values, Mode::Live, PageLimits::LARGEST)?).into_response())
    }
}

/// The fields of a query or a form.
pub struct Fields(HashMap<String, String>);

impl Fields {
    pub fn parse(encoded: &str) -> Self {
        Self(form_urlencoded::parse(encoded.as_bytes()).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> String {
        self.0.get(name).cloned().unwrap_or_default()
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, Status> {
        let given = self.0.get(name).filter(|text| !text.is_empty());
        let refusal = |_| Status::invalid_argument(format!("give a number for {name}"));
        given.map(|text| text.parse().map_err(refusal)).transpose()
    }
}

pub struct Refusal {
    status: Status,
    /// The page that signing in leads to.
    next: String,
    was_tried: bool,
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        Self { status, next: String::new(), was_tried: false }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self { status, next, was_tried } = self;
        let (code, template) = match status.code() {
            Code::Unauthenticated => (StatusCode::UNAUTHORIZED, "sign-in.html"),
            Code::PermissionDenied => (StatusCode::FORBIDDEN, "error.html"),
            Code::NotFound => (StatusCode::NOT_FOUND, "error.html"),
            Code::InvalidArgument => (StatusCode::BAD_REQUEST, "error.html"),
            Code::FailedPrecondition => (StatusCode::CONFLICT, "error.html"),
            Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, "error.html"),
            Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "error.html"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "error.html"),
        };
        let message = as_invalid(&status).map_or(status.message().into(), |it| it.to_string());
        let values = json!({"code": code.as_u16(), "message": message, "next": next, "was_tried": was_tried});
        match render::page(template, &values, Mode::Live, PageLimits::LARGEST) {
            Ok(page) => (code, Html(page)).into_response(),
            Err(_) => (code, message).into_response(),
        }
    }
}
