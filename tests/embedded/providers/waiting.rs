//! A run outlasts a provider that is overloaded or throttles it, and says that it waits.
//!
//! Here the trouble lasts seconds. The tests of `lathe-llm` play minutes of it on a virtual clock.

use std::time::Duration;

use lathe_tests::{
    provider::{Request, Response},
    tickets,
    vendors::{anthropic_error, any_part},
    wait::eventually,
};
use serde_json::{Value, json};

use super::{assert_stopped, assert_usual_score, on_anthropic, scene};
use crate::scene::{ROWS, assert_contains, assert_has};

fn gemini_limit(quota: &str, delay: &str) -> Response {
    let details = json!([
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]);
    let error = json!({"code": 429, "message": "You exceeded your current quota.", "status": "RESOURCE_EXHAUSTED", "details": details});
    Response::raw(429, json!([{"error": error}]))
}

#[tokio::test]
async fn an_overload_is_waited_out_at_no_cost_and_the_run_says_so() {
    let priced = |job| on_anthropic(job).with("model.input_price", 1).with("model.output_price", 1);
    let scene =
        scene(|_| anthropic_error(529, "Overloaded"), |job| priced(job).with("model.retries", 0))
            .await;
    let eval = scene.spawn("eval --json");
    eval.wait_for_stderr("Waiting, since apprentice").await;
    let waiting = eventually("a wait", async || {
        Some(scene.newest_run().await["waiting"].take()).filter(Value::is_string)
    });
    assert_contains(&waiting.await, "HTTP 529: Overloaded");

    scene.provider.answer_with(any_part);
    let run = eval.finish().await.exits(0).json();
    assert_usual_score(&run);
    assert_has(&run, json!({"waiting": null, "usage": {"calls": ROWS, "unanswered": 0}}));
}

#[tokio::test]
async fn an_overload_that_lasts_past_max_wait_seconds_stops_the_run() {
    let scene =
        scene(|_| anthropic_error(529, "Overloaded"), |job| job.with("model.max_wait_seconds", 1))
            .await;
    assert_stopped(scene.run("eval --json").await.says("max_wait_seconds"), "outage", 0);
}

#[tokio::test]
async fn geminis_wait_is_kept_and_its_daily_limit_stops_the_run() {
    let script = |request: &Request| match request.number {
        2 => gemini_limit("GenerateRequestsPerMinutePerProjectPerModel", "1.5s"),
        _ => any_part(request),
    };
    let scene = scene(script, |job| job.with("model.concurrency", 1)).await;
    scene.write_rows(tickets::FILE, tickets::rows(4));
    assert_has(&scene.json("eval").await, json!({"cells": {"failed": 0}}));
    let requests = scene.provider.requests();
    assert!(requests[2].arrived - requests[1].arrived >= Duration::from_millis(1_500));

    scene.write_rows(tickets::FILE, tickets::rows(ROWS));
    scene.provider.answer_with(|_| gemini_limit("GenerateRequestsPerDayPerProjectPerModel", "9s"));
    assert_stopped(scene.run("eval --fresh --json").await, "quota", 0);
}
