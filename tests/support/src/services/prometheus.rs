//! A Prometheus that scrapes often.

use std::fs;

use serde_json::{Value, json};

use super::{
    installation::Installation,
    sandbox::{Sandbox, Server, free_port, listens},
};
use crate::project::Process;

pub struct Prometheus {
    _server: Server,
    port: u16,
    _sandbox: Sandbox,
}

impl Prometheus {
    /// Scrapes these loopback ports, as if they were pods in the namespace.
    pub async fn start(targets: impl IntoIterator<Item = u16>, namespace: &str) -> Self {
        let (sandbox, port) = (Sandbox::new("prometheus"), free_port());
        let targets = Vec::from_iter(targets.into_iter().map(|it| format!("127.0.0.1:{it}")));
        let pods = json!({ "targets": targets, "labels": { "namespace": namespace } });
        let job = json!({ "job_name": "lathe", "scrape_interval": "1s", "static_configs": [pods] });
        let settings = json!({ "scrape_configs": [job] }).to_string();
        fs::write(sandbox.folder().join("settings.yaml"), settings).expect("a file");

        let mut command = Installation::of("prometheus").command("prometheus");
        command.args(["--config.file=settings.yaml", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let server = sandbox.serve(command, "KILL", || listens(port)).await;
        Self { _server: server, port, _sandbox: sandbox }
    }

    /// The values of the series that the query returns; none if it fails.
    pub async fn query(&self, query: &str) -> Vec<f64> {
        let mut command = Installation::of("promtool").command("promtool");
        let url = format!("http://127.0.0.1:{}", self.port);
        command.args(["query", "instant", "--format=json", &url, query]);
        let output = Process::start(command.into()).finish().await;
        let series: Vec<Value> = serde_json::from_str(&output.stdout).unwrap_or_default();
        series.iter().filter_map(|it| it["value"][1].as_str()?.parse().ok()).collect()
    }
}
