//! The worker: it trades tickets for tasks, makes their model calls and reports each call record.
//! It holds no state and no database credentials.

mod attempt;
mod batch;
mod cells;
mod coordinator;
mod fusion;
mod leases;
mod method;
mod optimizer;
mod perform;
mod proxy;
mod reporter;
mod retrieval;
mod spans;
mod weak_map;

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use lathe_domain::{id::Lease, ticket::TaskKind};
use lathe_llm::{Client, Keys, limiter::Limiter};
use lathe_proto::{
    transport::Transport,
    work::{RELEASE, check_releases},
};
use lathe_queue::{Delivery, Queue};
use tokio::sync::{Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::Status;
use tracing::Instrument;

use crate::{
    attempt::Shared, coordinator::CoordinatorClient, leases::Leases, perform::perform,
    reporter::Reporter, weak_map::WeakMap,
};

/// Tasks held at once. Most of them only wait for the limiter, which decides who goes first.
const MAX_TASKS: usize = 1024;

#[derive(Clone)]
pub struct Worker(Arc<Shared>);

/// How a worker is told to leave.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Start no further call, keep those in flight, and hand the rest back.
    pub drain: CancellationToken,
    /// How long after that the calls in flight are dropped.
    pub deadline: Duration,
}

/// How long the coordinator's leases last, if one of this release answers just now.
pub async fn lease_length(transport: &Transport) -> Result<Duration, Status> {
    let response = CoordinatorClient::new(transport).heartbeat(Vec::new()).await?;
    check_releases(RELEASE, &response.release)?;
    Ok(Duration::from_millis(response.lease_ms.into()))
}

impl Worker {
    pub fn new(transport: &Transport, limiter: Arc<dyn Limiter>, keys: Keys) -> Self {
        Self::with_client(transport, Client::new(limiter, keys))
    }

    pub fn with_client(transport: &Transport, client: Client) -> Self {
        let coordinator = CoordinatorClient::new(transport);
        Self(Arc::new(Shared {
            reporter: Reporter::new(coordinator.clone()),
            coordinator,
            client,
            leases: Leases::default(),
            places: WeakMap::default(),
            adapters: WeakMap::default(),
            pools: Default::default(),
            fault: watch::Sender::default(),
        }))
    }

    /// Works until it has drained.
    pub async fn run(&self, queue: &dyn Queue, kinds: &[TaskKind], shutdown: Shutdown) {
        let Shared { coordinator, leases, .. } = &*self.0;
        let tasks = TaskTracker::new();
        let work = async {
            let room = Arc::new(Semaphore::new(MAX_TASKS));
            let mut deliveries = queue.consume(kinds);
            let take_tickets = async {
                while let Ok(place) = room.clone().acquire_owned().await
                    && let Some(delivery) = deliveries.next().await
                {
                    let (worker, drain) = (self.clone(), shutdown.drain.child_token());
                    tasks.spawn(async move {
                        worker.serve(delivery, drain).await;
                        drop(place);
                    });
                }
            };
            shutdown.drain.run_until_cancelled(take_tickets).await;
            drop(deliveries);

            tasks.close();
            if tokio::time::timeout(shutdown.deadline, tasks.wait()).await.is_err() {
                leases.abort_all();
                // Handing tasks back saves their leases' wait, if a coordinator is there to hear.
                let _ = tokio::time::timeout(Duration::from_secs(2), tasks.wait()).await;
            }
        };
        tokio::select! {
            biased;
            () = work => {}
            () = leases.keep_alive(coordinator) => {}
            () = leases.follow_orders(coordinator) => {}
            () = self.0.client.review_residents(|root| leases.works_for(root)) => {}
        }
    }

    /// Resolves when the coordinator next refuses this worker's work for good, as on a full disk.
    /// The task is left to its lease.
    pub async fn fault(&self) -> Status {
        let mut faults = self.0.fault.subscribe();
        let _ = faults.changed().await;
        faults.borrow().clone().unwrap_or_else(|| Status::internal("the worker is gone"))
    }

    async fn serve(&self, delivery: Box<dyn Delivery>, drain: CancellationToken) {
        let span = spans::task(delivery.ticket());
        if let Err(status) = self.try_to_serve(delivery, drain).instrument(span).await {
            self.0.fault.send_replace(Some(status));
        }
    }

    async fn try_to_serve(
        &self,
        delivery: Box<dyn Delivery>,
        drain: CancellationToken,
    ) -> Result<(), Status> {
        let Shared { coordinator, leases, .. } = &*self.0;
        let ticket = delivery.ticket();
        let lease = Lease { task: ticket.task, attempt: ticket.attempt };
        // Held from before the claim, so that an order sent right after it finds its holder.
        let Some(hold) = leases.take(lease, drain) else {
            delivery.ack().await;
            return Ok(());
        };
        let asked = tokio::time::Instant::now();
        let claimed = coordinator.claim(lease).await;
        // From here the lease does all recovery, and without one the task is published again.
        delivery.ack().await;
        let Some((assignment, length)) = claimed? else { return Ok(()) };
        leases.begin(&hold, assignment.root, asked, length);
        spans::claimed(&assignment);

        coordinator.finish(lease, &perform(&self.0, &hold, assignment).await?).await
    }
}
