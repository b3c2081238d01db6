//! Coordinators and workers as separate processes, on real PostgreSQL, Redis and RabbitMQ.

#![allow(clippy::unwrap_used, clippy::panic)]

mod access;
mod agents;
mod api;
mod batches;
mod budget;
mod compatibility;
mod control;
mod database;
mod faults;
mod fusion;
mod gates;
mod gateways;
mod grpcurl;
mod operating;
mod pages;
mod sharing;
mod tasks;

use std::path::Path;

use lathe_tests::{
    cluster::{Cluster, Urls},
    project::{Job, Process, Project},
    provider::Provider,
    services::Redis,
    tickets,
};
use serde_json::{Value, json};

const ROWS: usize = 400;
const CONCURRENCY: usize = 8;

fn lathe() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_lathe"))
}

/// A cluster that is ready, with the tickets' job in its project.
struct Fixture {
    cluster: Cluster,
    provider: Provider,
    redis: Redis,
}

impl Fixture {
    async fn new(lease_seconds: u32, coordinators: usize, workers: usize) -> Self {
        Self::on(|_| {}, lease_seconds, coordinators, workers).await
    }

    /// `replace` may point the cluster at a service that the test has to itself.
    async fn on(
        replace: impl FnOnce(&mut Urls),
        lease_seconds: u32,
        coordinators: usize,
        workers: usize,
    ) -> Self {
        let (redis, provider) = (Redis::start().await, Provider::start(tickets::models).await);
        let mut urls = Urls::shared(&redis).await;
        replace(&mut urls);
        let cluster =
            Cluster::launch(lathe(), urls, lease_seconds, coordinators, workers).ready().await;
        furnish(&cluster.project, &provider);
        Self { cluster, provider, redis }
    }

    fn project(&self) -> &Project {
        &self.cluster.project
    }

    /// Starts the command, and returns once `answered` calls are through and every slot is held.
    async fn caught_midway(&self, command: &str, answered: usize) -> Process {
        self.provider.hold_after(answered);
        let process = self.project().spawn(&format!("{command} --json"));
        self.provider.wait_for(|traffic| traffic.held == CONCURRENCY).await;
        process
    }

    /// The only root run.
    async fn run(&self) -> Value {
        self.project().json("list").await[0].clone()
    }

    /// Asserts that the evaluation ends well, with one cell a row and at most `repeats` calls over.
    async fn finishes(&self, eval: Process, repeats: usize) {
        self.provider.release();
        let run = eval.finish().await.exits(0).json();
        let (cells, calls) = (&run["cells"], self.provider.calls());
        assert_eq!([&cells["correct"], &cells["incorrect"]], [ROWS / 4, 3 * ROWS / 4], "{cells}");
        assert!((ROWS..=ROWS + repeats).contains(&calls), "{calls} calls");
        assert!((ROWS..=calls).contains(&(run["usage"]["calls"].as_u64().unwrap() as usize)));

        let export = self.project().run(&format!("export {} --format jsonl", id(&run))).await;
        let rows: Vec<_> =
            export.exits(0).json_lines().iter().map(|cell| cell["row"].clone()).collect();
        assert_eq!(json!(rows), json!(Vec::from_iter(1..=ROWS)));
    }
}

fn job(provider: &Provider) -> Job {
    tickets::job(provider).with("model.concurrency", CONCURRENCY)
}

fn furnish(project: &Project, provider: &Provider) {
    project.write_rows(tickets::FILE, tickets::rows(ROWS));
    project.write_job(&job(provider));
}

fn id(run: &Value) -> &str {
    run["id"].as_str().unwrap()
}
