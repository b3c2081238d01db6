//! Odd replies, and errors in every form.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use lathe_tests::{
    provider::{Request, Response},
    tickets,
};
use serde_json::{Value, json};

use super::{assert_stopped, assert_usual_score, cells, completion, scene};
use crate::scene::{CONCURRENCY, ROWS};

fn usage(input: usize) -> Value {
    json!({"prompt_tokens": input, "completion_tokens": 7})
}

#[tokio::test]
async fn reasoning_is_kept_apart_in_each_of_its_forms() {
    let script = |request: &Request| {
        let message = match tickets::asked(request) % 3 {
            0 => json!({"content": "<think>maybe billing</think>account"}),
            1 => json!({"content": "account", "reasoning_content": "maybe billing"}),
            _ => json!({"content": "account", "reasoning": "maybe billing"}),
        };
        completion(message, "stop", usage(20))
    };
    let scene = scene(script, |job| job).await;
    let run = scene.json("eval").await;
    assert_usual_score(&run);
    for cell in cells(&scene, &run).await {
        assert_eq!([&cell["reply"], &cell["reasoning"]], ["account", "maybe billing"]);
    }
}

#[tokio::test]
async fn wrapped_json_is_read_without_another_call() {
    let script = |request: &Request| match tickets::asked(request) % 2 {
        0 => Response::text("```json\n{\"label\": \"account\"}\n```"),
        _ => Response::text("Sure! Here it is: {\"label\": \"account\"}. Anything else?"),
    };
    let scene = scene(script, |job| job.with("output.field", "label")).await;
    assert_usual_score(&scene.json("eval").await);
    assert_eq!(scene.provider.calls(), ROWS);
}

#[tokio::test]
async fn null_refused_and_cut_off_replies_are_unparsed_booked_and_explained() {
    let script = |request: &Request| match tickets::asked(request) {
        1 => completion(json!({"content": null}), "stop", usage(20)),
        2 => completion(json!({"content": null, "refusal": "I cannot."}), "stop", usage(20)),
        _ => completion(json!({"content": "account"}), "length", usage(20)),
    };
    let scene = scene(script, |job| job).await;
    let run = scene.run("eval --json").await.exits(0).says("raise model.max_output_tokens").json();
    assert_eq!([&run["cells"]["unparsed"], &run["usage"]["output_tokens"]], [ROWS, 7 * ROWS]);
    let cells = cells(&scene, &run).await;
    assert_eq!([0, 1, 2].map(|row| &cells[row]["cause"]), ["empty", "refused", "cut_off"]);
}

#[tokio::test]
async fn an_error_inside_a_200_is_retried_and_never_stored() {
    let script = |request: &Request| match request.number {
        1 => Response::raw(200, json!({"error": {"code": 502, "message": "Upstream failed"}})),
        2 => Response::raw(200, json!({"choices": []})),
        3 => Response::raw(200, "\n\n\n"),
        _ => tickets::models(request),
    };
    let scene = scene(script, |job| job).await;
    let run = scene.json("eval").await;
    assert_usual_score(&run);
    assert_eq!((&run["usage"]["calls"], scene.provider.calls()), (&json!(ROWS), ROWS + 3));

    scene.provider.answer_with(|_| {
        Response::raw(200, json!({"error": {"code": 402, "message": "No credit"}}))
    });
    assert_stopped(scene.run("eval --fresh --json").await, "quota", 0);
}

#[tokio::test]
async fn missing_usage_is_estimated_and_flagged() {
    let script = |_: &Request| completion(json!({"content": "account"}), "stop", Value::Null);
    let scene =
        scene(script, |job| job.with("model.input_price", 1).with("model.output_price", 1)).await;
    let usage = &scene.json("eval").await["usage"];
    assert_eq!((&usage["estimated"], &usage["output_tokens"]), (&json!(true), &json!(2 * ROWS)));
    assert!(usage["cost_usd"].as_f64().unwrap() > 0.0);
}

#[tokio::test]
async fn five_seconds_of_429_change_no_score() {
    let since = OnceLock::new();
    let script = move |request: &Request| match since.get_or_init(Instant::now).elapsed() {
        elapsed if elapsed < Duration::from_secs(5) => {
            Response::error(429, "Slow down").header("retry-after", "2")
        }
        _ => tickets::models(request),
    };
    let scene = scene(script, |job| job.with("model.retries", 0)).await;
    assert_usual_score(&scene.json("eval").await);
    // All wait together, so each of the three pauses is set off by one slotful at most.
    assert!(scene.provider.calls() <= ROWS + 3 * CONCURRENCY, "{}", scene.provider.calls());
}

#[tokio::test]
async fn a_quota_or_key_that_fails_from_the_eleventh_call_leaves_the_rest_pending() {
    let spent =
        Response::raw(429, json!({"error": {"type": "insufficient_quota", "message": "Pay"}}));
    for (refusal, reason) in [(spent, "quota"), (Response::error(401, "Revoked"), "configuration")]
    {
        let script =
            move |it: &Request| if it.number > 10 { refusal.clone() } else { tickets::models(it) };
        let scene = scene(script, |job| job).await;
        assert_stopped(scene.run("eval --json").await, reason, 10);
        assert!(scene.provider.calls() <= 10 + CONCURRENCY);

        scene.provider.answer_with(tickets::models);
        let run = scene.json("eval").await;
        assert_usual_score(&run);
        assert_eq!(run["usage"]["calls"], ROWS);
    }
}

#[tokio::test]
async fn a_reply_past_the_size_limit_fails_its_cell_alone() {
    let script = |it: &Request| {
        if tickets::asked(it) == 1 {
            Response::text("x".repeat(9 << 20))
        } else {
            tickets::models(it)
        }
    };
    let scene = scene(script, |job| job).await;
    let run = scene.json("eval").await;
    assert_eq!(run["cells"]["failed"], 1);
    assert!(cells(&scene, &run).await[0]["cause"].as_str().unwrap().contains("8 MiB"));
}

#[tokio::test]
async fn numbers_and_patterns_are_judged_as_the_job_says() {
    let scene =
        scene(|it| Response::text(it.question()), |job| job.with("prompt.text", "{{text}}")).await;
    let rows = [("2.0", "2"), ("17", "7"), ("It is 3.04", "3"), ("none", "1")];
    scene
        .write_rows(tickets::FILE, rows.map(|(text, label)| json!({"text": text, "label": label})));
    let grades = async |flags| {
        let cells = cells(&scene, &scene.json(&format!("eval {flags}")).await).await;
        cells.iter().map(|cell| cell["grade"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let numeric = grades("--set output.judge=numeric --set output.tolerance=0.05").await;
    assert_eq!(numeric, ["correct", "incorrect", "correct", "unparsed"]);
    let last_digit = grades(r"--set output.judge=regex --set output.pattern=(\d)").await;
    assert_eq!(last_digit, ["incorrect", "correct", "incorrect", "unparsed"]);

    scene
        .run("eval --set output.judge=regex --set output.pattern=(")
        .await
        .exits(2)
        .says("output.pattern");
    scene.write_rows(tickets::FILE, [json!({"text": "1", "label": "1,5"})]);
    scene.run("eval --set output.judge=numeric").await.exits(2).says("row 1 expects \"1,5\"");
}
