//! The service that workers call.

use futures::{StreamExt, stream::BoxStream};
use lathe_domain::{
    id::RunId,
    invalid::Invalid,
    run::{Kind, State},
    task::{Lease, Recalled, Wanted},
};
use lathe_proto::{
    v1::{self, work_service_server::WorkService},
    work::{RELEASE, check_releases, decode, encode},
};
use tokio_stream::wrappers::WatchStream;
use tonic::{Request, Status};

use crate::{
    Coordinator,
    control::{Reply, respond},
    error::{Error, Result},
};

/// How long the calls in flight get to come back after their run has failed.
const GRACE_MS: u32 = 5_000;

/// What the holder of a lease must do, given its run's state; none if the lease is lost.
pub fn order(lease: Lease, state: Option<State>) -> Option<v1::Order> {
    let abort_after_ms = match state {
        Some(State::Running) => return None,
        // Replies on their way are paid for, and count from any attempt.
        None | Some(State::Stopped) => None,
        Some(State::Failed) => Some(GRACE_MS),
        Some(State::Cancelled | State::Completed) => Some(0),
    };
    Some(v1::Order { lease: Some(lease.into()), abort_after_ms })
}

fn lease(lease: Option<v1::Lease>) -> Result<Lease> {
    Ok(lease.unwrap_or_default().try_into()?)
}

impl Coordinator {
    /// A comparison charges each method for the replies that it did not have to pay for.
    async fn note_loans(
        &self,
        root: RunId,
        run: RunId,
        wanted: &[Wanted],
        recalled: &[Option<Recalled>],
    ) -> Result<()> {
        let loan = |(wanted, it): (&Wanted, &Option<Recalled>)| {
            Some((wanted.fingerprint, it.as_ref()?.receipt))
        };
        let loans: Vec<_> = wanted.iter().zip(recalled).filter_map(loan).collect();
        if loans.is_empty() || self.store.read().await?.run(root).await?.kind != Kind::Comparison {
            return Ok(());
        }
        let mut tx = self.store.begin().await?;
        tx.borrow(run, &loans).await?;
        Ok(tx.commit().await?)
    }
}

#[tonic::async_trait]
impl WorkService for Coordinator {
    async fn claim(&self, request: Request<v1::ClaimRequest>) -> Reply<v1::ClaimResponse> {
        respond(request, async |request| {
            check_releases(&request.release, RELEASE)?;
            let assignment = self.assign(lease(request.lease)?, &request.holder).await?;
            let lease_ms = self.lease.as_millis() as u32;
            Ok(v1::ClaimResponse { assignment: assignment.as_ref().map(encode), lease_ms })
        })
        .await
    }

    async fn recall(&self, request: Request<v1::RecallRequest>) -> Reply<v1::RecallResponse> {
        respond(request, async |request| {
            let root = request.root.parse().map_err(|error| Invalid::new("root", error))?;
            let wanted: Vec<Wanted> = decode("wanted", &request.wanted)?;
            let recalled = self.read_for(root).await?.recall(root, &wanted, request.reuse).await?;
            let run = request.run.parse().map_err(|error| Invalid::new("run", error))?;
            self.note_loans(root, run, &wanted, &recalled).await?;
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
            let image = self.read_for(root).await?.image(id).await?;
            let image = image.ok_or(Error::NotFound { what: "image", id: request.id })?;
            Ok(v1::FetchImageResponse { image })
        })
        .await
    }

    async fn report(&self, request: Request<v1::ReportRequest>) -> Reply<v1::ReportResponse> {
        respond(request, async |request| {
            let bookings = decode("bookings", &request.bookings)?;
            let admissions =
                self.commit(bookings, decode("reservations", &request.reservations)?).await?;
            Ok(v1::ReportResponse { admissions: encode(&admissions) })
        })
        .await
    }

    async fn settle(&self, request: Request<v1::SettleRequest>) -> Reply<v1::SettleResponse> {
        respond(request, async |request| {
            let settled = self.settle_adaptations(&decode("proposal", &request.proposal)?).await?;
            Ok(v1::SettleResponse { adaptations: encode(&settled) })
        })
        .await
    }

    async fn keep(&self, request: Request<v1::KeepRequest>) -> Reply<v1::KeepResponse> {
        respond(request, async |request| {
            self.deposit(decode("deposit", &request.deposit)?).await?;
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

    async fn halt(&self, request: Request<v1::HaltRequest>) -> Reply<v1::HaltResponse> {
        respond(request, async |request| {
            self.halt_tree(lease(request.lease)?, decode("cause", &request.cause)?).await?;
            Ok(v1::HaltResponse {})
        })
        .await
    }

    async fn finish(&self, request: Request<v1::FinishRequest>) -> Reply<v1::FinishResponse> {
        respond(request, async |request| {
            self.end_attempt(lease(request.lease)?, decode("exit", &request.exit)?).await?;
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
            let mut tx = self.store.begin().await?;
            let held = tx.renew(&leases, self.lease).await?;
            tx.commit().await?;
            let orders = leases.iter().filter_map(|lease| order(*lease, held.get(lease).copied()));
            let lease_ms = self.lease.as_millis() as u32;
            Ok(v1::HeartbeatResponse {
                orders: orders.collect(),
                lease_ms,
                release: RELEASE.into(),
            })
        })
        .await
    }

    type ListenStream = BoxStream<'static, std::result::Result<v1::ListenResponse, Status>>;

    async fn listen(&self, request: Request<v1::ListenRequest>) -> Reply<Self::ListenStream> {
        respond(request, async |_| {
            let orders = WatchStream::new(self.orders.subscribe());
            let responses = orders.map(|orders| Ok(v1::ListenResponse { orders }));
            Ok(responses.take_until(self.closing.clone().cancelled_owned()).boxed())
        })
        .await
    }
}
