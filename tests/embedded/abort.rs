//! `abort_on_error` in a search. The cluster's tests have its order across workers.

use lathe_tests::{
    provider::Response,
    tickets::{self, BILLING, TASK_MODEL},
};
use serde_json::json;

use crate::scene::{CONCURRENCY, Scene, assert_contains, assert_has};

#[tokio::test]
async fn a_failed_cell_fails_the_search_and_the_same_command_goes_on() {
    let scene = Scene::scripted(|request| {
        match request.model() == TASK_MODEL && request.transcript().contains(&BILLING.rule()) {
            true => Response::error(400, "Not this prompt"),
            false => tickets::models(request),
        }
    })
    .await;
    let job = scene.one_round().with("experiment.abort_on_error", true);
    scene.write_job(&job);
    let run = scene.run("run --json").await.exits(1).json();
    assert_has(&run, json!({"state": "failed", "reason": "cell_failed"}));
    assert_contains(&run["message"], "Not this prompt");
    let refused = scene.provider.calls() - run["usage"]["calls"].as_u64().unwrap() as usize;
    assert!((1..=CONCURRENCY).contains(&refused), "{refused}");

    scene.provider.answer_with(tickets::models);
    assert_has(&scene.optimise(job).await, json!({"id": run["id"], "test": {"best": 0.5}}));
}
