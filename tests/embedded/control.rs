//! Ctrl-C, and several processes on one data folder.

use lathe_tests::{project::Process, wait::eventually};
use serde_json::{Value, json};

use crate::scene::{
    CONCURRENCY, ROWS, SELECTION, Scene, TEST, TRAIN, assert_has, by_round, each, id,
};

/// The calls before round 1 measures its candidate.
const UNTIL_THE_CANDIDATE: usize = SELECTION + TRAIN + 5;
const ONE_ROUND: usize = UNTIL_THE_CANDIDATE + SELECTION + 2 * TEST;

/// Starts a command that follows a run, and returns once it does.
async fn join(scene: &Scene, arguments: &str) -> Process {
    let process = scene.spawn(arguments);
    process.wait_for_stderr("expect").await;
    process
}

async fn wait_for_run(scene: &Scene, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
    eventually(what, async || Some(scene.newest_run().await).filter(&condition)).await
}

/// A search of one round, held while it measures its candidate.
async fn held_search() -> (Scene, Process, Value) {
    let scene = Scene::new().await;
    scene.write_job(&scene.one_round());
    let process = scene.spawn_held("run --json", UNTIL_THE_CANDIDATE + 8).await;
    let run = scene.newest_run().await;
    (scene, process, run)
}

#[tokio::test]
async fn ctrl_c_keeps_the_calls_in_flight_and_prints_the_best_so_far() {
    let scene = Scene::new().await;
    let in_round_2 = UNTIL_THE_CANDIDATE + SELECTION + 10;
    let process = scene.spawn_held("run", in_round_2).await;
    process.interrupt();
    process.wait_for_stderr("Stopping").await;
    scene.provider.release();
    let output = process.finish().await.exits(130);
    output.says("The best prompt so far, from round 1").says("lathe resume");

    let paid = in_round_2 + CONCURRENCY;
    assert_eq!(scene.provider.calls(), paid);
    let stopped = json!({"state": "stopped", "reason": "interrupted", "usage": {"calls": paid}});
    assert_has(&scene.newest_run().await, stopped);

    let run = scene.json("run").await;
    assert_has(&run, json!({"reason": "goals_met", "usage": {"calls": scene.provider.calls()}}));
}

#[tokio::test]
async fn a_second_ctrl_c_does_not_wait_for_them() {
    let scene = Scene::new().await;
    let process = scene.spawn_held("eval --json", 10).await;
    process.interrupt();
    wait_for_run(&scene, "the stop", |run| run["state"] == "stopped").await;
    process.interrupt();
    let run = process.finish().await.exits(130).json();
    assert_has(&run, json!({"state": "stopped", "reason": "interrupted"}));

    scene.provider.release();
    assert_has(&scene.json("eval").await, json!({"id": run["id"], "usage": {"calls": ROWS}}));
    assert_eq!(scene.provider.calls(), ROWS + CONCURRENCY);
}

#[tokio::test]
async fn a_run_resumed_while_ctrl_c_drains_it_changes_hands() {
    let scene = Scene::new().await;
    let leaving = scene.spawn_held("eval", 10).await;
    leaving.interrupt();
    wait_for_run(&scene, "the stop", |run| run["state"] == "stopped").await;
    let successor = join(&scene, "eval --json").await;
    scene.provider.release();

    leaving.finish().await.exits(130);
    assert_eq!(successor.finish().await.exits(0).json()["usage"]["calls"], ROWS);
    assert_eq!(scene.provider.calls(), ROWS);
}

#[tokio::test]
async fn stop_from_another_process_reaches_children_and_watchers() {
    let scene = Scene::new().await;
    scene.write_job(&scene.one_round().with("model.concurrency", 1));
    scene.provider.hold_after(UNTIL_THE_CANDIDATE);
    let process = scene.spawn("run --json");
    scene.provider.wait_for(|traffic| traffic.held == 1).await;
    let run = wait_for_run(&scene, "both tasks", |run| run["active_tasks"] == 2).await;
    let watcher = join(&scene, &format!("watch {} --json", &id(&run)[..6])).await;

    let stopped = scene.json(&format!("stop {}", id(&run))).await;
    assert_eq!(each(&stopped["children"], "/state"), json!(["completed", "completed", "stopped"]));
    // The task with no call in flight is handed back as soon as its worker hears.
    wait_for_run(&scene, "the worker to hear", |run| run["active_tasks"] == 1).await;
    scene.provider.release();

    let paid = UNTIL_THE_CANDIDATE + 1;
    for follower in [process, watcher] {
        let seen = follower.finish().await.exits(4).json();
        assert_has(&seen, json!({"state": "stopped", "reason": "user", "usage": {"calls": paid}}));
    }
    assert_eq!(scene.provider.calls(), paid);
    scene.run(&format!("stop {}", id(&run))).await.exits(2).says("the run is stopped");

    let resumed = scene.json(&format!("resume {}", id(&run))).await;
    assert_has(&resumed, json!({"state": "completed", "best": {"score": 0.5}}));
    assert_eq!(scene.provider.calls(), ONE_ROUND);
    scene.run(&format!("resume {}", id(&run))).await.exits(2).says("the run is completed");
}

#[tokio::test]
async fn stopping_a_child_stops_its_search_and_resuming_it_finishes_both() {
    let (scene, process, run) = held_search().await;
    let child = id(&run["children"][2]);
    scene.json(&format!("stop {child}")).await;
    scene.provider.release();
    process.finish().await.exits(4);

    let resumed = scene.json(&format!("resume {child}")).await;
    assert_has(&resumed, json!({"id": run["id"], "state": "completed", "best": {"score": 0.5}}));
    assert_eq!(scene.provider.calls(), ONE_ROUND);
}

#[tokio::test]
async fn cancel_drops_the_calls_in_flight_and_is_final() {
    let (scene, process, run) = held_search().await;
    scene.json(&format!("cancel {}", id(&run))).await;

    let cancelled = process.finish().await.exits(1).json();
    assert_has(&cancelled, json!({"state": "cancelled", "reason": "user", "best": {"round": 0}}));
    assert_eq!(cancelled["children"][2]["state"], "cancelled");
    assert_eq!(scene.provider.calls(), UNTIL_THE_CANDIDATE + 8 + CONCURRENCY);
    scene.run(&format!("resume {}", id(&run))).await.exits(2).says("the run is cancelled");

    scene.provider.release();
    let anew = scene.json("run").await;
    assert_ne!(anew["id"], run["id"]);
    assert_eq!(anew["usage"]["reused"], SELECTION + TRAIN + 8);
}

#[tokio::test]
async fn cancelling_a_rounds_experiment_uses_up_that_round() {
    let (scene, process, run) = held_search().await;
    scene.json(&format!("cancel {}", id(&run["children"][2]))).await;
    scene.provider.release();

    let run = process.finish().await.exits(0).json();
    assert_has(&run, json!({"reason": "max_rounds", "best": {"round": 0}}));
    assert_eq!(by_round(&run, "standing"), json!(["failed"]));
}

#[tokio::test]
async fn cancelling_the_baseline_cancels_the_search() {
    let scene = Scene::new().await;
    let process = scene.spawn_held("run --json", 0).await;
    scene.json(&format!("cancel {}", id(&scene.newest_run().await["children"][0]))).await;
    assert_has(
        &process.finish().await.exits(1).json(),
        json!({"state": "cancelled", "best": null}),
    );
}

#[tokio::test]
async fn ctrl_c_in_a_watcher_leaves_the_run_alone() {
    let (scene, process, run) = held_search().await;
    let watcher = join(&scene, &format!("watch {} --json", id(&run))).await;
    watcher.interrupt();
    assert_eq!(watcher.finish().await.exits(130).json()["state"], "running");
    scene.provider.release();
    process.finish().await.exits(0);
}

#[tokio::test]
async fn a_watcher_does_not_drive_a_run_whose_process_has_died() {
    let (scene, process, run) = held_search().await;
    let watcher = join(&scene, &format!("watch {} --json", id(&run))).await;
    process.kill().await;
    assert_eq!(watcher.finish().await.exits(4).json()["reason"], "interrupted");
}

#[tokio::test]
async fn the_same_job_started_together_pays_once() {
    let scene = Scene::new().await;
    scene.write_job(&scene.one_round());
    let mut ids = Vec::new();
    for process in [(); 3].map(|()| scene.spawn("run --json")) {
        ids.push(process.finish().await.exits(0).json()["id"].take());
    }
    assert_eq!(ids, vec![scene.newest_run().await["id"].take(); 3]);
    assert_eq!(scene.provider.calls(), ONE_ROUND);
}

#[tokio::test]
async fn the_second_takes_over_when_the_first_is_killed() {
    let (scene, first, run) = held_search().await;
    let second = join(&scene, "run --json").await;
    assert_eq!(scene.provider.traffic().held, CONCURRENCY);
    first.kill().await;
    scene.provider.release();

    let finished = second.finish().await.exits(0).json();
    assert_has(&finished, json!({"id": run["id"], "usage": {"calls": ONE_ROUND}}));
    assert_eq!(scene.provider.calls(), ONE_ROUND + CONCURRENCY);
}

#[tokio::test]
async fn a_process_drives_only_its_own_run() {
    let scene = Scene::new().await;
    scene.spawn_held("eval", 10).await.kill().await;
    scene.provider.release();
    scene.json("eval --set model.name=other").await;

    let runs = json!([{"state": "completed"}, {"state": "stopped", "usage": {"calls": 10}}]);
    assert_has(&scene.json("list").await, runs);
    assert_eq!(scene.provider.calls(), 10 + CONCURRENCY + ROWS);
}
