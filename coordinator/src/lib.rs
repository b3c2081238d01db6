//! The coordinator: it drives workflows, hands their tasks to workers, and serves the control
//! plane. It keeps nothing that matters in memory, so replicas are alike and any may die.

mod access;
mod adaptations;
mod admin;
mod artifacts;
mod assign;
mod committer;
mod control;
mod create;
mod custody;
mod diff;
mod duties;
mod error;
mod finish;
mod fusion;
mod gauges;
mod housekeeping;
mod interim;
mod lifecycle;
mod listings;
mod method;
mod outfit;
mod page;
mod plan;
mod query;
mod rows;
mod seen;
mod spent;
mod transition;
mod upload;
mod view;
mod work;

use std::{sync::Arc, time::Duration};

pub use access::{Rules, Sharing};
pub use custody::Custody;
use lathe_domain::access::{Principal, Role};
use lathe_proto::{
    transport::{MAX_WORK_MESSAGE_BYTES, Transport},
    v1::{
        self, admin_service_server::AdminServiceServer,
        control_service_server::ControlServiceServer, method_service_server::MethodServiceServer,
        work_service_server::WorkServiceServer,
    },
};
use lathe_queue::Queue;
use lathe_store::{Store, Trouble};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::{access::Door, committer::Committer, interim::Interim};

#[derive(Clone)]
pub struct Coordinator {
    inner: Arc<Inner>,
    /// In a client's request it is confined to the caller's project. Otherwise it is the fleet's.
    store: Store,
    caller: Principal,
}

pub struct Inner {
    rules: Rules,
    queue: Arc<dyn Queue>,
    custody: Custody,
    /// How long a silent worker keeps its task.
    lease: Duration,
    committer: Committer,
    interim: Interim,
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
        &self.inner
    }
}

impl Coordinator {
    pub fn new(
        store: Store,
        queue: Arc<dyn Queue>,
        custody: Custody,
        lease: Duration,
        rules: Rules,
    ) -> Self {
        let inner = Arc::new(Inner {
            committer: Committer::default(),
            interim: Interim::default(),
            rules,
            queue,
            custody,
            lease,
            orders: watch::Sender::default(),
            wakers: Wakers::default(),
            closing: CancellationToken::new(),
        });
        Self { inner, store: store.fleet(), caller: Principal::built_in("server", Role::Worker) }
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

    fn services(&self, caller: Option<&Principal>) -> Routes {
        let work =
            |it| WorkServiceServer::new(it).max_decoding_message_size(MAX_WORK_MESSAGE_BYTES);
        Routes::new(self.behind_door(caller, ControlServiceServer::new))
            .add_service(self.behind_door(caller, AdminServiceServer::new))
            .add_service(self.behind_door(caller, work))
            .add_service(self.behind_door(caller, MethodServiceServer::new))
    }

    fn behind_door<S>(&self, caller: Option<&Principal>, service: fn(Self) -> S) -> Door<S> {
        Door { coordinator: self.clone(), caller: caller.cloned(), service }
    }

    /// Says why it cannot do its work just now, if it cannot.
    pub async fn check(&self) -> Result<(), String> {
        self.store.check().await.map_err(|error| error.to_string())?;
        self.queue.check().await.map_err(|error| error.to_string())
    }

    /// Resolves once its database has had trouble that matters.
    pub async fn trouble(&self, matters: impl Fn(&Trouble) -> bool) -> Trouble {
        self.store.trouble(matters).await
    }

    /// Ends watches and order streams. Their clients go on at another replica.
    pub fn close_streams(&self) {
        self.closing.cancel();
    }
}
