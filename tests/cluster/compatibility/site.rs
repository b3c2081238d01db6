//! An installation on either database, whose store can be dumped as SQL and loaded from that.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use lathe_tests::{
    cluster::{ENDLESS_LEASE, Urls},
    council,
    project::{Process, Project},
    provider::{Provider, Request, Response},
    services::{Postgres, Redis, free_port},
    tickets,
};
use serde_json::json;

pub const JUDGE: &str = "critic";
pub const KEY_VARIABLE: &str = "JUDGED_KEY";
const KEY: &str = "not-a-real-key";
const ADMIN: &str = "the-admin-of-a-throw-away-cluster";
const WORKER: &str = "the-worker-of-a-throw-away-cluster";
const SHARING: [(&str, &str); 5] = [
    ("LATHE_TOKEN", ADMIN),
    ("LATHE_ADMIN_TOKEN", ADMIN),
    ("LATHE_WORKER_TOKEN", WORKER),
    ("LATHE_ALLOW_ENDPOINTS", "http://models.invalid"),
    ("LATHE_ALLOW_COMMANDS", "true"),
];
pub const DATABASE: &str = ".lathe/lathe.db";
/// Short enough to be waited out, and too long for a busy machine to lose.
const LEASE: u32 = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

pub struct Site {
    pub project: Project,
    pub provider: Provider,
    cluster: Option<(Urls, Redis)>,
    nodes: Vec<Process>,
}

/// A job's URL is stored, so it cannot hold a port that changes. This host exists nowhere, and the
/// provider answers for it as a proxy. The path tells whose call it is.
pub fn base_url(job: &str) -> String {
    format!("http://models.invalid/{job}/v1")
}

pub fn job_of(request: &Request) -> &str {
    request.uri.path().split('/').nth(1).unwrap()
}

fn models(request: &Request) -> Response {
    let has_key = request.header("authorization") == Some(&format!("Bearer {KEY}"));
    match (job_of(request).split('-').next().unwrap(), request.model()) {
        (_, JUDGE) => {
            Response::json(json!({"notes": "Terse.", "score": 6 + tickets::asked(request) % 4}))
        }
        ("experiment", _) if !has_key => Response::error(401, "Wrong key"),
        ("review", _) => council::reviewers(request),
        ("fusion", _) => council::models(request),
        _ => tickets::models(request),
    }
}

impl Site {
    pub async fn new(database: Database) -> Self {
        let (mut project, provider) = (Project::new(crate::lathe()), Provider::start(models).await);
        project.set_env("HTTP_PROXY", provider.url().trim_end_matches("/v1"));
        project.set_env("LATHE_MASTER_KEY", "0".repeat(63) + "1");
        project.set_env(KEY_VARIABLE, KEY);
        let built = crate::lathe().parent().unwrap();
        assert!(built.join("scripted-method").exists(), "run `make debug` first");
        project.set_env("PATH", format!("{}:/usr/bin:/bin", built.display()));
        let mut site = Self { project, provider, cluster: None, nodes: Vec::new() };
        if database == Database::Postgres {
            let redis = Redis::start().await;
            site.cluster = Some((Urls::shared(&redis).await, redis));
            for (variable, value) in SHARING {
                site.project.set_env(variable, value);
            }
        }
        site
    }

    /// With a folder of jobs, and serving what a dump holds.
    pub async fn restore(database: Database, jobs: &Path, dump: &str) -> Self {
        let mut site = Self::new(database).await;
        for file in fs::read_dir(jobs).unwrap().map(Result::unwrap) {
            site.project.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
        }
        site.load(dump).await;
        site.open();
        site
    }

    /// Serves the store, and leaves it as it is.
    pub fn open(&mut self) {
        self.start(ENDLESS_LEASE, false);
    }

    /// Serves the store, and works on what is running.
    pub fn work(&mut self) {
        self.start(LEASE, true);
    }

    fn start(&mut self, lease: u32, has_worker: bool) {
        self.nodes.clear();
        let Some((Urls { database, amqp, redis }, _)) = &self.cluster else { return };
        let address = format!("127.0.0.1:{}", free_port());
        self.project.set_env("LATHE_SERVER", &address);
        let coordinator = format!("coordinator --listen {address} --database-url {database}");
        let worker = has_worker.then(|| format!("worker --redis-url {redis} --token {WORKER}"));
        for role in worker.into_iter().chain([coordinator]) {
            let flags = format!("--amqp-url {amqp} --lease-seconds {lease} --http 127.0.0.1:0");
            self.nodes.push(self.project.spawn(&format!("{role} {flags}")));
        }
    }

    pub fn has_tokens(&self) -> bool {
        self.cluster.is_some()
    }

    /// How many calls the provider has had for a job.
    pub fn calls(&self, job: &str) -> usize {
        self.provider.requests().iter().filter(|it| job_of(it) == job).count()
    }

    /// Kills the cluster first, if there is one.
    pub async fn dump(&mut self) -> String {
        for node in self.nodes.drain(..) {
            node.kill().await;
        }
        let Some((urls, _)) = &self.cluster else {
            let mut sqlite = Command::new("sqlite3");
            let output = sqlite.arg(self.project.path(DATABASE)).arg(".dump").output().unwrap();
            assert!(output.status.success(), "{output:?}");
            return String::from_utf8(output.stdout).unwrap();
        };
        let dump = Postgres::shared().await.tool("pg_dump", &["--no-owner", &urls.database]).await;
        // What is left loads into any version of PostgreSQL.
        let noise = ["--", "SET ", "\\restrict", "\\unrestrict"];
        let is_kept =
            |line: &&str| !line.is_empty() && !noise.iter().any(|it| line.starts_with(it));
        dump.lines().filter(is_kept).map(|line| format!("{line}\n")).collect()
    }

    pub async fn load(&self, dump: &str) {
        let Some((urls, _)) = &self.cluster else {
            let path = self.project.path(DATABASE);
            fs::create_dir(path.parent().unwrap()).unwrap();
            return rusqlite::Connection::open(path).unwrap().execute_batch(dump).unwrap();
        };
        // PostgreSQL's tools may run as another user.
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, dump).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
        let file = format!("--file={}", file.path().display());
        let arguments = ["--single-transaction", "--set=ON_ERROR_STOP=1", &file, &urls.database];
        Postgres::shared().await.tool("psql", &arguments).await;
    }
}
