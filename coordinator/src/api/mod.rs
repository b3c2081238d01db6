//! The gRPC services, on top of the engine. They check who calls, and turn what is stored into
//! messages. Whatever changes a run goes through the engine.

mod admin;
mod artifacts;
mod auth;
mod bundles;
mod control;
mod deletion;
mod diff;
mod fusion;
mod gateway;
mod interim;
mod listings;
mod method;
mod page;
mod plan;
mod render;
mod respond;
mod routes;
mod rows;
mod seen;
mod segments;
mod spent;
mod suspects;
mod upload;
mod view;
mod work;

use std::{sync::Arc, time::Duration};

use lathe_domain::access::Principal;
use lathe_proto::{
    transport::{MAX_WORK_MESSAGE_BYTES, Transport},
    v1::{
        admin_service_server::AdminServiceServer, control_service_server::ControlServiceServer,
        gateway_service_server::GatewayServiceServer, method_service_server::MethodServiceServer,
        route_service_server::RouteServiceServer, work_service_server::WorkServiceServer,
    },
};
use lathe_queue::Queue;
use lathe_store::{Store, Trouble};
use tonic::service::Routes;

use self::{auth::AuthService, interim::Interim};
use crate::{
    engine::{Engine, run_locks::RunLocks},
    rules::Rules,
};

/// An engine with its services.
#[derive(Clone)]
pub struct Coordinator {
    engine: Arc<Engine>,
    interim: Arc<Interim>,
}

/// Answers one request of a user. Its store is confined to the caller's project.
#[derive(Clone)]
pub struct ProjectApi {
    engine: Arc<Engine>,
    interim: Arc<Interim>,
    store: Store,
    caller: Principal,
}

/// Answers one request of a worker, which serves every project.
pub struct WorkerApi {
    engine: Arc<Engine>,
}

impl Coordinator {
    pub fn new(
        store: Store,
        queue: Arc<dyn Queue>,
        locks: RunLocks,
        lease: Duration,
        rules: Rules,
    ) -> Self {
        let engine = Arc::new(Engine::new(&store, queue, locks, lease, rules));
        Self { engine, interim: Arc::default() }
    }

    /// Every service, for callers who present their tokens.
    pub fn routes(&self) -> Routes {
        self.services(None)
    }

    /// The same for a caller who is known already, and so for this process only.
    pub fn routes_for(&self, caller: &Principal) -> Routes {
        self.services(Some(caller))
    }

    pub fn transport(&self, caller: Principal) -> Transport {
        Transport::in_process(self.routes_for(&caller))
    }

    /// What serves workers, with no transport or check of the caller before it.
    pub fn worker_api(&self) -> WorkerApi {
        WorkerApi { engine: self.engine.clone() }
    }

    fn services(&self, caller: Option<&Principal>) -> Routes {
        let work = |api: ProjectApi| {
            WorkServiceServer::new(WorkerApi { engine: api.engine })
                .max_decoding_message_size(MAX_WORK_MESSAGE_BYTES)
        };
        let gateway = |api: ProjectApi| {
            GatewayServiceServer::new(WorkerApi { engine: api.engine })
                .max_decoding_message_size(MAX_WORK_MESSAGE_BYTES)
        };
        let method = |api: ProjectApi| MethodServiceServer::new(WorkerApi { engine: api.engine });
        Routes::new(self.authenticated(caller, ControlServiceServer::new))
            .add_service(self.authenticated(caller, AdminServiceServer::new))
            .add_service(self.authenticated(caller, RouteServiceServer::new))
            .add_service(self.authenticated(caller, work))
            .add_service(self.authenticated(caller, gateway))
            .add_service(self.authenticated(caller, method))
    }

    fn authenticated<S>(
        &self,
        caller: Option<&Principal>,
        service: fn(ProjectApi) -> S,
    ) -> AuthService<S> {
        AuthService { coordinator: self.clone(), caller: caller.cloned(), service }
    }

    /// Says why it cannot do its work just now, if it cannot.
    pub async fn check(&self) -> Result<(), String> {
        self.engine.store.check().await.map_err(|error| error.to_string())?;
        self.engine.queue.check().await.map_err(|error| error.to_string())
    }

    /// Resolves once its database has had trouble that matters.
    pub async fn trouble(&self, matters: impl Fn(&Trouble) -> bool) -> Trouble {
        self.engine.store.trouble(matters).await
    }

    /// Ends watches and order streams. Their clients go on at another replica.
    pub fn close_streams(&self) {
        self.engine.closing.cancel();
    }

    /// Does the engine's background work, and never returns.
    pub async fn run(&self) {
        self.engine.run().await;
    }

    pub async fn refresh_gauges(&self) -> lathe_store::Result<()> {
        self.engine.refresh_gauges().await
    }
}
