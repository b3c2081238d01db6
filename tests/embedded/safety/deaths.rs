//! A terminal that closes, and a task that kills its process.

use lathe_tests::{services::free_port, wait::eventually};
use rustix::process::Signal;
use serde_json::json;

use crate::scene::{CONCURRENCY, ROWS, Scene, assert_contains};

#[tokio::test]
async fn a_closed_terminal_keeps_the_calls_in_flight() {
    let scene = Scene::new().await;
    scene.provider.hold_after(10);
    // Every write to these fails, as it does to a terminal that has gone.
    let full = if cfg!(target_os = "linux") { ">/dev/full 2>&1" } else { "" };
    let process = scene.spawn_from(&format!(r#"LATHE_LOG=lathe=debug exec "$@" {full}"#), "eval");
    scene.provider.wait_for(|traffic| traffic.held == CONCURRENCY).await;
    process.signal(Signal::HUP);
    eventually("the stop", async || (scene.newest_run().await["state"] == "stopped").then_some(()))
        .await;
    process.signal(Signal::HUP);
    scene.provider.release();
    process.finish().await;

    scene.json("eval").await;
    assert_eq!(scene.provider.calls(), ROWS);
}

#[tokio::test]
async fn under_nohup_the_run_goes_on() {
    let scene = Scene::new().await;
    scene.provider.hold_after(10);
    let process = scene.spawn_from(r#"trap "" HUP; exec "$@""#, "eval --json");
    scene.provider.wait_for(|traffic| traffic.held == CONCURRENCY).await;
    process.signal(Signal::HUP);
    scene.provider.release();
    assert_eq!(process.finish().await.exits(0).json()["state"], "completed");
}

#[tokio::test]
async fn a_task_that_kills_the_server_fails_after_a_few_restarts() {
    let scene = Scene::new().await;
    scene.write_rows("one.jsonl", [json!({"text": "hi", "label": "yes"})]);
    let job = scene.job().without("model").without("optimizer").with("dataset.path", "one.jsonl");
    let killer = json!(["/bin/sh", "-c", "echo >> deaths; kill -KILL $PPID"]);
    scene.write_job(&job.with("agent.revision", "1").with("agent.command", killer));
    scene.run("eval").await;

    let serve = || scene.spawn(&format!("serve --listen 127.0.0.1:{}", free_port()));
    for _ in 1..8 {
        assert_eq!(serve().finish().await.code, None);
    }
    let _survivor = serve();
    let run = eventually("the failure", async || {
        Some(scene.newest_run().await).filter(|run| run["state"] == "failed")
    });
    assert_contains(&run.await["message"], "8 workers in a row");
    assert_eq!(scene.read("deaths").lines().count(), 8);
}
