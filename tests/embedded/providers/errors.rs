//! One row's error changes no other row and no other job.

use lathe_tests::{
    project::Job,
    provider::{Request, Response},
    tickets,
    vendors::{self, THINKER, anthropic_error, any_part, openai_error},
};
use serde_json::{Value, json};

use super::{assert_stopped, cells, labelling, on_anthropic, scene, warnings};
use crate::scene::{ROWS, assert_contains, assert_has};

const TRIGGERS: [&str; 12] = [
    "my credit balance is too low",
    "temperature in Oslo",
    "database schema",
    "moderation",
    "content_filter",
    "insufficient_quota",
    "the prompt is too long",
    "maximum context length",
    "max_tokens is not supported",
    "invalid_api_key",
    "response_format json_object",
    "rate_limit_exceeded",
];

/// A server that answers ticket 4, which the model would get right, with an error.
fn failing_one(error: Response) -> impl Fn(&Request) -> Response {
    move |request| if tickets::asked(request) == 4 { error.clone() } else { any_part(request) }
}

fn demanding(job: Job) -> Job {
    labelling(job).with("model.temperature", 0).with("model.max_output_tokens", 64)
}

/// What the requests hold beside their messages, each way once.
fn parameters(requests: &[std::sync::Arc<Request>]) -> Vec<Value> {
    let mut all: Vec<_> = requests.iter().map(|request| request.body.clone()).collect();
    all.iter_mut().for_each(|body| body["messages"] = Value::Null);
    all.dedup();
    all
}

#[tokio::test]
async fn a_row_that_a_gateway_quotes_fails_alone_whatever_it_holds() {
    let quoting = |request: &Request| match tickets::asked(request) {
        ticket if ticket % 24 == 1 => Response::error(400, &format!("Blocked: {}", request.body)),
        _ => any_part(request),
    };
    let scene = scene(quoting, demanding).await;
    let mut rows: Vec<_> = tickets::rows(24 * TRIGGERS.len()).collect();
    for (row, trigger) in rows.iter_mut().step_by(24).zip(TRIGGERS) {
        row["text"] = format!("{trigger}. {}", row["text"].as_str().unwrap()).into();
    }
    scene.write_rows(tickets::FILE, rows.clone());

    let run = scene.json("eval").await;
    assert_has(&run, json!({"cells": {"failed": TRIGGERS.len(), "unparsed": 0}}));
    assert!(!warnings(&run).contains("refuses"), "{run}");
    let requests = scene.provider.requests();
    assert_eq!((requests.len(), parameters(&requests).len()), (rows.len(), 1));
}

#[tokio::test]
async fn an_error_that_names_a_parameter_for_one_row_changes_no_other() {
    let error = openai_error(400, "Not with this temperature.", Some("temperature"), None);
    let scene = scene(failing_one(error), demanding).await;
    let run = scene.json("eval").await;
    assert_has(&run, json!({"cells": {"failed": 1}, "warnings": []}));
    assert_eq!(parameters(&scene.provider.requests()).len(), 1);
}

#[tokio::test]
async fn a_passing_error_that_speaks_of_a_schema_changes_nothing() {
    let script = |request: &Request| match request.number {
        1 => Response::error(503, "schema cache is warming up"),
        _ => any_part(request),
    };
    let scene = scene(script, demanding).await;
    assert_has(&scene.json("eval").await, json!({"cells": {"failed": 0}, "warnings": []}));
    assert_eq!(parameters(&scene.provider.requests()).len(), 1);
}

#[tokio::test]
async fn an_error_in_a_replys_place_counts_against_the_prompt() {
    let gemini = |message: &str| {
        let error = json!({"code": 400, "message": message, "status": "INVALID_ARGUMENT"});
        Response::raw(400, json!([{"error": error}]))
    };
    let coded = |code, message| openai_error(400, message, None, Some(code));
    let out_of_tokens =
        "Could not finish the message because max_tokens or model output limit was reached.";
    for (error, cause) in [
        (openai_error(400, out_of_tokens, None, None), "cut_off"),
        (
            coded("json_validate_failed", "Generated JSON does not match the expected schema."),
            "not_json",
        ),
        (coded("invalid_prompt", "Invalid prompt: your prompt was flagged."), "refused"),
        (anthropic_error(400, "Output blocked by content filtering policy"), "refused"),
        (
            gemini("The input token count (9) exceeds the maximum number of tokens allowed (8)."),
            "too_long",
        ),
    ] {
        let scene = scene(failing_one(error), demanding).await;
        let run = scene.json("eval").await;
        assert_has(
            &run,
            json!({"cells": {"unparsed": 1, "failed": 0}, "metrics": {"accuracy": 19.0 / 80.0}}),
        );
        assert_eq!(cells(&scene, &run).await[3]["cause"], cause);
        let requests = scene.provider.requests();
        assert_eq!((requests.len(), parameters(&requests).len()), (ROWS, 1), "{cause}");
    }
}

#[tokio::test]
async fn geminis_filter_is_a_refusal_that_is_booked_with_or_without_text() {
    let script = |request: &Request| {
        let mut choice = json!({"finish_reason": "content_filter: PROHIBITED_CONTENT"});
        if tickets::asked(request).is_multiple_of(2) {
            choice["message"] = json!({"content": "account"});
        }
        let usage = json!({"prompt_tokens": 20, "completion_tokens": 0});
        Response::raw(200, json!({"choices": [choice], "usage": usage}))
    };
    let run = scene(script, |job| job).await.json("eval").await;
    assert_has(&run, json!({"cells": {"unparsed": ROWS}, "usage": {"input_tokens": 20 * ROWS}}));
}

#[tokio::test]
async fn running_out_of_tokens_does_not_change_the_name_of_the_cap() {
    let job = |job: Job| job.with("model.name", THINKER).with("model.max_output_tokens", 50);
    let scene = scene(vendors::azure(any_part), job).await;
    let root = scene.provider.url().replace("/v1", "");
    let eval = format!("eval --json --set model.provider=azure --set model.base_url={root}");
    let run = scene.run(&eval).await.exits(0).says("lower model.reasoning_effort").json();
    assert_has(&run, json!({"cells": {"unparsed": ROWS, "failed": 0}}));
    assert!(
        scene.provider.requests().iter().all(|request| request.body.get("max_tokens").is_none())
    );
}

#[tokio::test]
async fn openrouters_upstream_error_is_shown_and_adapted_to() {
    let upstream = |error: Value| {
        let metadata =
            json!({"raw": json!({"error": error}).to_string(), "provider_name": "OpenAI"});
        let error =
            json!({"message": "Provider returned error", "code": 400, "metadata": metadata});
        Response::raw(400, json!({"error": error}))
    };
    let script = move |request: &Request| match tickets::asked(request) {
        _ if request.body.get("temperature").is_some() => {
            upstream(json!({"message": "Unsupported value.", "param": "temperature"}))
        }
        4 => upstream(json!({"message": "The image is damaged."})),
        _ => any_part(request),
    };
    let scene = scene(script, demanding).await;
    let run = scene.run("eval --json").await.exits(0).says("refuses a temperature").json();
    assert_contains(&cells(&scene, &run).await[3]["cause"], "The image is damaged.");
}

#[tokio::test]
async fn a_workspaces_spend_limit_stops_the_run_with_its_rows_pending() {
    let spent = |_: &Request| {
        anthropic_error(400, "You have reached your specified workspace API usage limits.")
    };
    assert_stopped(scene(spent, on_anthropic).await.run("eval --json").await, "quota", 0);
}
