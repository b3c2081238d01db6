//! What is in `deploy/`, and what an operator sees of a cluster.

mod chart;
mod metrics;
mod monitoring;
mod pods;
mod rollout;
mod traces;

use lathe_tests::project::{Output, Process};
use tokio::process::Command;

const MANUAL: &str = include_str!("../../../docs/operating.md");
const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");
const NAMESPACE: &str = "prompts";

/// A program on `PATH`, in `deploy/`. The line is split at spaces.
fn tool(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(DEPLOY);
    command
}

async fn run(command: Command) -> Output {
    Process::start(command).finish().await
}

async fn render(flags: &str) -> Output {
    run(tool(&format!("helm template lathe helm --namespace {NAMESPACE} {flags}"))).await
}
