//! A provider's trouble never turns into a score.

use std::{
    fs,
    time::{Duration, Instant},
};

use lathe_tests::{
    provider::{Request, Response},
    services::free_port,
    tickets::{self, OPTIMIZER, optimizer::Step},
    wait::eventually,
};
use serde_json::{Value, json};

use crate::scene::{CONCURRENCY, ROWS, Scene, assert_contains, assert_has, by_round, id};

const KEY: &str = "sk-live-0123456789abcdef";

/// A provider that answers the tickets of some numbers with an error.
fn failing(status: u16, is_bad: fn(usize) -> bool) -> impl Fn(&Request) -> Response {
    move |request| match is_bad(tickets::asked(request)) {
        true => Response::error(status, "This one is trouble."),
        false => tickets::models(request),
    }
}

#[track_caller]
fn assert_unscored(run: &Value, reason: &str) {
    let cells = json!({"pending": ROWS});
    let metrics = json!({"accuracy": null});
    assert_has(
        run,
        json!({"state": "stopped", "reason": reason, "cells": cells, "metrics": metrics}),
    );
}

#[tokio::test]
async fn an_unreachable_server_stops_the_run() {
    let scene = Scene::new().await;
    let url = format!("http://127.0.0.1:{}", free_port());
    scene.write_job(&scene.job().with("model.base_url", url.as_str()).with("model.retries", 1));
    let run = scene.run("eval --json").await.exits(4).says("cannot connect").json();
    assert_unscored(&run, "outage");
    assert_contains(&run["message"], &url);
}

#[tokio::test]
async fn an_outage_stops_the_run_and_the_same_command_finishes_it() {
    let scene = Scene::scripted(failing(502, |_| true)).await;
    scene.write_job(&scene.job().with("model.retries", 1));
    for _ in 0..2 {
        let run = scene.run("eval --json").await.exits(4).says("This one is trouble.").json();
        assert_unscored(&run, "outage");
    }
    scene.provider.answer_with(tickets::models);
    assert_has(&scene.json("eval").await, json!({"cells": {"correct": 20, "failed": 0}}));
}

#[tokio::test]
async fn a_bad_key_stops_the_run_and_is_never_shown_or_stored() {
    let mut scene = Scene::scripted(|request| match request.header("authorization").unwrap() {
        "Bearer sk-good" => tickets::models(request),
        other => Response::error(401, &format!("Incorrect API key provided: {other}.")),
    })
    .await;
    scene.write_job(&scene.job().with("model.api_key_env", "THE_KEY"));
    scene.project.set_env("THE_KEY", KEY);
    scene.project.set_env("LATHE_LOG", "trace");

    let output = scene.run("eval --json").await.exits(4).says("Incorrect API key provided");
    assert_unscored(&output.json(), "configuration");
    assert!(!output.to_string().contains(KEY));
    let files = fs::read_dir(scene.path(".lathe")).unwrap().map(|entry| entry.unwrap().path());
    let stored: Vec<_> = files.filter_map(|path| fs::read(path).ok()).flatten().collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("Incorrect API key provided") && !stored.contains(KEY));

    scene.project.set_env("THE_KEY", "sk-good");
    scene.project.set_env("LATHE_LOG", "warn");
    assert_eq!(scene.json("eval").await["id"], output.json()["id"]);
}

#[tokio::test]
async fn a_spent_quota_stops_the_run_without_trying_every_row() {
    let body = json!({"error": {"message": "Out of credit.", "code": "insufficient_quota"}});
    let scene = Scene::scripted(move |_| Response::raw(429, &body)).await;
    assert_unscored(
        &scene.run("eval --json").await.exits(4).says("Out of credit.").json(),
        "quota",
    );
    assert!(scene.provider.calls() <= CONCURRENCY, "{} calls", scene.provider.calls());
}

#[tokio::test]
async fn a_vendors_key_goes_to_no_other_server() {
    let mut scene = Scene::new().await;
    scene.project.set_env("OPENAI_API_KEY", KEY);
    scene.write_rows(tickets::FILE, tickets::rows(1));
    scene.json("eval").await;
    assert_eq!(scene.provider.requests()[0].header("authorization"), None);
}

#[tokio::test]
async fn retry_after_pauses_every_call_and_uses_no_attempt() {
    let scene = Scene::scripted(|request| match request.number {
        3 => Response::error(429, "Slow down.").header("retry-after", "1"),
        _ => tickets::models(request),
    })
    .await;
    scene.write_rows(tickets::FILE, tickets::rows(8));
    let run =
        scene.evaluate(scene.job().with("model.retries", 0).with("model.concurrency", 1)).await;
    assert_has(&run, json!({"cells": {"failed": 0}, "usage": {"calls": 8}}));

    let requests = scene.provider.requests();
    assert_eq!(requests.len(), 8 + 1);
    assert!(requests[3].arrived - requests[2].arrived >= Duration::from_secs(1));
}

#[tokio::test]
async fn rpm_paces_the_calls() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(30));
    let started = Instant::now();
    scene.evaluate(scene.job().with("model.rpm", 600)).await;
    // Ten a second, after a first second's worth at once.
    assert!(scene.provider.requests()[29].arrived - started >= Duration::from_secs(2));
}

#[tokio::test]
async fn a_passing_error_is_retried() {
    let scene = Scene::scripted(|request| match request.number {
        1 => Response::raw(502, "<html>Bad gateway</html>"),
        2 => Response::raw(200, "{\"choices\": ["),
        _ => tickets::models(request),
    })
    .await;
    assert_has(
        &scene.json("eval").await,
        json!({"cells": {"failed": 0}, "usage": {"calls": ROWS}}),
    );
    assert_eq!(scene.provider.calls(), ROWS + 2);
}

#[tokio::test]
async fn a_poisoned_row_fails_alone_and_resume_sends_only_it_again() {
    let scene = Scene::scripted(failing(500, |ticket| ticket == 1)).await;
    let run = scene.evaluate(scene.job().with("model.retries", 1)).await;
    let metrics = json!({"accuracy": 20.0 / 79.0});
    assert_has(&run, json!({"cells": {"failed": 1}, "coverage": 79.0 / 80.0, "metrics": metrics}));
    assert_contains(&scene.cells(&run).await[0]["cause"], "This one is trouble.");
    assert_eq!(scene.provider.calls(), ROWS + 1);

    let again = scene.json(&format!("resume {}", id(&run))).await;
    assert_has(&again, json!({"state": "completed", "cells": {"failed": 1}}));
    assert_eq!(scene.provider.calls(), ROWS + 1 + 2);

    scene.provider.answer_with(tickets::models);
    let run = scene.json(&format!("resume {}", id(&run))).await;
    assert_has(&run, json!({"cells": {"failed": 0}, "metrics": {"accuracy": 0.25}}));
    assert_eq!(scene.provider.calls(), ROWS + 1 + 2 + 1);
}

#[tokio::test]
async fn a_poisoned_row_that_comes_last_stops_the_run_only_once() {
    let scene = Scene::scripted(failing(500, |ticket| ticket == 20)).await;
    scene.write_rows(tickets::FILE, tickets::rows(20));
    scene.provider.hold(|request| tickets::asked(request) == 20);
    scene.write_job(&scene.job().with("model.retries", 0));
    let process = scene.spawn("eval --json");
    scene.provider.wait_for(|traffic| traffic.held == 1).await;
    let is_last = async || (scene.newest_run().await["cells"]["pending"] == 1).then_some(());
    eventually("the other rows", is_last).await;
    scene.provider.release();

    assert_eq!(process.finish().await.exits(4).json()["reason"], "outage");
    assert_has(&scene.json("eval").await, json!({"state": "completed", "cells": {"failed": 1}}));
}

#[tokio::test]
async fn low_coverage_stops_a_search_before_it_decides_anything() {
    let scene = Scene::scripted(failing(422, |ticket| ticket % 4 == 1)).await;
    scene.write_job(&scene.one_round());
    let run = scene.run("run --json").await.exits(4).json();
    assert_has(&run, json!({"state": "stopped", "reason": "low_coverage", "baseline": null}));
    assert_contains(&run["message"], "6 of 24 rows failed");

    scene.provider.answer_with(tickets::models);
    let run = scene.json("run").await;
    assert_has(&run, json!({"baseline": {"score": 0.25}, "best": {"score": 0.5}}));
    assert_eq!(run["usage"]["calls"], scene.provider.calls() - 6);
}

#[tokio::test]
async fn a_baseline_whose_calls_all_fail_fails_the_search_until_it_is_resumed() {
    let scene = Scene::scripted(failing(422, |ticket| ticket > 0)).await;
    scene.write_job(&scene.one_round());
    let run = scene.run("run --json").await.exits(1).says("This one is trouble.").json();
    assert_has(&run, json!({"state": "failed", "reason": "all_rows_failed"}));

    scene.provider.answer_with(tickets::models);
    assert_has(&scene.json("run").await, json!({"id": run["id"], "best": {"score": 0.5}}));
}

#[tokio::test]
async fn a_candidate_whose_calls_all_fail_only_uses_up_its_round() {
    let scene = Scene::scripted(|request| match Step::of(request) {
        None if request.question().contains(&tickets::BILLING.rule()) => {
            Response::error(422, "No.")
        }
        _ => tickets::models(request),
    })
    .await;
    let run = scene.optimise(scene.one_round()).await;
    assert_eq!(by_round(&run, "standing"), json!(["failed"]));
    assert_has(&run, json!({"reason": "max_rounds", "test": {"verdict": "unchanged"}}));
}

#[tokio::test]
async fn an_optimizer_that_is_away_stops_the_search_with_its_baseline_kept() {
    let scene = Scene::scripted(|request| match request.model() {
        OPTIMIZER => Response::error(404, "The model `master` does not exist."),
        _ => tickets::models(request),
    })
    .await;
    scene.write_job(&scene.one_round());
    let run = scene.run("run --json").await.exits(4).says("does not exist").json();
    assert_has(&run, json!({"reason": "configuration", "best": {"round": 0}}));

    scene.provider.answer_with(tickets::models);
    assert_eq!(by_round(&scene.json("run").await, "score"), json!([0.5]));
}

#[tokio::test]
async fn a_job_whose_requests_never_fit_fails_with_the_providers_words() {
    let scene = Scene::scripted(|_| Response::error(400, "The maximum context length is 8.")).await;
    let run = scene.run("eval --json").await.exits(1).says("context length is 8").json();
    assert_eq!(run["reason"], "all_rows_failed");
}
