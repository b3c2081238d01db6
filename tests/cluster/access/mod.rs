//! A server that several teams share.

mod housekeeping;
mod isolation;
mod models;
mod operators;
mod pages;
mod policy;
mod quotas;
mod routes;
mod secrets;
mod table;
mod tls;

use lathe_proto::transport::Transport;
use lathe_tests::{
    cluster::Urls,
    project::{Job, Process, Project},
    provider::Provider,
    services::{Redis, free_port},
    tickets,
    wait::eventually,
    web::exchange,
};
use serde_json::Value;

use crate::lathe;

const ADMIN_TOKEN: &str = "the-first-admin-0123456789abcdef0123456789";
const WORKER_TOKEN: &str = "the-first-worker-0123456789abcdef012345678";
const MASTER_KEY: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";
const KEY: &str = "sk-planted-7d1c4e9b2a6f8035";
const ROWS: usize = 40;

struct Server {
    /// The operator's folder, where the server's processes run too.
    home: Project,
    provider: Provider,
    address: String,
    http: u16,
    /// Who vouches for it, if it has TLS.
    authority: Option<String>,
    /// The coordinator comes first.
    nodes: Vec<Process>,
    cluster: Option<(Urls, Redis)>,
}

impl Server {
    /// `lathe serve`, on SQLite.
    async fn single() -> Self {
        Self::unstarted(None).await.started("").await
    }

    async fn clustered() -> Self {
        let redis = Redis::start().await;
        Self::unstarted(Some((Urls::shared(&redis).await, redis))).await.started("").await
    }

    async fn unstarted(cluster: Option<(Urls, Redis)>) -> Self {
        let (mut home, address) = (Project::new(lathe()), format!("127.0.0.1:{}", free_port()));
        for (variable, value) in [
            ("LATHE_ADMIN_TOKEN", ADMIN_TOKEN),
            ("LATHE_WORKER_TOKEN", WORKER_TOKEN),
            ("LATHE_MASTER_KEY", MASTER_KEY),
            ("LATHE_TOKEN", ADMIN_TOKEN),
            ("LATHE_SERVER", &address),
            ("LATHE_LEASE_SECONDS", "3600"),
            ("KEY", KEY),
        ] {
            home.set_env(variable, value);
        }
        let provider = Provider::start(tickets::models).await;
        Self {
            home,
            provider,
            address,
            http: free_port(),
            authority: None,
            nodes: Vec::new(),
            cluster,
        }
    }

    /// Ends whatever ran before.
    async fn started(mut self, flags: &str) -> Self {
        for node in std::mem::take(&mut self.nodes) {
            node.kill().await;
        }
        let flags = format!("--listen {} --http 127.0.0.1:{} {flags}", self.address, self.http);
        let role = match &self.cluster {
            Some((it, _)) => {
                format!("coordinator --database-url {} --amqp-url {}", it.database, it.amqp)
            }
            None => "serve".into(),
        };
        self.nodes.push(self.home.spawn(&format!("{role} {flags}")));
        let is_ready = async || self.get("/readyz", None).await.filter(|it| it.0 == 200);
        eventually("the server to be ready", is_ready).await;
        if let Some((Urls { amqp, redis, .. }, _)) = &self.cluster {
            let worker =
                format!("worker --amqp-url {amqp} --redis-url {redis} --token {WORKER_TOKEN}");
            self.nodes.push(self.home.spawn(&worker));
        }
        self
    }

    async fn get(&self, path: &str, token: Option<&str>) -> Option<(u16, String)> {
        exchange(self.http, self.authority.as_deref(), &request(self.http, "GET", path, token))
            .await
    }

    /// A new project with both of the tickets' models, and an editor of it called "ann".
    async fn team(&self, project: &str) -> Project {
        self.home.json(&format!("project set {project}")).await;
        for (name, model) in [("small", tickets::TASK_MODEL), ("large", tickets::OPTIMIZER)] {
            let server =
                format!("--base-url {} --key-env KEY --concurrency 4", self.provider.url());
            self.set_model(project, name, &format!("--model {model} {server}")).await;
        }
        self.user(&self.token(project, "ann", "editor").await)
    }

    async fn set_model(&self, project: &str, name: &str, flags: &str) -> Value {
        self.home.json(&format!("model set {name} --project {project} {flags}")).await
    }

    async fn token(&self, project: &str, name: &str, role: &str) -> String {
        let command = format!("token create {name} --role {role} --project {project}");
        self.home.run(&command).await.exits(0).stdout.trim().into()
    }

    /// A folder with the tickets and their job, and none of the server's secrets.
    fn user(&self, token: &str) -> Project {
        let mut user = Project::new(lathe());
        user.set_env("LATHE_SERVER", &self.address);
        user.set_env("LATHE_TOKEN", token);
        user.write_rows(tickets::FILE, tickets::rows(ROWS));
        user.write_job(&self.job());
        user
    }

    fn job(&self) -> Job {
        let job = tickets::job(&self.provider).without("model").without("optimizer");
        let job = job.with("search.max_rounds", 1).with("search.strategy", "reflect");
        job.with("model.registered", "small").with("optimizer.registered", "large")
    }

    fn transport(&self, token: Option<&str>) -> Transport {
        let transport = Transport::remote(&self.address, None).unwrap();
        token.map_or(transport.clone(), |token| transport.with_token(token).unwrap())
    }

    /// Starts an evaluation, and returns once `calls` of it wait at the provider.
    async fn caught(&self, user: &Project, calls: usize) -> Process {
        self.provider.hold(|_| true);
        let eval = user.spawn("eval --fresh --json");
        self.provider.wait_for(|traffic| traffic.held == calls).await;
        eval
    }

    fn logs(&self) -> String {
        self.nodes.iter().map(|node| node.stdout() + &node.stderr()).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the server\n{}", lathe_domain::text::clip(&self.logs(), 20_000));
        }
    }
}

/// The status and the whole response.
async fn http(port: u16, method: &str, path: &str, token: Option<&str>) -> Option<(u16, String)> {
    exchange(port, None, &request(port, method, path, token)).await
}

fn request(port: u16, method: &str, path: &str, token: Option<&str>) -> String {
    let bearer = token.map_or(String::new(), |token| format!("Authorization: Bearer {token}\r\n"));
    format!("{method} {path} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\n{bearer}\r\n")
}
