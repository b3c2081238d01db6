//! What all of a worker's attempts share.

use lathe_domain::id::RunId;
use lathe_llm::Client;
use tokio::sync::{Semaphore, watch};
use tonic::Status;
use uuid::Uuid;

use super::{adapt::Adapter, pools::Pools};
use crate::{
    coordinator::CoordinatorClient, leases::Leases, reporter::Reporter, weak_map::WeakMap,
};

pub struct Shared {
    pub coordinator: CoordinatorClient,
    pub client: Client,
    pub reporter: Reporter,
    pub leases: Leases,
    /// Room for an experiment's cells that are under way, by their number, which a resume may
    /// change. The limiter bounds their calls; this bounds those that wait for it, and take memory.
    pub places: WeakMap<(RunId, u32), Semaphore>,
    /// By a digest of the tree, the role and its model.
    pub adapters: WeakMap<Uuid, Adapter>,
    pub pools: Pools,
    /// The latest error that trying again cannot cure.
    pub fault: watch::Sender<Option<Status>>,
}
