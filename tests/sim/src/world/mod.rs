//! All that lies between the nodes, and outlasts them.

pub mod audit;
pub mod batches;
pub mod broker;
pub mod completion;

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use fastrand::Rng;
use lathe_coordinator::Coordinator;
use lathe_domain::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use self::{
    audit::{Bill, Leases},
    batches::Batches,
    broker::Broker,
};
use crate::{
    journal::Journal,
    storm::{Fault, Storm},
};

pub const LEASE: Duration = Duration::from_secs(1);
/// In milliseconds.
const QUIET: Timestamp = 300;

/// Names one life of a worker or coordinator. After a crash, another takes its place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    Coordinator(u32),
    Worker(u32),
}

/// A coordinator that is up.
#[derive(Clone)]
pub struct Server {
    pub name: Name,
    pub coordinator: Coordinator,
    pub runtime: Handle,
    pub crashed: CancellationToken,
}

pub struct World {
    pub rng: Rng,
    pub storm: Storm,
    pub journal: Journal,
    pub servers: Vec<Server>,
    /// Until when each worker reaches neither coordinator nor broker. It still reaches providers.
    pub cut_off: BTreeMap<Name, Timestamp>,
    /// When the last request that has been sent will have arrived.
    pub last_arrival: Timestamp,
    pub broker: Broker,
    pub batches: Batches,
    pub leases: Leases,
    pub bill: Bill,
}

/// Only one thread ever takes the lock. It is there because tasks must be `Send`.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub fn new(world: World) -> Self {
        Self(Arc::new(Mutex::new(world)))
    }

    pub fn get(&self) -> MutexGuard<'_, World> {
        self.0.lock()
    }
}

impl World {
    /// Call it only where the fault would take effect, since it is counted as having done so.
    pub fn strikes(&mut self, fault: Fault, victim: impl fmt::Display) -> bool {
        let strikes = self.storm.strikes(fault, &mut self.rng);
        if strikes {
            self.leases.may_wake |= fault == Fault::BrokerRestart;
            self.journal.count(fault.as_str(), format_args!("{victim}"));
        }
        strikes
    }

    /// How long a fault lasts, in milliseconds: a moment, or about as long as a lease.
    pub fn spell(&mut self) -> Timestamp {
        let lease = LEASE.as_millis() as Timestamp;
        let longest = if self.rng.u8(..3) == 0 { lease / 5 } else { 2 * lease };
        self.rng.i64(0..=longest)
    }

    /// When a fault that starts now is over.
    pub fn later(&mut self) -> Timestamp {
        self.journal.now + self.spell()
    }

    pub fn expect_message(&mut self, delay: Timestamp) {
        self.last_arrival = self.last_arrival.max(self.journal.now + delay);
    }

    /// Whether all that workers had to say has had the time to arrive, even on a second try.
    pub fn is_quiet(&self) -> bool {
        let last = self.cut_off.values().copied().fold(self.last_arrival, Timestamp::max);
        self.journal.now > last + QUIET && self.batches.have_ended()
    }

    pub fn server(&mut self) -> Option<Server> {
        self.rng.choice(&self.servers).cloned()
    }

    pub fn is_cut_off(&self, worker: Name) -> bool {
        self.cut_off.get(&worker).is_some_and(|&until| until > self.journal.now)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Coordinator(number) => write!(f, "c{number}"),
            Self::Worker(number) => write!(f, "w{number}"),
        }
    }
}
