//! Nothing is paid for twice: `kill -9`, and the same command again.

use std::time::Duration;

use lathe_tests::{project::Job, tickets::optimizer::Step};
use serde_json::{Value, json};

use crate::scene::{CONCURRENCY, ROWS, Scene, assert_has, by_round, each, id};

const KILLS: usize = 8;

/// All that a run has found, without the ids and times that differ from run to run.
pub fn findings(run: &Value) -> Value {
    let members = [
        "/state",
        "/reason",
        "/usage",
        "/cells",
        "/metrics",
        "/best/metrics",
        "/test/gain",
        "/test/low",
        "/test/high",
        "/test/verdict",
        "/test/looks",
    ];
    let children = ["/name", "/state", "/cells"].map(|member| each(&run["children"], member));
    json!([members.map(|member| run.pointer(member)), children])
}

/// Kills the command as each of some seeded calls arrives, or a moment later.
async fn survives_kills(command: &str, job: impl Fn(&Scene) -> Job, seed: u64) {
    let (calm, scene) = (Scene::new().await, Scene::new().await);
    calm.write_job(&job(&calm));
    scene.write_job(&job(&scene));
    let undisturbed = calm.json(command).await;

    let (mut rng, needed) = (fastrand::Rng::with_seed(seed), calm.provider.calls());
    let mut points = rng.choose_multiple(1..=needed, KILLS);
    points.sort_unstable();
    for point in points {
        let process = scene.spawn(command);
        scene.provider.wait_for(|traffic| traffic.calls >= point).await;
        tokio::time::sleep(Duration::from_millis(rng.u64(..10))).await;
        process.kill().await;
    }

    let resumed = scene.json(command).await;
    assert_eq!(findings(&resumed), findings(&undisturbed));
    // The versions' ids may differ, since each scene has a provider at its own address.
    let prompt = async |scene: &Scene, run: &Value| {
        scene.json(&format!("export {} --format messages", run["id"].as_str().unwrap())).await
    };
    assert_eq!(prompt(&scene, &resumed).await, prompt(&calm, &undisturbed).await);
    assert_eq!(scene.json("list").await.as_array().unwrap().len(), 1);
    let repeated = scene.provider.calls() - needed;
    assert!(repeated <= KILLS * CONCURRENCY, "{repeated} calls were repeated");
}

#[tokio::test]
async fn an_experiment_survives_kills_at_seeded_points() {
    survives_kills("eval", Scene::job, 1).await;
}

#[tokio::test]
async fn a_search_survives_kills_at_seeded_points() {
    survives_kills("run", Scene::job, 2).await;
}

#[tokio::test]
async fn a_search_of_every_kind_of_step_survives_kills_at_seeded_points() {
    survives_kills("run", |scene| scene.job().without("prompt").without("search"), 3).await;
}

#[tokio::test]
async fn a_kill_repeats_exactly_the_calls_in_flight() {
    let scene = Scene::new().await;
    scene.spawn_held("eval", 30).await.kill().await;
    assert_has(
        &scene.newest_run().await,
        json!({"state": "stopped", "reason": "interrupted", "cells": {"pending": ROWS - 30}}),
    );

    scene.provider.release();
    assert_has(&scene.json("eval").await, json!({"cells": {"correct": 20, "incorrect": 60}}));
    assert_eq!(scene.provider.calls(), ROWS + CONCURRENCY);
}

#[tokio::test]
async fn a_kill_within_a_step_keeps_the_replies_that_it_had() {
    let scene = Scene::new().await;
    scene.write_job(&scene.one_round());
    for step in [Step::Summary, Step::Rewrite] {
        scene.provider.hold(move |request| Step::of(request) == Some(step));
        let process = scene.spawn("run");
        scene.provider.wait_for(|traffic| traffic.held == 1).await;
        process.kill().await;
        scene.provider.wait_for(|traffic| traffic.held == 0).await;
    }
    scene.provider.release();
    let run = scene.json(&format!("resume {}", id(&scene.newest_run().await))).await;

    assert_eq!(by_round(&run, "score"), json!([0.5]));
    let calls = [Step::Bucket, Step::Summary, Step::Rewrite].map(|it| scene.requests_for(it).len());
    assert_eq!(calls, [3, 2, 2]);
    assert_eq!(run["usage"]["calls"], scene.provider.calls() - 2);
}

#[tokio::test]
async fn kills_before_the_first_call_leave_a_usable_folder() {
    let scene = Scene::new().await;
    scene.provider.hold_after(0);
    // Each life is a little longer, so that the kills sweep through the whole of starting up.
    let mut life = Duration::from_millis(5);
    while scene.provider.calls() == 0 {
        let process = scene.spawn("eval");
        tokio::time::sleep(life).await;
        let output = process.kill().await;
        assert_eq!(output.code, None, "{output}");
        life = life.mul_f64(1.25);
    }
    scene.provider.release();
    assert_has(&scene.json("eval").await, json!({"state": "completed", "usage": {"calls": ROWS}}));
    assert_eq!(scene.json("list").await.as_array().unwrap().len(), 1);
}
