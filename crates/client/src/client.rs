//! The control plane, with patience for a server that is briefly away.

use std::time::Duration;

use lathe_proto::{caller::Caller, transport::Transport, v1};
use tonic::Status;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Client(pub Caller);

/// Calls a method of the control plane.
#[macro_export]
macro_rules! call {
    ($client:expr, $method:ident, $request:expr) => {
        lathe_proto::retry!($client.0, control.$method, $request)
    };
}

/// The same for the admins' service.
#[macro_export]
macro_rules! administer {
    ($client:expr, $method:ident, $request:expr) => {
        lathe_proto::retry!($client.0, admin.$method, $request)
    };
}

/// The same for the service of routes.
#[macro_export]
macro_rules! route {
    ($client:expr, $method:ident, $request:expr) => {
        lathe_proto::retry!($client.0, routes.$method, $request)
    };
}

/// A listing's pages, as a stream that fetches each when it is asked for.
#[macro_export]
macro_rules! pages {
    ($client:expr, $method:ident, $request:expr) => {
        $crate::pages!($client, control.$method, $request)
    };
    ($client:expr, $service:ident.$method:ident, $request:expr) => {{
        let client = &$client;
        let first = Some($request);
        Box::pin(futures::stream::try_unfold(first, move |request| async move {
            let Some(mut request) = request else { return Ok::<_, tonic::Status>(None) };
            let page = lathe_proto::retry!(client.0, $service.$method, request.clone()).await?;
            request.page_token.clone_from(&page.next_page_token);
            Ok(Some((page, (!request.page_token.is_empty()).then_some(request))))
        }))
    }};
}

impl Client {
    pub fn new(transport: &Transport, server: Option<&str>) -> Self {
        Self(match server {
            Some(server) => Caller::new(transport, server, PATIENCE),
            // It is never briefly away.
            None => Caller::new(transport, "the data folder", Duration::ZERO),
        })
    }

    pub async fn run(&self, id: &str) -> Result<v1::Run, Status> {
        let response = call!(self, get_run, v1::GetRunRequest { id: id.into() }).await?;
        Ok(response.run.unwrap_or_default())
    }

    /// The root of a run's tree.
    pub async fn root(&self, id: &str) -> Result<v1::Run, Status> {
        let mut run = self.run(id).await?;
        while let Some(parent) = &run.parent {
            run = self.run(parent).await?;
        }
        Ok(run)
    }

    pub async fn version(&self, id: &str) -> Result<v1::Version, Status> {
        let response = call!(self, get_version, v1::GetVersionRequest { id: id.into() }).await?;
        Ok(response.version.unwrap_or_default())
    }

    pub async fn diff(&self, request: v1::DiffRunsRequest) -> Result<v1::Diff, Status> {
        Ok(call!(self, diff_runs, request).await?.diff.unwrap_or_default())
    }

    /// Starts the run that a diff `needs_placebo` for. Once that completes, the diff has a verdict.
    pub async fn score_placebo(&self, diff: &v1::Diff) -> Result<v1::Run, Status> {
        let id = |arm: &Option<v1::Arm>| arm.clone().unwrap_or_default().experiment;
        let request = v1::ScorePlaceboRequest {
            baseline: id(&diff.baseline),
            candidate: id(&diff.candidate),
        };
        Ok(call!(self, score_placebo, request).await?.run.unwrap_or_default())
    }

    pub async fn stop(&self, id: &str, interrupted: bool) -> Result<v1::Run, Status> {
        let request = v1::StopRunRequest { id: id.into(), interrupted, request_id: request_id() };
        Ok(call!(self, stop_run, request).await?.run.unwrap_or_default())
    }
}

/// With it, a request whose answer is lost can be sent again.
pub fn request_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
