//! A limit on the size of files stands in for a full disk, since any user can set one.

use std::fs;

use lathe_tests::{
    project::{Output, Process},
    provider::Response,
    tickets,
    wait::eventually,
};
use serde_json::json;

use super::assert_fails;
use crate::{
    crashes::findings,
    scene::{CONCURRENCY, ROWS, Scene, assert_has, id},
};

/// No file can grow past so many KiB.
fn spawn_within(scene: &Scene, room: usize, arguments: &str) -> Process {
    scene.spawn_from(&format!("trap '' XFSZ; ulimit -f {}; exec \"$@\"", 2 * room), arguments)
}

async fn run_within(scene: &Scene, room: usize, arguments: &str) -> Output {
    spawn_within(scene, room, arguments).finish().await
}

#[track_caller]
fn assert_full(output: Output) {
    assert_fails(output, "the disk is full", "make room");
}

/// Its replies come to 4 MB.
async fn talkative() -> Scene {
    Scene::scripted(|_| Response::text("word ".repeat(10_000))).await
}

#[tokio::test]
async fn an_upload_that_fills_the_disk_leaves_no_dataset_and_buys_nothing() {
    let scene = Scene::new().await;
    let padded = tickets::rows(ROWS).map(|mut row| {
        row["note"] = "word ".repeat(10_000).into();
        row
    });
    scene.write_rows(tickets::FILE, padded);
    assert_full(run_within(&scene, 2_000, "eval").await);
    assert_eq!((scene.json("dataset list").await, scene.provider.calls()), (json!([]), 0));
    assert_has(&scene.json("eval").await, json!({"cells": {"correct": 20, "incorrect": 60}}));
}

#[tokio::test]
async fn a_run_that_fills_the_disk_stops_buying_and_later_repeats_only_its_calls_in_flight() {
    let scene = talkative().await;
    assert_full(run_within(&scene, 2_000, "eval").await.says("stopped: interrupted"));
    let run = scene.newest_run().await;
    assert_has(&run, json!({"state": "stopped", "reason": "interrupted"}));
    let kept = run["usage"]["calls"].as_u64().unwrap() as usize;
    scene.provider.wait_for(|traffic| traffic.in_flight == 0).await;
    let lost = scene.provider.calls() - kept;
    assert!(kept > 0 && lost <= CONCURRENCY, "{kept} were kept and {lost} lost");

    assert_has(&scene.json("eval").await, json!({"id": id(&run), "usage": {"calls": ROWS}}));
    assert_eq!(scene.provider.calls(), ROWS + lost);
}

#[tokio::test]
async fn wherever_the_disk_fills_a_search_says_so_and_goes_on_to_the_same_result() {
    let (calm, scene) = (Scene::new().await, Scene::new().await);
    let undisturbed = calm.optimise(calm.one_round()).await;
    scene.write_job(&scene.one_round());
    // Each life has a little more room, so that the writes which fail are of every kind.
    let (mut room, mut failures) = (4, 0);
    let run = loop {
        match run_within(&scene, room, "run --json").await {
            output if output.code == Some(0) => break output.json(),
            output => assert_full(output),
        }
        failures += usize::from(scene.provider.calls() > 0);
        room += room / 4;
    };
    assert_eq!(findings(&run), findings(&undisturbed));
    let repeated = scene.provider.calls() - calm.provider.calls();
    assert!(failures > 0 && repeated <= failures * CONCURRENCY, "{repeated} in {failures}");
}

#[tokio::test]
async fn a_server_keeps_its_paid_replies_and_buys_no_more_while_the_disk_is_full() {
    let scene = talkative().await;
    let address = format!("127.0.0.1:{}", lathe_tests::services::free_port());
    let server = spawn_within(&scene, 2_000, &format!("serve --listen {address}"));
    let run = scene.json(&format!("eval --detach --server {address}")).await;
    server.wait_for_stderr("the disk is full").await;
    let show = format!("show {} --server {address}", id(&run));
    eventually("every slot to hold a reply", async || {
        let kept = scene.json(&show).await["usage"]["calls"].as_u64()? as usize;
        (scene.provider.calls() == kept + CONCURRENCY).then_some(())
    })
    .await;
    assert_eq!(server.kill().await.code, None);

    assert_has(&scene.json("eval").await, json!({"usage": {"calls": ROWS}}));
    assert_eq!(scene.provider.calls(), ROWS + CONCURRENCY);
}

#[tokio::test]
async fn an_export_that_is_cut_short_fails_and_a_report_is_whole_or_as_it_was() {
    let scene = Scene::scripted(|_| Response::text("word ".repeat(400))).await;
    let run = scene.json("eval").await;
    for format in ["csv", "jsonl", "calls"] {
        let output =
            run_within(&scene, 40, &format!("export {} --format {format}", id(&run))).await;
        assert_fails(output, "the output is cut short", "make room");
    }

    fs::create_dir(scene.path("out")).unwrap();
    scene.write("out/report.html", "The last one.");
    let output =
        run_within(&scene, 40, &format!("report {} --out out/report.html", id(&run))).await;
    assert_fails(output, "cannot write out/report.html", "make room");
    assert_eq!(scene.read("out/report.html"), "The last one.");
    assert_eq!(fs::read_dir(scene.path("out")).unwrap().count(), 1);
}
