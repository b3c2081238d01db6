//! The coordinator, as a worker sees it. Every call is safe to repeat, so each is simply tried
//! until some coordinator answers: a paid reply waits here for as long as it takes.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use lathe_domain::{
    id::{CallId, ImageId, RunId},
    ledger::{Admission, Reservation},
    run::Cause,
    task::{Assignment, Booking, Exit, Lease, Recalled, Wanted},
    workflow::artifact::Deposit,
};
use lathe_llm::Gallery;
use lathe_proto::{
    error::{invalid, is_transient},
    transport::Transport,
    v1,
    work::{RELEASE, decode, encode},
};
use tonic::{Response, Status, Streaming};
use uuid::Uuid;

pub const RETRY_AFTER: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Link {
    transport: Transport,
    is_away: Arc<AtomicBool>,
}

impl Link {
    pub fn new(transport: &Transport) -> Self {
        Self { transport: transport.clone(), is_away: Arc::default() }
    }

    /// The task and the length of its lease, unless the ticket no longer holds.
    pub async fn claim(&self, lease: Lease) -> Result<Option<(Assignment, Duration)>, Status> {
        let request = v1::ClaimRequest {
            lease: Some(lease.into()),
            holder: Uuid::new_v4().to_string(),
            release: RELEASE.into(),
        };
        let claimed =
            self.insist(request, |to, it| async move { to.work().claim(it).await }).await?;
        let Some(assignment) = claimed.assignment else { return Ok(None) };
        let assignment = decode("assignment", &assignment).map_err(|it| invalid(&it))?;
        Ok(Some((assignment, Duration::from_millis(claimed.lease_ms.into()))))
    }

    pub async fn recall(
        &self,
        root: RunId,
        run: RunId,
        wanted: &[Wanted],
        reuse: bool,
    ) -> Result<Vec<Option<Recalled>>, Status> {
        let (root, run) = (root.to_string(), run.to_string());
        let request = v1::RecallRequest { root, run, wanted: encode(&wanted), reuse };
        let response =
            self.insist(request, |to, it| async move { to.work().recall(it).await }).await?;
        decode("recalled", &response.recalled).map_err(|it| invalid(&it))
    }

    /// Returns the answer to each reservation, by its receipt.
    pub async fn report(
        &self,
        bookings: &[Booking],
        reservations: &[Reservation],
    ) -> Result<HashMap<Uuid, Admission>, Status> {
        let request =
            v1::ReportRequest { outcomes: encode(&bookings), reservations: encode(&reservations) };
        let response =
            self.insist(request, |to, it| async move { to.work().report(it).await }).await?;
        decode("admissions", &response.admissions).map_err(|it| invalid(&it))
    }

    pub async fn keep(&self, deposit: &Deposit) -> Result<(), Status> {
        let request = v1::KeepRequest { deposit: encode(deposit) };
        self.insist(request, |to, it| async move { to.work().keep(it).await }).await.map(drop)
    }

    pub async fn count_chat(&self, lease: Lease, call: CallId) -> Result<(), Status> {
        let request = v1::CountChatRequest { lease: Some(lease.into()), call: call.to_string() };
        self.insist(request, |to, it| async move { to.work().count_chat(it).await }).await.map(drop)
    }

    pub async fn halt(&self, lease: Lease, cause: &Cause) -> Result<(), Status> {
        let request = v1::HaltRequest { lease: Some(lease.into()), cause: encode(cause) };
        self.insist(request, |to, it| async move { to.work().halt(it).await }).await.map(drop)
    }

    pub async fn finish(&self, lease: Lease, exit: &Exit) -> Result<(), Status> {
        let request = v1::FinishRequest { lease: Some(lease.into()), exit: encode(exit) };
        self.insist(request, |to, it| async move { to.work().finish(it).await }).await.map(drop)
    }

    /// Tried once, since the next is never far off.
    pub async fn heartbeat(&self, leases: Vec<Lease>) -> Result<v1::HeartbeatResponse, Status> {
        let request = v1::HeartbeatRequest { leases: leases.into_iter().map(Into::into).collect() };
        Ok(self.transport.work().heartbeat(request).await?.into_inner())
    }

    pub async fn listen(&self) -> Result<Streaming<v1::ListenResponse>, Status> {
        self.insist(v1::ListenRequest {}, |to, it| async move { to.work().listen(it).await }).await
    }

    pub async fn insist<I: Clone, O, F>(
        &self,
        request: I,
        send: impl Fn(Transport, I) -> F,
    ) -> Result<O, Status>
    where
        F: Future<Output = Result<Response<O>, Status>>,
    {
        loop {
            match send(self.transport.clone(), request.clone()).await {
                Err(status) if is_transient(&status) => {
                    if !self.is_away.swap(true, Ordering::Relaxed) {
                        tracing::warn!("waiting for a coordinator: {}", status.message());
                    }
                    tokio::time::sleep(RETRY_AFTER).await;
                }
                result => {
                    if self.is_away.swap(false, Ordering::Relaxed) {
                        tracing::info!("a coordinator answers again");
                    }
                    return result.map(Response::into_inner);
                }
            }
        }
    }
}

/// The images of one tree's project.
pub struct Images<'a>(pub &'a Link, pub RunId);

#[async_trait::async_trait]
impl Gallery for Images<'_> {
    async fn image(&self, id: ImageId) -> Result<Vec<u8>, String> {
        let Self(link, root) = self;
        let request = v1::FetchImageRequest { root: root.to_string(), id: id.to_string() };
        let response =
            link.insist(request, |to, it| async move { to.work().fetch_image(it).await }).await;
        response.map(|response| response.image).map_err(|status| status.message().into())
    }
}
