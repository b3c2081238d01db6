//! A server that refuses a parameter is adapted to before any row is scored, or stops the run.

use std::sync::Arc;

use lathe_tests::{
    project::Job,
    provider::{Provider, Request, Response},
    tickets::{self, BILLING},
    vendors::{self, any_part, openai_error},
};
use serde_json::json;

use super::{assert_usual_score, labelling, scene, warnings};
use crate::scene::{CONCURRENCY, ROWS, Scene, assert_contains, assert_has, by_round, id};

fn cold(job: Job) -> Job {
    job.with("model.temperature", 0)
}

fn refusing_temperature(request: &Request) -> Response {
    match request.body.get("temperature") {
        Some(_) => openai_error(400, "Only the default is supported.", Some("temperature"), None),
        None => tickets::models(request),
    }
}

/// The requests that held a row and were sent with a temperature.
fn cold_rows(provider: &Provider) -> Vec<Arc<Request>> {
    let is_cold = |request: &Arc<Request>| request.body.get("temperature").is_some();
    provider
        .requests()
        .into_iter()
        .filter(|request| is_cold(request) && !request.is_probe())
        .collect()
}

#[tokio::test]
async fn each_vendors_refusals_are_adapted_to_for_one_short_call_and_reported() {
    let vendors: [(_, Box<dyn vendors::Script>, _); 3] = [
        ("openai", Box::new(vendors::openai(any_part)), 2),
        ("azure", Box::new(vendors::azure(any_part)), 1),
        ("anthropic", Box::new(vendors::anthropic(any_part)), 1),
    ];
    for (provider, vendor, adaptations) in vendors {
        let scene = scene(vendor, |job| job).await;
        let root = scene.provider.url().replace("/v1", "");
        let job = scene.job().with("model.provider", provider).with("model.base_url", root);
        let job = job.with("model.api_key_env", "TEST_KEY").with("model.max_output_tokens", 64);
        scene.write_job(&cold(labelling(job)).with("prompt.system", "Be exact."));

        let run = scene.run("eval --json").await.exits(0).says("refuses a temperature").json();
        assert_usual_score(&run);
        assert_eq!(run["warnings"].as_array().unwrap().len(), adaptations, "{provider}: {run}");
        assert_eq!(run["usage"]["calls"], ROWS + 1, "{provider}");
        let last = scene.provider.requests().pop().unwrap();
        assert!(last.schema().is_some() && last.transcript().contains("Be exact."), "{last:?}");
    }
}

#[tokio::test]
async fn a_server_that_refuses_schemas_is_asked_for_json_or_in_words() {
    let no_format = |request: &Request| match request.format() {
        Some(_) => Response::error(400, "response_format is not supported."),
        None => any_part(request),
    };
    let ollama = |request: &Request| match request.schema() {
        Some(_) => Response::raw(500, json!({"error": "invalid JSON schema in format"})),
        None => any_part(request),
    };
    let json_mode = Some(json!({"type": "json_object"}));
    let servers: [(Box<dyn vendors::Script>, _); 3] = [
        (Box::new(vendors::deepseek(any_part)), json_mode.clone()),
        (Box::new(ollama), json_mode),
        (Box::new(no_format), None),
    ];
    for (server, format) in servers {
        let scene = scene(server, labelling).await;
        let run = scene.json("eval").await;
        assert!(warnings(&run).contains("refuses a JSON schema"), "{run}");
        assert_has(&run, json!({"cells": {"failed": 0}, "usage": {"calls": ROWS + 1}}));
        assert_eq!(scene.provider.requests().pop().unwrap().format(), format.as_ref());
    }
}

#[tokio::test]
async fn a_gateway_that_names_no_parameter_is_adapted_to_all_the_same() {
    let script = |request: &Request| match request.body.get("temperature") {
        Some(_) => Response::error(400, "Bad request"),
        None => tickets::models(request),
    };
    let scene = scene(script, |job| cold(labelling(job))).await;
    assert_usual_score(&scene.json("eval").await);
    assert!(scene.provider.requests().pop().unwrap().schema().is_some());
}

#[tokio::test]
async fn what_was_really_sent_is_part_of_a_calls_identity() {
    let scene = scene(refusing_temperature, cold).await;
    let adapted = scene.json("eval").await;
    let (calls, other_job) = (scene.provider.calls(), "--set dataset.seed=1");

    // Another job starts from the same adaptation, and so finds the replies.
    assert_eq!(scene.json(&format!("plan --eval {other_job}")).await["cells_stored"], ROWS);
    let again = scene.json(&format!("eval {other_job}")).await;
    assert!(warnings(&again).contains("refuses a temperature"), "{again}");
    assert_eq!(scene.provider.calls(), calls);

    // Once the server takes a temperature, they are no answers to requests that have one.
    scene.provider.answer_with(tickets::models);
    let before = cold_rows(&scene.provider).len();
    scene.write_rows("one.jsonl", tickets::rows(1));
    scene.json("eval --fresh --set dataset.path=one.jsonl").await;
    let unadapted = scene.json("eval --set dataset.seed=2").await;
    assert_eq!(cold_rows(&scene.provider).len() - before, ROWS);

    let diff = format!("diff {} {}", id(&adapted), id(&unadapted));
    scene.run(&diff).await.exits(2).says("took different requests");
}

#[tokio::test]
async fn both_sides_of_a_search_are_asked_alike_across_a_kill() {
    let scene = Scene::scripted(refusing_temperature).await;
    scene.write_job(&cold(scene.one_round()));
    scene.provider.hold(|request| {
        request.model() == tickets::TASK_MODEL && request.question().contains(&BILLING.rule())
    });
    let search = scene.spawn("run");
    scene.provider.wait_for(|traffic| traffic.held == CONCURRENCY).await;
    search.kill().await;
    scene.provider.release();

    let refused = cold_rows(&scene.provider).len();
    let run = scene.json("run").await;
    assert_has(&run, json!({"baseline": {"score": 0.25}, "best": {"score": 0.5}}));
    assert_eq!(cold_rows(&scene.provider).len(), refused);
}

#[tokio::test]
async fn a_server_that_begins_to_refuse_after_rows_are_scored_stops_the_run() {
    let script = |request: &Request| match request.number {
        ..=10 => tickets::models(request),
        _ => refusing_temperature(request),
    };
    let scene = scene(script, cold).await;
    let run = scene.run("eval --json").await.exits(4).json();
    assert_has(&run, json!({"reason": "configuration", "cells": {"pending": ROWS - 10}}));
    assert_contains(&run["message"], "--fresh");
    assert_usual_score(&scene.json("eval --fresh").await);
}

#[tokio::test]
async fn a_candidate_whose_own_schema_is_refused_is_not_measured_without_it() {
    let script = |request: &Request| match request.schema() {
        Some(schema) if schema["properties"].get("why").is_some() => {
            openai_error(400, "Invalid schema.", Some("response_format"), None)
        }
        Some(schema) if schema["properties"].get("newOutputSchema").is_some() => {
            let mut rewrite = tickets::optimizer::reply(request);
            let field = |key| json!({"key": key, "type": "string", "isJudgment": key == "label"});
            rewrite["newOutputSchema"] = json!([field("why"), field("label")]);
            Response::json(rewrite)
        }
        _ => tickets::models(request),
    };
    let scene = Scene::scripted(script).await;
    let run = scene.optimise(labelling(scene.one_round())).await;
    assert_eq!(by_round(&run, "standing"), json!(["failed"]));
    let rows = scene.requests_to(tickets::TASK_MODEL);
    assert!(rows.iter().all(|request| request.is_probe() || request.schema().is_some()));
}

#[tokio::test]
async fn the_optimizers_refused_schema_costs_the_task_model_nothing() {
    let scene = Scene::scripted(|request| match request.schema() {
        Some(schema) if schema["properties"].get("prompt").is_some() => {
            Response::error(400, "Invalid schema.")
        }
        _ => any_part(request),
    })
    .await;
    // One model plays both parts.
    let run = scene.optimise(labelling(scene.one_round()).without("optimizer")).await;
    assert_has(&run, json!({"best": {"score": 0.5}}));
    assert!(scene.provider.requests().pop().unwrap().schema().is_some());
}

#[tokio::test]
async fn a_parameter_that_every_request_has_refused_stops_the_run_within_a_few_calls() {
    let silent = |request: &Request| match request.body.get("top_p") {
        Some(_) => Response::error(400, "Bad request"),
        None => any_part(request),
    };
    let servers: [Box<dyn vendors::Script>; 2] =
        [Box::new(vendors::openai(any_part)), Box::new(silent)];
    for server in servers {
        let scene = scene(server, |job| job.with("model.extra_body", json!({"top_p": 0.5}))).await;
        scene.write_rows(tickets::FILE, tickets::rows(400));
        let run = scene.run("eval --json").await.exits(4).json();
        assert_eq!(run["reason"], "configuration");
        assert_contains(&run["message"], "whatever the row");
        assert!(scene.provider.calls() <= 4 * CONCURRENCY, "{} calls", scene.provider.calls());
    }
}

#[tokio::test]
async fn a_cap_that_is_too_large_is_not_sent_under_a_name_that_the_server_ignores() {
    let script = |request: &Request| match request.body.get("max_tokens") {
        Some(_) => openai_error(400, "max_tokens is too large: 9000.", Some("max_tokens"), None),
        None => any_part(request),
    };
    let scene = scene(script, |job| job.with("model.max_output_tokens", 9_000)).await;
    scene.run("eval").await.exits(4).says("max_tokens is too large");
}

#[tokio::test]
async fn rows_that_are_all_rejected_for_their_content_stop_a_large_run_early() {
    let script = |request: &Request| match request.is_probe() {
        true => any_part(request),
        false => Response::error(400, "This model cannot read that."),
    };
    let scene = scene(script, |job| job).await;
    scene.write_rows(tickets::FILE, tickets::rows(2_000));
    scene.run("eval").await.exits(4).says("answered none");
    assert!(scene.provider.calls() < 200, "{} calls", scene.provider.calls());
}
