//! What every handler takes and gives: who asks and with what, and a page or a refusal.

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, header, request::Parts},
    response::{Html, IntoResponse, Response},
};
use lathe_domain::access::{Project, Right};
use lathe_proto::{error::as_invalid, v1};
use serde_json::json;
use tonic::{Code, Status};
use url::form_urlencoded;

use super::{Shared, Visitor, session};
use crate::{
    reader::Reader,
    render::{self, Mode, PageLimits},
    view::View,
};

pub type Reply = Result<Response, Refusal>;

/// `name` is ours, so it holds nothing that a header would mind.
pub fn attachment(name: &str, contents: impl IntoResponse) -> Response {
    ([(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\""))], contents)
        .into_response()
}

/// A request from someone whom the host has admitted.
pub struct Visit {
    pub visitor: Visitor,
    pub query: Fields,
    project: Project,
}

impl FromRequestParts<Shared> for Visit {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, host: &Shared) -> Result<Self, Refusal> {
        let next = if parts.method.is_safe() { parts.uri.to_string() } else { String::new() };
        let admitted = host.admit(session::token(&parts.headers)).await;
        let mut visitor = admitted.map_err(|status| Refusal { status, next, was_tried: false })?;
        let mut project = visitor.caller.project.clone();
        if let Some(Ok(opened)) = session::kept(&parts.headers, session::PROJECT).map(str::parse)
            && visitor.has_token
        {
            // It may have been deleted, or opened under another token.
            let within = visitor.client.0.transport.clone().within(&opened);
            if within.admin().get_caller(v1::GetCallerRequest {}).await.is_ok() {
                (visitor.client.0.transport, project) = (within, opened);
            }
        }
        Ok(Self { visitor, project, query: Fields::parse(parts.uri.query().unwrap_or_default()) })
    }
}

impl Visit {
    pub fn reader(&self) -> Reader {
        Reader::new(&self.visitor.client)
    }

    /// For work that comes before the control plane has its say, such as taking a file.
    pub fn require(&self, right: Right) -> Result<(), Status> {
        let refusal =
            || Status::permission_denied(format!("this takes the token of {}", right.holder()));
        self.visitor.caller.may(right).then_some(()).ok_or_else(refusal)
    }

    pub fn show(&self, View { template, mut values }: View) -> Reply {
        let Visitor { caller, has_token, .. } = &self.visitor;
        let name = has_token.then(|| format!("{} in {}", caller.name, self.project));
        values["visitor"] = json!({
            "name": name,
            "may_control": caller.may(Right::Write),
            "may_operate": *has_token && caller.may(Right::Operate),
        });
        Ok(Html(render::page(template, &values, Mode::Live, PageLimits::LARGEST)?).into_response())
    }
}

/// The fields of a query or a form.
#[derive(Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    /// A browser ends each line that it sends with CRLF, whatever was typed.
    pub fn parse(encoded: &str) -> Self {
        let pairs = form_urlencoded::parse(encoded.as_bytes());
        Self(pairs.map(|(name, value)| (name.into(), value.replace("\r\n", "\n"))).collect())
    }

    pub fn get(&self, name: &str) -> String {
        self.all(name).pop().unwrap_or_default()
    }

    pub fn all(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(own, _)| own == name).map(|(_, value)| value.clone()).collect()
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.set_all(name, &[value.into()]);
    }

    pub fn set_all(&mut self, name: &str, values: &[String]) {
        self.0.retain(|(own, _)| own != name);
        self.0.extend(values.iter().map(|value| (name.into(), value.clone())));
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, Status> {
        let given = Some(self.get(name)).filter(|text| !text.is_empty());
        let refusal = |_| Status::invalid_argument(format!("give a number for {name}"));
        given.map(|text| text.parse().map_err(refusal)).transpose()
    }
}

pub struct Refusal {
    pub status: Status,
    /// The page that signing in leads to.
    pub next: String,
    pub was_tried: bool,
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
