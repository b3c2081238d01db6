//! A verdict or a goal holds whatever the failed calls would have said, and however often it is tried.

use lathe_tests::{
    provider::{Request, Response},
    tickets::{self, Topic, optimizer::Step, row},
};
use serde_json::json;

use super::is_rewritten;
use crate::scene::{Scene, assert_has, goal, id};

/// Tickets up to 1,000 go as usual. On the later ones, `test` says whether the baseline or the
/// rewrite is right, or fails with `None`.
async fn tested_by(rows: usize, test: fn(usize, bool) -> Option<bool>) -> Scene {
    let scene = Scene::scripted(move |request: &Request| {
        let Some(ticket @ 1_001..) = Step::of(request).is_none().then(|| tickets::asked(request))
        else {
            return tickets::models(request);
        };
        match test(ticket - 1_001, is_rewritten(request)) {
            Some(is_right) => tickets::answer(request, Topic::of(ticket + usize::from(!is_right))),
            None => Response::error(400, "this row is not to my taste"),
        }
    })
    .await;
    scene.write_rows("test.jsonl", (1_001..).take(rows).map(row));
    scene.write_job(&scene.one_round().without("goal").with("dataset.test", "test.jsonl"));
    scene
}

#[tokio::test]
async fn rows_that_a_rewrite_makes_fail_count_against_it() {
    let scene = tested_by(400, |row, is_rewritten| match row {
        300..308 => Some(is_rewritten),
        ..300 if is_rewritten && row % 15 == 0 => None,
        _ => Some(row < 300),
    })
    .await;
    let run = scene.json("run").await;
    assert_has(
        &run["test"],
        json!({"rows": 400, "baseline": 0.75, "best": 0.72, "verdict": "inconclusive"}),
    );
    assert_eq!(run["result_version"], run["baseline"]["version"]);

    let diff = scene.run(&format!("diff {} --check", id(&run))).await.exits(3).says("Hold.");
    assert!(!diff.says("counts against the candidate").stdout.contains("resume"));
}

#[tokio::test]
async fn a_goal_is_met_only_if_it_would_be_with_the_failed_rows_wrong() {
    let scene = tested_by(100, |row, _| (row % 20 != 0).then_some(true)).await;
    let job = scene.job().with("dataset.path", "test.jsonl");
    let recall = |class| json!([{"metric": "recall", "class": class, "at_least": 0.99}]);
    for (goal, exit) in [
        (goal("accuracy", 0.99), 3),
        (goal("accuracy", 0.95), 0),
        (recall("billing"), 3),
        (recall("refund"), 0),
    ] {
        scene.write_job(&job.clone().with("goal", goal));
        scene.run("eval --check").await.exits(exit);
    }
}

#[tokio::test]
async fn a_check_that_could_not_fail_is_refused() {
    let scene = Scene::new().await;
    scene.write_job(&scene.job().without("goal"));
    for command in ["eval --check", "run --check"] {
        scene.run(command).await.exits(2).says("no [[goal]]");
    }
    assert_eq!(scene.provider.calls(), 0);
    let run = scene.json("eval").await;
    scene.run(&format!("watch {} --check", id(&run))).await.exits(2);
}

#[tokio::test]
async fn each_search_on_the_same_test_rows_needs_more_evidence() {
    // Seven fixed and none broken has a chance of 1 in 128.
    let scene = tested_by(60, |row, is_rewritten| Some(row >= 7 || is_rewritten)).await;
    let first = scene.json("run").await;
    assert_has(&first["test"], json!({"looks": 1, "confidence": 0.95, "verdict": "improved"}));
    let second = scene.json("run --fresh").await;
    assert_has(
        &second["test"],
        json!({"looks": 2, "confidence": 0.9875, "verdict": "inconclusive", "low": 0.0}),
    );
    for (run, exit) in [(first, 0), (second, 3)] {
        scene.run(&format!("diff {} --check", id(&run))).await.exits(exit);
    }
}
