//! The service that workers call.

use futures::{StreamExt, stream::BoxStream};
use lathe_domain::{id::Lease, invalid::Invalid};
use lathe_proto::{
    v1::{self, work_service_server::WorkService},
    work::{RELEASE, check_releases, decode, encode},
};
use lathe_workflows::task::Wanted;
use tokio_stream::wrappers::WatchStream;
use tonic::{Request, Status};

use crate::{
    api::{
        WorkerApi,
        respond::{Reply, respond},
    },
    error::{Error, Result},
};

/// With a whole pool's text at most, and the widest embeddings, this fits in a message.
const POOL_PAGE: u32 = 1_024;

fn lease(lease: Option<v1::Lease>) -> Result<Lease> {
    Ok(lease.unwrap_or_default().try_into()?)
}

#[tonic::async_trait]
impl WorkService for WorkerApi {
    async fn claim(&self, request: Request<v1::ClaimRequest>) -> Reply<v1::ClaimResponse> {
        respond(request, async |request| {
            check_releases(&request.release, RELEASE)?;
            let assignment = self.engine.assign(lease(request.lease)?, &request.holder).await?;
            let lease_ms = self.engine.lease.as_millis() as u32;
            Ok(v1::ClaimResponse { assignment: assignment.as_ref().map(encode), lease_ms })
        })
        .await
    }

    async fn recall(&self, request: Request<v1::RecallRequest>) -> Reply<v1::RecallResponse> {
        respond(request, async |request| {
            let root = request.root.parse().map_err(|error| Invalid::new("root", error))?;
            let wanted: Vec<Wanted> = decode("wanted", &request.wanted)?;
            let recalled =
                self.engine.read_for(root).await?.recall(root, &wanted, request.reuse).await?;
            let run = request.run.parse().map_err(|error| Invalid::new("run", error))?;
            self.engine.note_cache_hits(root, run, &wanted, &recalled).await?;
            Ok(v1::RecallResponse { recalled: encode(&recalled) })
        })
        .await
    }

    async fn fetch_image(
        &self,
        request: Request<v1::FetchImageRequest>,
    ) -> Reply<v1::FetchImageResponse> {
        respond(request, async |request| {
            let root = request.root.parse().map_err(|error| Invalid::new("root", error))?;
            let id = request.id.parse().map_err(|error| Invalid::new("id", error))?;
            let image = self.engine.read_for(root).await?.image(id).await?;
            let image = image.ok_or(Error::NotFound { what: "image", id: request.id })?;
            Ok(v1::FetchImageResponse { image })
        })
        .await
    }

    async fn fetch_pool(
        &self,
        request: Request<v1::FetchPoolRequest>,
    ) -> Reply<v1::FetchPoolResponse> {
        respond(request, async |request| {
            let root = request.root.parse().map_err(|error| Invalid::new("root", error))?;
            let id = request.id.parse().map_err(|error| Invalid::new("id", error))?;
            let page = request.start..request.start.saturating_add(POOL_PAGE);
            Ok(v1::FetchPoolResponse {
                entries: encode(&self.engine.read_for(root).await?.pool_rows(id, page).await?),
            })
        })
        .await
    }

    async fn report(&self, request: Request<v1::ReportRequest>) -> Reply<v1::ReportResponse> {
        respond(request, async |request| {
            let call_records = decode("call_records", &request.call_records)?;
            let admissions = self
                .engine
                .commit(call_records, decode("reservations", &request.reservations)?)
                .await?;
            Ok(v1::ReportResponse { admissions: encode(&admissions) })
        })
        .await
    }

    async fn settle(&self, request: Request<v1::SettleRequest>) -> Reply<v1::SettleResponse> {
        respond(request, async |request| {
            let settled =
                self.engine.settle_adaptations(&decode("proposal", &request.proposal)?).await?;
            Ok(v1::SettleResponse { adaptations: encode(&settled) })
        })
        .await
    }

    async fn keep(&self, request: Request<v1::KeepRequest>) -> Reply<v1::KeepResponse> {
        respond(request, async |request| {
            self.engine.deposit(decode("deposit", &request.deposit)?).await?;
            Ok(v1::KeepResponse {})
        })
        .await
    }

    async fn count_chat(
        &self,
        request: Request<v1::CountChatRequest>,
    ) -> Reply<v1::CountChatResponse> {
        respond(request, async |request| {
            let call = request.call.parse().map_err(|error| Invalid::new("call", error))?;
            self.debit_chat(lease(request.lease)?, call).await?;
            Ok(v1::CountChatResponse {})
        })
        .await
    }

    async fn scan(&self, request: Request<v1::ScanRequest>) -> Reply<v1::ScanResponse> {
        respond(request, async |request| {
            let answer = self.engine.scan_for(lease(request.lease)?).await?;
            Ok(v1::ScanResponse { answer: answer.as_ref().map(encode) })
        })
        .await
    }

    async fn linger(&self, request: Request<v1::LingerRequest>) -> Reply<v1::LingerResponse> {
        respond(request, async |request| {
            self.engine.note_lingering(lease(request.lease)?).await?;
            Ok(v1::LingerResponse {})
        })
        .await
    }

    async fn halt(&self, request: Request<v1::HaltRequest>) -> Reply<v1::HaltResponse> {
        respond(request, async |request| {
            self.engine.halt_tree(lease(request.lease)?, decode("cause", &request.cause)?).await?;
            Ok(v1::HaltResponse {})
        })
        .await
    }

    async fn finish(&self, request: Request<v1::FinishRequest>) -> Reply<v1::FinishResponse> {
        respond(request, async |request| {
            self.engine.end_attempt(lease(request.lease)?, decode("exit", &request.exit)?).await?;
            Ok(v1::FinishResponse {})
        })
        .await
    }

    async fn heartbeat(
        &self,
        request: Request<v1::HeartbeatRequest>,
    ) -> Reply<v1::HeartbeatResponse> {
        respond(request, async |request| {
            let leases = request.leases.into_iter().map(Some).map(lease);
            let leases = leases.collect::<Result<Vec<_>>>()?;
            let orders = self.engine.heartbeat(&leases).await?;
            let lease_ms = self.engine.lease.as_millis() as u32;
            Ok(v1::HeartbeatResponse { orders, lease_ms, release: RELEASE.into() })
        })
        .await
    }

    type ListenStream = BoxStream<'static, std::result::Result<v1::ListenResponse, Status>>;

    async fn listen(&self, request: Request<v1::ListenRequest>) -> Reply<Self::ListenStream> {
        respond(request, async |_| {
            let orders = WatchStream::new(self.engine.orders.subscribe());
            let responses = orders.map(|orders| Ok(v1::ListenResponse { orders }));
            Ok(responses.take_until(self.engine.closing.clone().cancelled_owned()).boxed())
        })
        .await
    }
}
