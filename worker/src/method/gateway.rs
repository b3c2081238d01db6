//! All that a method's program can reach: one port on loopback, for the bearer of one token.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::http::{HeaderMap, header::AUTHORIZATION};
use lathe_domain::{digest::Digest, id::Lease, model::Model};
use lathe_proto::{
    error::ErrorReason,
    method::under_lease,
    v1::{
        self,
        method_service_server::{MethodService, MethodServiceServer},
    },
};
use tokio::sync::mpsc;
use tonic::{Request, Response, Status, service::Routes};

use super::proxy::{self, Chat};
use crate::coordinator::CoordinatorClient;

type Reply<T> = Result<Response<T>, Status>;

pub const BAD_TOKEN: &str = "present LATHE_METHOD_TOKEN as a bearer token";

pub struct Gateway {
    pub coordinator: CoordinatorClient,
    pub lease: Lease,
    pub token: String,
    pub model: Model,
    pub chats: mpsc::UnboundedSender<Chat>,
    pub chats_under_way: Arc<AtomicUsize>,
}

impl Gateway {
    pub fn routes(self) -> Routes {
        let this = Arc::new(self);
        let service = Routes::new(MethodServiceServer::from_arc(this.clone()));
        service.into_axum_router().merge(proxy::router(this)).into()
    }

    /// Compares digests, so that the time taken says nothing of the token.
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let digest = |text: &[u8]| Digest::default().with(text).uuid();
        let wanted = digest(format!("Bearer {}", self.token).as_bytes());
        headers.get(AUTHORIZATION).is_some_and(|given| digest(given.as_bytes()) == wanted)
    }
}

/// Passes a request on to a coordinator, under the task's lease in place of the token.
macro_rules! pass_on {
    ($gateway:ident.$method:ident($request:ident)) => {{
        let (lease, (metadata, _, message)) = ($gateway.lease, $request.into_parts());
        if !$gateway.admits(&metadata.into_headers()) {
            return Err(ErrorReason::BadToken.status(BAD_TOKEN));
        }
        let answer = $gateway.coordinator.0.retry(move |transport| {
            let (mut client, request) = (transport.method(), under_lease(lease, message.clone()));
            async move { client.$method(request).await }
        });
        answer.await.map(Response::new)
    }};
}

#[tonic::async_trait]
impl MethodService for Gateway {
    async fn begin(&self, request: Request<v1::BeginRequest>) -> Reply<v1::BeginResponse> {
        pass_on!(self.begin(request))
    }

    async fn get_rows(&self, request: Request<v1::GetRowsRequest>) -> Reply<v1::GetRowsResponse> {
        pass_on!(self.get_rows(request))
    }

    async fn evaluate(&self, request: Request<v1::EvaluateRequest>) -> Reply<v1::EvaluateResponse> {
        pass_on!(self.evaluate(request))
    }

    async fn save_state(
        &self,
        request: Request<v1::SaveStateRequest>,
    ) -> Reply<v1::SaveStateResponse> {
        pass_on!(self.save_state(request))
    }

    async fn choose(&self, request: Request<v1::ChooseRequest>) -> Reply<v1::ChooseResponse> {
        if self.chats_under_way.load(Ordering::SeqCst) > 0 {
            let message = "a request to the proxy is under way; wait for its answer first";
            return Err(ErrorReason::OutOfTurn.status(message));
        }
        pass_on!(self.choose(request))
    }
}
