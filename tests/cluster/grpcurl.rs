//! The walk-through in the docs, run as it is written.

use std::time::Duration;

use lathe_tests::{cluster::ENDLESS_LEASE, manual::Page, project::Process, tickets};
use serde_json::{Deserializer, Value};
use tokio::process::Command;

use crate::Fixture;

#[tokio::test]
#[ignore = "needs grpcurl and jq on PATH; .ci/run installs them and runs it"]
async fn grpcurl_starts_watches_stops_and_resumes_an_optimisation() {
    let it = Fixture::new(ENDLESS_LEASE, 1, 2).await;
    it.project().write_rows("rows.jsonl", tickets::rows(120));
    // The stop must find the run going, however slowly the shell gets to it.
    it.provider.hold_after(0);
    it.provider.answer_with(|request| tickets::models(request).after(Duration::from_millis(50)));

    let script = Page::read("docs/api.md").script();
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &script]).current_dir(it.project().path(""));
    shell.env("ADDRESS", it.cluster.server.trim_start_matches("http://"));
    shell.env("MODEL", tickets::TASK_MODEL).env("MODEL_URL", it.provider.url());
    let shell = Process::start(shell);
    lathe_tests::wait::eventually("the stop", async || {
        shell.stdout().contains("STATE_STOPPED").then_some(())
    })
    .await;
    it.provider.release();

    let output = shell.finish().await.exits(0);
    let printed = Deserializer::from_str(&output.stdout).into_iter::<Value>();
    let printed: Vec<_> = printed.map(Result::unwrap).collect();
    assert_eq!(printed[..2], ["STATE_STOPPED", "STATE_RUNNING"], "{output}");
    let [.., end, prompt] = &printed[..] else { panic!("{output}") };
    assert_eq!([&end["state"], &end["verdict"]], ["STATE_COMPLETED", "VERDICT_IMPROVED"]);
    assert_eq!(prompt[1]["role"], "assistant");
}
