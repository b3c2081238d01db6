//! Coordinators and workers, each on a paused runtime of its own, which take turns on one thread.
//!
//! So a crash drops a runtime, with every task that was ever spawned on it, and a freeze is a
//! runtime that misses its turns.

use std::{io, sync::Arc};

use futures::FutureExt;
use lathe_coordinator::{Coordinator, Rules, RunLocks};
use lathe_domain::{Timestamp, ticket::TaskKind};
use lathe_llm::{Client, Keys, limiter::LocalLimiter};
use lathe_store::{Db, Store};
use lathe_worker::{Shutdown, Worker};
use tokio::{
    runtime::{Builder, Runtime},
    time::{advance, sleep},
};

use crate::{
    journal::millis,
    network::Network,
    provider::Provider,
    storm::Fault,
    world::{LEASE, Name, Server, Shared, broker::Channel},
};

/// How long a turn is, in milliseconds.
pub const TICK: Timestamp = 20;
const COORDINATORS: usize = 2;
const WORKERS: usize = 3;

pub struct Fleet {
    world: Shared,
    store: Store,
    nodes: Vec<Node>,
    boots: u32,
    /// A transaction that keeps all others waiting, and until when.
    stall: Option<(Db, Timestamp)>,
}

struct Node {
    name: Name,
    /// Absent while it is down.
    runtime: Option<Runtime>,
    /// How far its own clock has come.
    clock: Timestamp,
    /// It is frozen, or down, until then.
    away_until: Timestamp,
}

pub fn paused_runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_time().start_paused(true).build()
}

impl Fleet {
    pub fn new(world: &Shared, store: &Store) -> io::Result<Self> {
        let (world, store) = (world.clone(), store.clone());
        let mut fleet = Self { world, store, nodes: Vec::new(), boots: 0, stall: None };
        for like in
            [[Name::Coordinator(0); COORDINATORS].as_slice(), &[Name::Worker(0); WORKERS]].concat()
        {
            let node = fleet.boot(like, 0)?;
            fleet.nodes.push(node);
        }
        Ok(fleet)
    }

    /// Gives each node its turn, in a random order.
    pub fn tick(&mut self, now: Timestamp) -> io::Result<()> {
        self.stall.take_if(|(_, until)| *until <= now);
        self.world.get().rng.shuffle(&mut self.nodes);
        for at in 0..self.nodes.len() {
            if self.nodes[at].away_until > now {
                continue;
            }
            if self.nodes[at].runtime.is_none() {
                self.nodes[at] = self.boot(self.nodes[at].name, now)?;
            }
            self.nodes[at].take_turn(now);
            self.nodes[at].suffer(&self.world);
        }
        Ok(())
    }

    pub async fn stall_the_store(&mut self) {
        if self.stall.is_none()
            && self.world.get().storm.is_due(Fault::StoreStall)
            && let Some(Ok(tx)) = self.store.begin().now_or_never()
            && self.world.get().strikes(Fault::StoreStall, "all writers")
        {
            self.stall = Some((tx, self.world.get().later()));
        }
    }

    pub fn is_whole(&self, now: Timestamp) -> bool {
        self.stall.is_none() && self.nodes.iter().all(|node| node.away_until < now)
    }

    /// Starts another of the same role.
    fn boot(&mut self, like: Name, now: Timestamp) -> io::Result<Node> {
        let runtime = paused_runtime()?;
        self.boots += 1;
        let name = {
            let _within = runtime.enter();
            match like {
                Name::Coordinator(_) => self.start_coordinator(&runtime),
                Name::Worker(_) => self.start_worker(),
            }
        };
        self.world.get().journal.note(format_args!("{name} starts"));
        Ok(Node { name, runtime: Some(runtime), clock: now, away_until: 0 })
    }

    fn start_coordinator(&self, runtime: &Runtime) -> Name {
        let name = Name::Coordinator(self.boots);
        let queue = Arc::new(Channel { world: self.world.clone(), name });
        let coordinator = Coordinator::new(
            self.store.clone(),
            queue,
            RunLocks::shared(),
            LEASE,
            Rules { defers_every_scan: self.boots.is_multiple_of(2), ..Rules::default() },
        );
        self.world.get().servers.push(Server {
            name,
            coordinator: coordinator.clone(),
            runtime: runtime.handle().clone(),
            crashed: Default::default(),
        });
        tokio::spawn(async move { coordinator.run().await });
        name
    }

    fn start_worker(&self) -> Name {
        let (world, name) = (&self.world, Name::Worker(self.boots));
        let client = Client::new(Arc::new(LocalLimiter::new()), Keys::default())
            .through(Arc::new(Provider { world: world.clone(), worker: name }));
        let worker = Worker::with_client(&Network::transport(world, name), client);
        let queue = Channel { world: world.clone(), name };
        tokio::spawn(async move { worker.run(&queue, TaskKind::ALL, Shutdown::default()).await });
        name
    }
}

impl Drop for Fleet {
    /// Coordinators refer to the world, which would otherwise keep them, and so itself.
    fn drop(&mut self) {
        self.world.get().servers.clear();
    }
}

impl Node {
    fn take_turn(&mut self, now: Timestamp) {
        let Some(runtime) = &self.runtime else { return };
        runtime.block_on(async {
            if now > self.clock {
                advance(millis(now - self.clock)).await;
            }
            sleep(millis(TICK)).await;
        });
        self.clock = now + TICK;
    }

    /// Only a worker that holds a task is worth striking.
    fn suffer(&mut self, shared: &Shared) {
        let (mut world, name) = (shared.get(), self.name);
        let (crash, freeze) = match name {
            Name::Coordinator(_) => (Fault::CoordinatorCrash, Fault::CoordinatorFreeze),
            Name::Worker(_) if !world.leases.is_holder(name) => return,
            Name::Worker(_) => {
                if world.strikes(Fault::WorkerCutOff, name) {
                    let until = world.later();
                    world.cut_off.insert(name, until);
                }
                (Fault::WorkerCrash, Fault::WorkerFreeze)
            }
        };
        if world.strikes(freeze, name) {
            self.away_until = world.later();
        } else if world.strikes(crash, name) {
            self.away_until = world.later();
            world.broker.disconnect(name);
            world.bill.excuse(name);
            // Its callers hear of it first, since a runtime drops its tasks in no certain order.
            world.servers.extract_if(.., |it| it.name == name).for_each(|it| it.crashed.cancel());
            drop(world);
            self.runtime = None;
        }
    }
}
