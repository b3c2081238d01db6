//! The cluster, with a proxy on every connection, and what can be done to it.

use std::{collections::HashMap, fmt, path::Path};

use lathe_tests::{
    cluster::Node,
    project::Project,
    services::{Frozen, Postgres, RabbitMq, Redis, free_port},
};
use rustix::process::Signal;

use crate::proxy::{Flow, Proxy};

pub const COORDINATORS: usize = 2;
pub const WORKERS: usize = 3;
pub const LEASE_SECONDS: u64 = 6;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Coordinator(usize),
    Worker(usize),
    /// It is never killed, since it would rightly lose the log that it holds.
    Gateway,
    Postgres,
    Redis,
    RabbitMq,
    Provider,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Kill(Part),
    Freeze(Part),
    /// Of the connections from the first to the second, or to any coordinator.
    Cut(Part, Part),
    Stall(Part, Part),
}

/// What a coordinator or a worker said in one life.
pub struct Log {
    pub node: String,
    pub text: String,
    pub died_by_itself: bool,
}

pub struct Fleet {
    /// Comes first, so that it is dropped first: a frozen service cannot end.
    frozen: HashMap<Part, Frozen>,
    nodes: HashMap<Part, Node>,
    lines: Vec<(Part, Part, Proxy)>,
    logs: Vec<Log>,
    project: Project,
    postgres: Postgres,
    redis: Redis,
    rabbitmq: RabbitMq,
    /// For clients, who reach the coordinators directly.
    pub server: String,
    /// For jobs.
    pub provider: String,
}

impl Fleet {
    pub async fn start(lathe: &Path, provider: &str) -> Self {
        let (postgres, redis, rabbitmq) =
            tokio::join!(Postgres::start(), Redis::start(), RabbitMq::start());
        let (project, mut nodes, mut lines) = (Project::new(lathe), HashMap::new(), Vec::new());
        let mut line = async |from, to, url: &str| {
            let proxy = Proxy::before(url).await;
            let url = proxy.url.clone();
            lines.push((from, to, proxy));
            url
        };
        let mut start = |part, role: String| {
            let role = format!("{role} --lease-seconds {LEASE_SECONDS}");
            nodes.insert(part, Node::start(&project, &role));
        };

        let addresses = [(); COORDINATORS].map(|()| format!("127.0.0.1:{}", free_port()));
        for (part, address) in (0..).map(Part::Coordinator).zip(&addresses) {
            let database = line(part, Part::Postgres, &postgres.url()).await;
            let amqp = line(part, Part::RabbitMq, &rabbitmq.url()).await;
            let services = format!("--database-url {database} --amqp-url {amqp}");
            start(part, format!("coordinator --listen {address} {services}"));
        }
        for (number, part) in (0..WORKERS).map(Part::Worker).enumerate() {
            let mut servers = Vec::new();
            for address in &addresses {
                servers.push(line(part, Part::Coordinator(0), address).await);
            }
            servers.rotate_left(number % COORDINATORS);
            let amqp = line(part, Part::RabbitMq, &rabbitmq.url()).await;
            let redis = line(part, Part::Redis, &redis.url()).await;
            let services = format!("--amqp-url {amqp} --redis-url {redis}");
            start(part, format!("worker --server {} {services}", servers.join(",")));
        }
        let mut servers = Vec::new();
        for address in &addresses {
            servers.push(line(Part::Gateway, Part::Coordinator(0), address).await);
        }
        let role = format!("gateway --server {} --redis-url {}", servers.join(","), redis.url());
        nodes.insert(Part::Gateway, Node::start(&project, &role));
        // A job names one URL for all workers.
        let provider = line(Part::Worker(0), Part::Provider, provider).await;

        for node in nodes.values() {
            node.wait_for("/readyz", 200).await;
        }
        let (frozen, logs, server) = (HashMap::new(), Vec::new(), addresses.join(","));
        Self { frozen, nodes, lines, logs, project, postgres, redis, rabbitmq, server, provider }
    }

    pub fn gateway_port(&self) -> u16 {
        self.nodes[&Part::Gateway].http
    }

    pub async fn strike(&mut self, fault: Fault) {
        match fault {
            Fault::Kill(Part::Postgres) => self.postgres.stop().await,
            Fault::Kill(Part::Redis) => self.redis.kill().await,
            Fault::Kill(Part::RabbitMq) => self.rabbitmq.stop().await,
            Fault::Kill(node) => self.kill(node).await,
            Fault::Freeze(part) => {
                let process = match part {
                    Part::Postgres => self.postgres.process(),
                    Part::Redis => self.redis.process(),
                    Part::RabbitMq => self.rabbitmq.process(),
                    node => self.nodes[&node].process().id(),
                };
                self.frozen.insert(part, Frozen::with_descendants(process));
            }
            Fault::Cut(from, to) => self.set(from, to, Flow::Cut),
            Fault::Stall(from, to) => self.set(from, to, Flow::Stalled),
        }
    }

    pub async fn heal(&mut self, fault: Fault) {
        match fault {
            Fault::Kill(Part::Postgres) => self.postgres.restart().await,
            Fault::Kill(Part::Redis) => self.redis.restart().await,
            Fault::Kill(Part::RabbitMq) => self.rabbitmq.restart().await,
            Fault::Kill(node) => {
                self.nodes.get_mut(&node).expect("a node").start_again(&self.project);
            }
            Fault::Freeze(part) => drop(self.frozen.remove(&part)),
            Fault::Cut(from, to) | Fault::Stall(from, to) => self.set(from, to, Flow::Open),
        }
    }

    pub async fn end(mut self) -> Vec<Log> {
        for node in Vec::from_iter(self.nodes.keys().copied()) {
            self.kill(node).await;
        }
        std::mem::take(&mut self.logs)
    }

    async fn kill(&mut self, node: Part) {
        let output = self.nodes.get_mut(&node).expect("a node").end(Signal::KILL).await;
        let died_by_itself = output.code.is_some();
        self.logs.push(Log { node: format!("{node:#}"), text: output.stderr, died_by_itself });
    }

    fn set(&self, from: Part, to: Part, flow: Flow) {
        self.lines.iter().filter(|it| (it.0, it.1) == (from, to)).for_each(|it| it.2.set(flow));
    }
}

/// With `#`, a coordinator or a worker has its number.
impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Coordinator(_) => "coordinator",
            Self::Worker(_) => "worker",
            Self::Gateway => "gateway",
            Self::Postgres => "PostgreSQL",
            Self::Redis => "Redis",
            Self::RabbitMq => "RabbitMQ",
            Self::Provider => "provider",
        })?;
        match self {
            Self::Coordinator(at) | Self::Worker(at) if f.alternate() => write!(f, " {}", at + 1),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, part, to) = match self {
            Self::Kill(part) => ("kill", part, None),
            Self::Freeze(part) => ("freeze", part, None),
            Self::Cut(from, to) => ("cut", from, Some(to)),
            Self::Stall(from, to) => ("stall", from, Some(to)),
        };
        write!(f, "{verb} ")?;
        part.fmt(f)?;
        to.map_or(Ok(()), |to| write!(f, " to {to}"))
    }
}
