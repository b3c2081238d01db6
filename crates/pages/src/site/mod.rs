//! The live pages.

mod form;
mod guard;
mod handlers;
mod library;
mod routes;
mod session;
mod start;
mod visit;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderValue, Method, header},
    middleware::{from_fn, map_response},
    response::Response,
    routing::{MethodRouter, get, post},
};
pub use guard::{refuse_names, refuse_other_origins};
use lathe_client::Client;
use lathe_domain::access::Principal;
use lathe_proto::{
    transport::{ControlClient, RouteClient},
    v1,
};
use tonic::Status;

use crate::render::POLICY;

/// The control plane behind the pages.
#[async_trait::async_trait]
pub trait Host: Send + Sync + 'static {
    fn requires_tokens(&self) -> bool;

    async fn admit(&self, token: Option<&str>) -> Result<Visitor, Status>;

    /// A host with no workers must start one.
    async fn start(
        &self,
        visitor: &Visitor,
        request: v1::CreateRunRequest,
    ) -> Result<v1::Run, Status> {
        Ok(visitor.control().create_run(request).await?.into_inner().run.unwrap_or_default())
    }

    /// The same holds for a resume, and to call a batch off.
    async fn command(&self, visitor: &Visitor, id: &str, command: Command) -> Result<(), Status> {
        command.give(visitor.control(), id).await
    }
}

#[derive(Clone, Copy)]
pub enum Command {
    Stop,
    Resume(Option<v1::Budget>),
    Cancel,
}

impl Command {
    pub async fn give(self, mut control: ControlClient, id: &str) -> Result<(), Status> {
        let (id, request_id) = (id.to_owned(), String::new());
        match self {
            Self::Stop => control
                .stop_run(v1::StopRunRequest { id, request_id, interrupted: false })
                .await
                .map(drop),
            Self::Resume(budget) => {
                control.resume_run(v1::ResumeRunRequest { id, request_id, budget }).await.map(drop)
            }
            Self::Cancel => {
                control.cancel_run(v1::CancelRunRequest { id, request_id }).await.map(drop)
            }
        }
    }
}

pub struct Visitor {
    /// It can do only what the caller can.
    pub client: Client,
    pub caller: Principal,
    pub has_token: bool,
}

impl Visitor {
    pub fn control(&self) -> ControlClient {
        self.client.0.transport.control()
    }

    fn routes(&self) -> RouteClient {
        self.client.0.transport.routes()
    }
}

type Shared = Arc<dyn Host>;

fn table() -> Vec<(Method, &'static str, MethodRouter<Shared>)> {
    let [of_file, of_form] =
        [start::MAX_UPLOAD_BYTES, start::MAX_FORM_BYTES].map(DefaultBodyLimit::max);
    vec![
        (Method::GET, "/", get(handlers::runs)),
        (Method::GET, "/runs/{id}", get(handlers::run)),
        (Method::GET, "/runs/{id}/report", get(handlers::report)),
        (Method::GET, "/runs/{id}/rows/{position}", get(handlers::row)),
        (Method::POST, "/runs/{id}/stop", post(handlers::stop)),
        (Method::POST, "/runs/{id}/resume", post(handlers::resume)),
        (Method::POST, "/runs/{id}/cancel", post(handlers::cancel)),
        (Method::GET, "/runs/{id}/review", get(routes::review_rows)),
        (Method::POST, "/runs/{id}/review", post(routes::label_row)),
        (Method::GET, "/routes/{name}", get(routes::route)),
        (Method::POST, "/routes/{name}/promote", post(routes::promote)),
        (Method::POST, "/routes/{name}/rollback", post(routes::roll_back)),
        (Method::GET, "/routes/{name}/review", get(routes::review_requests)),
        (Method::POST, "/routes/{name}/review", post(routes::label_request)),
        (Method::GET, "/new", get(start::choose_file)),
        (Method::POST, "/new", post(start::upload).layer(of_file)),
        (Method::POST, "/new/job", post(start::submit).layer(of_form)),
        (Method::GET, "/runs/{id}/again", get(start::again)),
        (Method::GET, "/runs/{id}/job", get(start::job_file)),
        (Method::POST, "/datasets/{dataset}/job", post(start::from_dataset)),
        (Method::GET, "/datasets", get(library::datasets)),
        (Method::GET, "/datasets/{dataset}", get(library::dataset)),
        (Method::GET, "/datasets/{dataset}/rows", get(library::rows)),
        (Method::GET, "/prompts", get(library::prompts)),
        (Method::GET, "/versions/{version}", get(library::version)),
        (Method::GET, "/models", get(library::models)),
        (Method::GET, "/projects", get(library::projects)),
        (Method::POST, "/projects", post(library::open_project)),
        (Method::POST, "/sign-in", post(handlers::sign_in)),
        (Method::POST, "/sign-out", post(handlers::sign_out)),
    ]
}

pub fn routes() -> impl Iterator<Item = (Method, &'static str)> {
    table().into_iter().map(|(method, path, _)| (method, path))
}

pub fn router(host: impl Host) -> Router {
    let add = |router: Router<Shared>, (_, path, handler)| router.route(path, handler);
    let mut router = table().into_iter().fold(Router::new(), add).fallback(handlers::unknown);
    router = router.layer(from_fn(guard::refuse_other_origins));
    // With tokens a rebound name gains nothing, since the cookie is not sent to it.
    if !host.requires_tokens() {
        router = router.layer(from_fn(refuse_names));
    }
    router.layer(map_response(harden)).with_state(Arc::new(host))
}

async fn harden(mut response: Response) -> Response {
    let policy =
        format!("{}; connect-src 'self'; form-action 'self'; frame-ancestors 'none'", *POLICY);
    let headers = response.headers_mut();
    headers.extend(HeaderValue::try_from(policy).map(|it| (header::CONTENT_SECURITY_POLICY, it)));
    for (name, value) in [
        ("cache-control", "no-store"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}
