//! Which jobs are the same, and what one run takes from another.

use lathe_tests::tickets::{self, PROMPT};
use serde_json::json;

use crate::scene::{CONCURRENCY, ROWS, SELECTION, Scene, TEST, TRAIN, assert_has};

#[tokio::test]
async fn a_finished_job_is_printed_without_a_call_whatever_its_settings() {
    let mut scene = Scene::new().await;
    scene.project.set_env("A_KEY", "secret");
    let first = scene.json("eval").await;
    scene.run("eval").await.exits(0).says("This job has run already");

    let job = scene.job().with("name", "renamed").with("model.api_key_env", "A_KEY");
    let job = job.with("model.rpm", 60).with("model.concurrency", 1).with("model.input_price", 1);
    assert_has(&scene.evaluate(job).await, json!({"id": first["id"], "name": "renamed"}));
    assert_eq!(scene.provider.calls(), ROWS);
}

#[tokio::test]
async fn the_same_rows_in_another_format_are_the_same_job() {
    let scene = Scene::new().await;
    scene.write("a.csv", "text,label\r\n#1,billing\r\n");
    scene.write_rows("b.jsonl", [json!({"text": "#1", "label": "billing"})]);
    let first = scene.json("eval --set dataset.path=a.csv").await;
    assert_eq!(scene.json("eval --set dataset.path=b.jsonl").await["id"], first["id"]);
}

#[tokio::test]
async fn a_changed_job_never_continues_an_old_run() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(8));
    scene.write_rows("more.jsonl", tickets::rows(9));
    scene.spawn_held("eval", 8 - CONCURRENCY).await.kill().await;
    scene.provider.release();
    let old = scene.newest_run().await;

    let changes = [
        ("prompt.text", json!(format!("Please. {PROMPT}")), 8, 0),
        ("model.name", json!("other"), 8, 0),
        ("model.temperature", json!(0.5), 8, 0),
        ("dataset.path", json!("more.jsonl"), 5, 4),
    ];
    for (key, value, calls, reused) in changes {
        let run = scene.evaluate(scene.job().with(key, value)).await;
        assert_ne!(run["id"], old["id"], "{key}");
        assert_has(&run["usage"], json!({"calls": calls, "reused": reused}));
    }
    assert_eq!(scene.json("list").await[4], old);
}

#[tokio::test]
async fn fresh_starts_another_run_that_reuses_nothing() {
    let scene = Scene::new().await;
    let first = scene.json("eval").await;
    let second = scene.json("eval --fresh").await;
    assert_ne!(second["id"], first["id"]);
    assert_has(&second["usage"], json!({"calls": ROWS, "reused": 0}));
    assert_eq!(scene.json("eval").await["id"], second["id"]);
}

#[tokio::test]
async fn another_search_reuses_all_but_the_test_and_counts_its_look() {
    let scene = Scene::new().await;
    assert_eq!(scene.optimise(scene.one_round()).await["test"]["looks"], 1);

    let second = scene.optimise(scene.one_round().with("search.patience", 9)).await;
    let usage = json!({"calls": 5 + 2 * TEST, "reused": 2 * SELECTION + TRAIN});
    assert_has(&second, json!({"usage": usage, "test": {"looks": 2}}));
    scene.run("run").await.exits(0).says("judged 2 searches, so it takes more to rule out luck");
}
