//! The coordinator, as a worker sees it. Each call is tried until some coordinator answers: a paid
//! reply waits here for as long as it takes.

use std::{collections::HashMap, time::Duration};

use lathe_domain::{
    id::{CallId, ImageId, Lease, PoolId, RunId},
    ledger::{Admission, Reservation},
    model::adaptation::{AdaptationProposal, Adaptations},
    pool::Entry,
    run::Cause,
};
use lathe_llm::ImageSource;
use lathe_proto::{
    caller::Caller,
    error::invalid,
    retry,
    transport::Transport,
    v1,
    work::{RELEASE, decode, encode},
};
use lathe_workflows::{
    task::{Assignment, CallRecord, Exit, Recalled, Wanted},
    workflow::artifact::Deposit,
};
use serde_json::Value;
use tonic::{Status, Streaming};
use uuid::Uuid;

#[derive(Clone)]
pub struct CoordinatorClient(pub Caller);

impl CoordinatorClient {
    pub fn new(transport: &Transport) -> Self {
        Self(Caller::new(transport, "a coordinator", Duration::MAX))
    }

    /// The task and the length of its lease, unless the ticket no longer holds.
    pub async fn claim(&self, lease: Lease) -> Result<Option<(Assignment, Duration)>, Status> {
        let request = v1::ClaimRequest {
            lease: Some(lease.into()),
            holder: Uuid::new_v4().to_string(),
            release: RELEASE.into(),
        };
        let claimed = retry!(self.0, work.claim, request).await?;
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
        let response = retry!(self.0, work.recall, request).await?;
        decode("recalled", &response.recalled).map_err(|it| invalid(&it))
    }

    /// Empty past the pool's end.
    pub async fn pool_page(
        &self,
        root: RunId,
        id: PoolId,
        start: u32,
    ) -> Result<Vec<Entry>, Status> {
        let request = v1::FetchPoolRequest { root: root.to_string(), id: id.to_string(), start };
        let response = retry!(self.0, work.fetch_pool, request).await?;
        decode("entries", &response.entries).map_err(|it| invalid(&it))
    }

    /// Returns the answer to each reservation, by its receipt.
    pub async fn report(
        &self,
        call_records: &[CallRecord],
        reservations: &[Reservation],
    ) -> Result<HashMap<Uuid, Admission>, Status> {
        let request = v1::ReportRequest {
            call_records: encode(&call_records),
            reservations: encode(&reservations),
        };
        let response = retry!(self.0, work.report, request).await?;
        decode("admissions", &response.admissions).map_err(|it| invalid(&it))
    }

    /// Returns the adaptations that the role now has.
    pub async fn settle(&self, proposal: &AdaptationProposal) -> Result<Adaptations, Status> {
        let request = v1::SettleRequest { proposal: encode(proposal) };
        let response = retry!(self.0, work.settle, request).await?;
        decode("adaptations", &response.adaptations).map_err(|it| invalid(&it))
    }

    pub async fn keep(&self, deposit: &Deposit) -> Result<(), Status> {
        let request = v1::KeepRequest { deposit: encode(deposit) };
        retry!(self.0, work.keep, request).await.map(drop)
    }

    pub async fn count_chat(&self, lease: Lease, call: CallId) -> Result<(), Status> {
        let request = v1::CountChatRequest { lease: Some(lease.into()), call: call.to_string() };
        retry!(self.0, work.count_chat, request).await.map(drop)
    }

    /// `None` if the lease no longer holds.
    pub async fn scan(&self, lease: Lease) -> Result<Option<Value>, Status> {
        let request = v1::ScanRequest { lease: Some(lease.into()) };
        let answer = retry!(self.0, work.scan, request).await?.answer;
        answer.map(|it| decode("answer", &it).map_err(|it| invalid(&it))).transpose()
    }

    pub async fn linger(&self, lease: Lease) -> Result<(), Status> {
        let request = v1::LingerRequest { lease: Some(lease.into()) };
        retry!(self.0, work.linger, request).await.map(drop)
    }

    pub async fn halt(&self, lease: Lease, cause: &Cause) -> Result<(), Status> {
        let request = v1::HaltRequest { lease: Some(lease.into()), cause: encode(cause) };
        retry!(self.0, work.halt, request).await.map(drop)
    }

    pub async fn finish(&self, lease: Lease, exit: &Exit) -> Result<(), Status> {
        let request = v1::FinishRequest { lease: Some(lease.into()), exit: encode(exit) };
        retry!(self.0, work.finish, request).await.map(drop)
    }

    /// Tried once, since the next is never far off.
    pub async fn heartbeat(&self, leases: Vec<Lease>) -> Result<v1::HeartbeatResponse, Status> {
        let request = v1::HeartbeatRequest { leases: leases.into_iter().map(Into::into).collect() };
        Ok(self.0.transport.work().heartbeat(request).await?.into_inner())
    }

    pub async fn listen(&self) -> Result<Streaming<v1::ListenResponse>, Status> {
        retry!(self.0, work.listen, v1::ListenRequest {}).await
    }
}

/// The images of one tree's project.
pub struct Images<'a>(pub &'a CoordinatorClient, pub RunId);

#[async_trait::async_trait]
impl ImageSource for Images<'_> {
    async fn image(&self, id: ImageId) -> Result<Vec<u8>, String> {
        let Self(coordinator, root) = self;
        let request = v1::FetchImageRequest { root: root.to_string(), id: id.to_string() };
        let response = retry!(coordinator.0, work.fetch_image, request).await;
        response.map(|response| response.image).map_err(|status| status.message().into())
    }
}
