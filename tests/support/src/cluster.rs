//! Real coordinator and worker processes on real services.

use std::path::Path;

use rustix::process::Signal;

use crate::{
    project::{Output, Process, Project},
    services::{Postgres, RabbitMq, Redis, free_port},
    wait::eventually,
};

/// Long enough that a test which had to wait for it would fail.
pub const ENDLESS_LEASE: u32 = 3_600;

#[derive(Clone)]
pub struct Urls {
    pub database: String,
    pub amqp: String,
    pub redis: String,
}

impl Urls {
    /// A database and a virtual host of their own, on the servers that the whole process shares.
    pub async fn shared(redis: &Redis) -> Self {
        let (database, amqp) =
            tokio::join!(async { Postgres::shared().await.new_database().await }, async {
                RabbitMq::shared().await.new_vhost().await
            },);
        Self { database, amqp, redis: redis.url() }
    }
}

pub struct Cluster {
    /// Its commands go to this cluster.
    pub project: Project,
    pub coordinators: Vec<Node>,
    pub workers: Vec<Node>,
    pub server: String,
    urls: Urls,
    lease_seconds: u32,
}

/// A process that can be started again at the same addresses.
pub struct Node {
    arguments: String,
    pub http: u16,
    process: Option<Process>,
}

impl Cluster {
    /// Starts the processes, without waiting for them.
    pub fn launch(
        binary: &Path,
        urls: Urls,
        lease_seconds: u32,
        coordinators: usize,
        workers: usize,
    ) -> Self {
        let addresses: Vec<_> =
            (0..coordinators).map(|_| format!("127.0.0.1:{}", free_port())).collect();
        let server =
            addresses.iter().map(|it| format!("http://{it}")).collect::<Vec<_>>().join(",");
        let mut project = Project::new(binary);
        project.set_env("LATHE_SERVER", &server);
        let coordinator = |address| {
            let Urls { database, amqp, .. } = &urls;
            let services = format!("--database-url {database} --amqp-url {amqp}");
            let role = format!(
                "coordinator --listen {address} {services} --lease-seconds {lease_seconds}"
            );
            Node::start(&project, &role)
        };
        let coordinators = addresses.iter().map(coordinator).collect();
        let mut cluster =
            Self { project, coordinators, workers: Vec::new(), server, urls, lease_seconds };
        (0..workers).for_each(|_| cluster.add_worker(""));
        cluster
    }

    pub fn add_worker(&mut self, flags: &str) {
        let (Urls { amqp, redis, .. }, lease) = (&self.urls, self.lease_seconds);
        let role =
            format!("worker --amqp-url {amqp} --redis-url {redis} --lease-seconds {lease} {flags}");
        self.workers.push(Node::start(&self.project, &role));
    }

    pub async fn gateway(&self, flags: &str) -> Node {
        let gateway =
            Node::start(&self.project, &format!("gateway --redis-url {} {flags}", self.urls.redis));
        gateway.wait_for("/readyz", 200).await;
        gateway
    }

    pub async fn ready(self) -> Self {
        for node in self.coordinators.iter().chain(&self.workers) {
            node.wait_for("/readyz", 200).await;
        }
        self
    }
}

impl Node {
    pub fn start(project: &Project, role: &str) -> Self {
        let http = free_port();
        let arguments = format!("{role} --http 127.0.0.1:{http}");
        Self { process: Some(project.spawn(&arguments)), arguments, http }
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().expect("a node that runs")
    }

    /// Sends the signal, and waits for the process to end.
    pub async fn end(&mut self, signal: Signal) -> Output {
        self.process().signal(signal);
        self.exit().await
    }

    pub async fn exit(&mut self) -> Output {
        self.process.take().expect("a node that runs").finish().await
    }

    pub fn start_again(&mut self, project: &Project) {
        self.process = Some(project.spawn(&self.arguments));
    }

    /// Waits until the path answers with this status, and returns the whole response.
    pub async fn wait_for(&self, path: &str, status: u16) -> String {
        let what = format!("{status} from {path} of `{}`", self.arguments);
        eventually(&what, async || get(self.http, path, status).await).await
    }
}

/// The whole response of a loopback port, if it has this status.
pub async fn get(port: u16, path: &str, status: u16) -> Option<String> {
    let answer = crate::web::exchange(port, None, &format!("GET {path} HTTP/1.0\r\n\r\n")).await?;
    (answer.0 == status).then_some(answer.1)
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(process) = self.process.as_ref().filter(|_| std::thread::panicking()) {
            eprintln!("--- lathe {}\n{}", self.arguments, process.stderr());
        }
    }
}
