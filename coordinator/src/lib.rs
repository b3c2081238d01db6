//! The coordinator: it drives workflows, hands their tasks to workers, and serves the control
//! plane. It keeps nothing that matters in memory, so replicas are alike and any may die.

mod artifacts;
mod assign;
mod committer;
mod control;
mod create;
mod custody;
mod duties;
mod error;
mod fusion;
mod gauges;
mod lifecycle;
mod listings;
mod method;
mod page;
mod query;
mod transition;
mod upload;
mod view;
mod work;

use std::{sync::Arc, time::Duration};

pub use custody::Custody;
use lathe_proto::{
    transport::MAX_WORK_MESSAGE_BYTES,
    v1::{
        self, control_service_server::ControlServiceServer,
        method_service_server::MethodServiceServer, work_service_server::WorkServiceServer,
    },
};
use lathe_queue::Queue;
use lathe_store::Store;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::committer::Committer;

#[derive(Clone)]
pub struct Coordinator(Arc<Inner>);

pub struct Inner {
    store: Store,
    queue: Arc<dyn Queue>,
    custody: Custody,
    /// How long a silent worker keeps its task.
    lease: Duration,
    committer: Committer,
    /// The orders in force, for every listening worker.
    orders: watch::Sender<Vec<v1::Order>>,
    wakers: Wakers,
    /// Ends the streams that would otherwise keep a server from shutting down.
    closing: CancellationToken,
}

/// Each of these only saves waiting for the next poll, which is how other replicas learn.
#[derive(Default)]
struct Wakers {
    relay: Notify,
    orders: Notify,
    custody: Notify,
    watchers: Notify,
}

impl std::ops::Deref for Coordinator {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

impl Coordinator {
    pub fn new(store: Store, queue: Arc<dyn Queue>, custody: Custody, lease: Duration) -> Self {
        Self(Arc::new(Inner {
            committer: Committer::default(),
            store,
            queue,
            custody,
            lease,
            orders: watch::Sender::default(),
            wakers: Wakers::default(),
            closing: CancellationToken::new(),
        }))
    }

    /// The control plane and the workers' service.
    pub fn routes(&self) -> Routes {
        let work = WorkServiceServer::new(self.clone());
        Routes::new(ControlServiceServer::new(self.clone()))
            .add_service(MethodServiceServer::new(self.clone()))
            .add_service(work.max_decoding_message_size(MAX_WORK_MESSAGE_BYTES))
    }

    /// Says why it cannot do its work just now, if it cannot.
    pub async fn check(&self) -> Result<(), String> {
        self.store.check().await.map_err(|error| error.to_string())?;
        self.queue.check().await.map_err(|error| error.to_string())
    }

    /// Ends watches and order streams. Their clients go on at another replica.
    pub fn close_streams(&self) {
        self.closing.cancel();
    }
}
