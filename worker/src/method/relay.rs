//! All that a method's program can reach: one port on loopback, for the bearer of one token.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use lathe_domain::id::Lease;
use lathe_proto::{
    error::ErrorReason,
    method::under_lease,
    v1::{self, method_service_server::MethodService},
};
use tonic::{Request, Response, Status};

use crate::{coordinator::CoordinatorClient, proxy::Proxy};

type Reply<T> = Result<Response<T>, Status>;

const BAD_TOKEN: &str = "present LATHE_METHOD_TOKEN as a bearer token";

pub struct Relay {
    pub coordinator: CoordinatorClient,
    pub lease: Lease,
    pub proxy: Arc<Proxy>,
    pub chats_under_way: Arc<AtomicUsize>,
}

/// Passes a request on to a coordinator, under the task's lease in place of the token.
macro_rules! pass_on {
    ($relay:ident.$method:ident($request:ident)) => {{
        let (lease, (metadata, _, message)) = ($relay.lease, $request.into_parts());
        if $relay.proxy.caller(&metadata.into_headers()).is_none() {
            return Err(ErrorReason::BadToken.status(BAD_TOKEN));
        }
        let answer = $relay.coordinator.0.retry(move |transport| {
            let (mut client, request) = (transport.method(), under_lease(lease, message.clone()));
            async move { client.$method(request).await }
        });
        answer.await.map(Response::new)
    }};
}

#[tonic::async_trait]
impl MethodService for Relay {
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
