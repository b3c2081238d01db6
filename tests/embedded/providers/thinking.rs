//! Models that think before they answer, which counts against their output cap.

use lathe_domain::model::catalog::{LARGE, SMALL};
use lathe_tests::{
    project::Job,
    tickets,
    vendors::{self, KEY, THINKER, THINKING_TOKENS, any_part},
};
use serde_json::json;

use super::{assert_usual_score, cells, on_anthropic, scene, warnings};
use crate::scene::{ROWS, assert_contains, assert_has, id};

fn judged_by(job: Job, model: serde_json::Value) -> Job {
    job.with("judge", json!([{"name": "tone", "rubric": "It is kind.", "model": model}]))
}

#[tokio::test]
async fn the_job_that_init_writes_improves_a_prompt_on_a_current_model_under_a_budget() {
    let mut scene = scene(vendors::openai(any_part), |job| job).await;
    scene.project.set_env("OPENAI_API_KEY", KEY);
    scene
        .run(&format!("init {} --force --set dataset.inputs=[\"text\"]", tickets::FILE))
        .await
        .exits(0);
    let wanted =
        ["input_price", "output_price", "api_key_env", "[optimizer]", "name =", "max_cost"];
    let uncommented = |line: &str| {
        let setting =
            line.strip_prefix("# ").filter(|rest| wanted.iter().any(|key| rest.starts_with(key)));
        format!("{}\n", setting.unwrap_or(line))
    };
    scene
        .write("lathe.toml", scene.read("lathe.toml").lines().map(uncommented).collect::<String>());

    let run = scene.json(&format!("run --set model.base_url={}", scene.provider.url())).await;
    assert_has(&run, json!({"test": {"verdict": "improved"}}));
    assert!(run["usage"]["cost_usd"].as_f64().is_some_and(|cost| cost > 0.0), "{run}");
    let requests = scene.provider.requests();
    assert!(requests.iter().all(|request| [SMALL.name, LARGE.name].contains(&request.model())));
    assert_eq!(run["usage"]["calls"], requests.len());
}

#[tokio::test]
async fn a_judge_an_optimizer_and_a_task_model_that_are_known_to_think_get_room_at_once() {
    let scene = scene(vendors::anthropic(any_part), |job| job).await;
    let job = on_anthropic(scene.one_round()).with("model.api_key_env", "TEST_KEY");
    let job =
        job.with("model.name", "claude-haiku-5-5").with("optimizer.name", "claude-sonnet-5-5");
    let run = scene.optimise(judged_by(job, json!({}))).await;
    assert_has(&run, json!({"usage": {"calls": scene.provider.calls()}}));
    assert!(!scene.requests_to("claude-sonnet-5-5").is_empty());
    assert!(!warnings(&run).contains("thinks for longer"), "{run}");

    let calls = scene.run(&format!("export {} --format calls", id(&run))).await.json_lines();
    assert!(calls.iter().all(|call| call["reasoning_tokens"] == THINKING_TOKENS), "{}", calls[0]);
}

#[tokio::test]
async fn a_judge_that_turns_out_to_think_is_asked_again_with_room_and_once_only() {
    let judged = |job| judged_by(on_anthropic(job), json!({"name": THINKER}));
    let scene = scene(vendors::anthropic(any_part), judged).await;
    let run = scene.json("eval").await;
    assert_has(&run, json!({"cells": {"failed": 0}, "usage": {"calls": 3 * ROWS}}));
    assert!(warnings(&run).contains("thinks for longer"), "{run}");

    scene.json("eval --set dataset.seed=1").await;
    assert_eq!(scene.provider.calls(), 3 * ROWS);
}

#[tokio::test]
async fn a_users_own_cap_is_kept_and_named_when_it_cuts_a_verdict_off() {
    let model = json!({"name": THINKER, "max_output_tokens": 800});
    let scene =
        scene(vendors::anthropic(any_part), |job| judged_by(on_anthropic(job), model)).await;
    let run = scene.run("eval --json").await.exits(1).json();
    assert_contains(
        &cells(&scene, &run).await[0]["cause"],
        "raise max_output_tokens in the judge's",
    );
    assert!(scene.requests_to(THINKER).iter().all(|request| request.output_cap() == Some(800)));
}

#[tokio::test]
async fn a_small_cap_turns_thinking_down_unless_the_job_says_how_much_to_think() {
    let capped = |job: Job| job.with("model.name", SMALL.name).with("model.max_output_tokens", 50);
    let scene =
        scene(vendors::openai(any_part), |job| capped(job).with("model.temperature", 0)).await;
    let run = scene.json("eval").await;
    assert_usual_score(&run);
    assert!(warnings(&run).contains("think as little as it can"), "{run}");
    let sent = || scene.provider.requests().pop().unwrap();
    assert_has(&sent().body, json!({"reasoning_effort": "none", "temperature": 0.0}));

    let run = scene.json("eval --set model.reasoning_effort=high").await;
    assert_eq!((&run["cells"]["unparsed"], sent().effort()), (&json!(ROWS), Some("high")));
}

#[tokio::test]
async fn an_effort_that_the_model_refuses_stops_the_run() {
    let job = |job: Job| job.with("model.name", LARGE.name).with("model.reasoning_effort", "none");
    let scene = scene(vendors::openai(any_part), job).await;
    scene.run("eval").await.exits(4).says("does not support 'none'");
}

#[tokio::test]
async fn anthropic_is_sent_the_effort_in_its_own_words() {
    let scene = scene(vendors::anthropic(any_part), on_anthropic).await;
    scene.write_rows(tickets::FILE, tickets::rows(1));
    for (effort, sent) in [("none", "none"), ("minimal", "low"), ("max", "max")] {
        scene.json(&format!("eval --set model.reasoning_effort={effort}")).await;
        assert_eq!(scene.provider.requests().pop().unwrap().effort(), Some(sent));
    }
}
