//! The control plane, with patience for a server that is briefly away.

use std::time::{Duration, Instant};

use lathe_proto::{
    error::is_transient,
    transport::{ControlClient, Transport},
    v1,
};
use tonic::{Response, Status};

const PATIENCE: Duration = Duration::from_secs(30);
pub const RETRY_AFTER: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Client {
    transport: Transport,
    server: Option<String>,
}

/// Calls a method of the control plane through [`Client::insist`].
macro_rules! call {
    ($client:expr, $method:ident, $request:expr) => {{
        let request = $request;
        $client.insist(move |mut control| {
            let request = request.clone();
            async move { control.$method(request).await }
        })
    }};
}
pub(crate) use call;

/// The same for the admins' service.
macro_rules! administer {
    ($client:expr, $method:ident, $request:expr) => {{
        let request = $request;
        $client.persist(move |transport| {
            let request = request.clone();
            async move { transport.admin().$method(request).await }
        })
    }};
}
pub(crate) use administer;

impl Client {
    pub fn new(transport: &Transport, server: Option<&str>) -> Self {
        Self { transport: transport.clone(), server: server.map(Into::into) }
    }

    pub async fn insist<T, F>(&self, send: impl Fn(ControlClient) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        self.persist(|transport| send(transport.control())).await
    }

    pub async fn persist<T, F>(&self, send: impl Fn(Transport) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let (mut away_since, place) = (None, self.server.as_deref().unwrap_or("the data folder"));
        loop {
            let status = match send(self.transport.clone()).await {
                Err(status) if is_transient(&status) => status,
                result => return result.map(Response::into_inner),
            };
            let since = away_since.get_or_insert_with(|| {
                tracing::warn!("waiting for {place}: {}", status.message());
                Instant::now()
            });
            if since.elapsed() > PATIENCE {
                let (seconds, cause) = (PATIENCE.as_secs(), status.message());
                return Err(Status::unavailable(format!(
                    "{place} was away for {seconds} s: {cause}"
                )));
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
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

    pub async fn stop(&self, id: &str, interrupted: bool) -> Result<v1::Run, Status> {
        let response =
            call!(self, stop_run, v1::StopRunRequest { id: id.into(), interrupted }).await?;
        Ok(response.run.unwrap_or_default())
    }
}
