//! Prompt caching, and what tokens cost.

use std::time::Duration;

use lathe_tests::{
    project::Job,
    provider::{Request, Response},
    tickets,
    vendors::{self, any_part},
};
use serde_json::{Value, json};

use super::{assert_usual_score, completion, on_anthropic, scene, warnings};
use crate::scene::ROWS;

/// 1,200 tokens, as the fakes count.
fn lead() -> String {
    "Think about this topic. ".repeat(200)
}

fn with_long_prompt(job: Job) -> Job {
    job.with("prompt.text", lead() + "{{text}}")
}

fn priced(job: Job) -> Job {
    job.with("model.input_price", 3)
        .with("model.cache_write_price", 3.75)
        .with("model.cache_read_price", 0.3)
        .with("model.output_price", 15)
}

fn using(usage: Value) -> impl Fn(&Request) -> Response {
    move |_| completion(json!({"content": "a"}), "stop", usage.clone())
}

#[tokio::test]
async fn cached_tokens_are_priced_inside_openais_count_and_beside_anthropics() {
    let anthropic = |_: &Request| {
        let usage = json!({"input_tokens": 10, "cache_creation_input_tokens": 10_000, "output_tokens": 500});
        Response::raw(200, json!({"content": [{"type": "text", "text": "a"}], "usage": usage}))
    };
    let openai = |details: Value| {
        using(
            json!({"prompt_tokens": 10_010, "prompt_tokens_details": details, "completion_tokens": 500}),
        )
    };
    let unpriced_cache = |job| priced(on_anthropic(job)).without("model.cache_write_price");
    for (scene, cost) in [
        (scene(anthropic, |job| priced(on_anthropic(job))).await, json!(0.04503)),
        (scene(openai(json!({"cache_write_tokens": 10_000})), priced).await, json!(0.04503)),
        (scene(openai(json!({"cached_tokens": 10_000})), priced).await, json!(0.01053)),
        (scene(anthropic, unpriced_cache).await, Value::Null),
        // The cache's prices of a model that lathe knows follow from its input price.
        (
            scene(anthropic, |job| unpriced_cache(job).with("model.name", "claude-haiku-5-5"))
                .await,
            json!(0.04503),
        ),
    ] {
        scene.write_rows(tickets::FILE, tickets::rows(1));
        let run = scene.json("eval").await;
        assert_eq!(
            [&run["usage"]["cost_usd"], &run["usage"]["input_tokens"]],
            [&cost, &json!(10_010)]
        );
        assert_eq!(warnings(&run).contains("cache_write_price"), cost.is_null());
    }
}

#[tokio::test]
async fn a_long_context_has_its_own_prices() {
    let own_prices = "--set model.long_context_tokens=200000 --set model.long_context_input_price=1 \
                      --set model.long_context_output_price=2";
    for (flags, input, cost) in [
        ("--set model.name=gpt-6-luna", 272_000, 0.0277),
        ("--set model.name=gpt-6-luna", 300_000, 0.06075),
        ("--set model.name=claude-haiku-5-5", 300_000, 0.1525),
        ("", 300_000, 0.0305),
        (own_prices, 300_000, 0.302),
    ] {
        let usage = using(json!({"prompt_tokens": input, "completion_tokens": 1_000}));
        let scene =
            scene(usage, |job| job.with("model.input_price", 0.1).with("model.output_price", 0.5))
                .await;
        scene.write_rows(tickets::FILE, tickets::rows(1));
        assert_eq!(
            scene.json(&format!("eval {flags}")).await["usage"]["cost_usd"],
            cost,
            "{flags}"
        );
    }
}

#[tokio::test]
async fn a_cap_on_cost_reserves_a_long_context_at_its_own_price() {
    let scene = scene(any_part, |job| job).await;
    let job = scene.job().with("model.name", "claude-haiku-5-5").with("model.max_output_tokens", 1);
    scene.write_job(&job.with("model.input_price", 0.1).with("model.output_price", 0.5));
    scene.write_rows(tickets::FILE, [json!({"text": "#4 ".repeat(200_000), "label": "account"})]);
    // 150,000 tokens cost 7.5 cents, and at the usual price even 600,000 would cost only 6.
    scene.run("eval --set budget.max_cost=0.07").await.exits(4).says("budget.max_cost");
    assert_eq!(scene.provider.calls(), 0);
}

#[tokio::test]
async fn a_long_prefix_is_marked_for_anthropic_and_written_by_one_call() {
    let slow_at_first = |request: &Request| {
        any_part(request).after(Duration::from_millis(if request.number == 1 { 300 } else { 0 }))
    };
    let scene =
        scene(vendors::anthropic(slow_at_first), |job| with_long_prompt(on_anthropic(job))).await;
    assert_usual_score(&scene.json("eval").await);

    let requests = scene.provider.requests();
    assert!((requests[1].arrived - requests[0].arrived).as_millis() >= 300);
    let blocks = &requests[1].body["messages"][0]["content"];
    assert_eq!(
        blocks[0],
        json!({"type": "text", "text": lead(), "cache_control": {"type": "ephemeral"}})
    );
    assert!(blocks[1]["text"].as_str().unwrap().starts_with("Ticket #"));

    scene.json("eval --fresh --set model.prompt_cache=false").await;
    assert!(!scene.provider.requests().pop().unwrap().body.to_string().contains("cache_control"));
}

#[tokio::test]
async fn openai_and_azure_write_the_shared_prefix_once_and_no_row() {
    for (provider, name, api) in [
        ("openai", "gpt-6-luna", "chat"),
        ("openai", "gpt-6-luna", "responses"),
        ("azure", "my-deployment", "chat"),
    ] {
        let scene = scene(vendors::openai(any_part), |job| job).await;
        if provider == "azure" {
            scene.provider.answer_with(vendors::azure(any_part));
        }
        let root = scene.provider.url().replace("/v1", "");
        let model = json!({"provider": provider, "name": name, "api": api, "base_url": root, "api_key_env": "TEST_KEY"});
        scene.write_job(&with_long_prompt(scene.job()).without("model").with("model", model));
        let run = scene.json("eval").await;
        assert_usual_score(&run);

        let export = format!("export {} --format calls", run["id"].as_str().unwrap());
        let calls = scene.run(&export).await.exits(0).json_lines();
        let sum = |key: &str| calls.iter().map(|call| call[key].as_u64().unwrap()).sum::<u64>();
        let cached = [sum("cache_write_tokens"), sum("cache_read_tokens")];
        assert_eq!(cached, [1_200, 1_200 * (ROWS as u64 - 1)], "{provider} {api}");
        assert!(scene.provider.requests()[0].body["prompt_cache_key"].is_string());
    }
}

#[tokio::test]
async fn a_server_that_refuses_the_marks_is_sent_none() {
    let script = |request: &Request| match request.body.to_string().contains("prompt_cache") {
        true => Response::error(400, "Bad request"),
        false => any_part(request),
    };
    let scene = scene(script, |job| with_long_prompt(job).with("model.name", "gpt-6-luna")).await;
    let run = scene.json("eval").await;
    assert_usual_score(&run);
    assert!(warnings(&run).contains("refuses the marks for prompt caching"), "{run}");
    assert!(scene.provider.requests().pop().unwrap().body["messages"][0]["content"].is_string());
}

#[tokio::test]
async fn a_bad_row_that_was_to_fill_the_cache_fails_alone() {
    let job = |job| with_long_prompt(on_anthropic(job)).with("model.retries", 1);
    let scene = scene(vendors::anthropic(any_part), job).await;
    scene.provider.hold_after(0);
    let eval = scene.spawn("eval --json");
    scene.provider.wait_for(|traffic| traffic.held == 1).await;
    let bad = scene.provider.requests()[0].body.clone();
    let is_bad = move |request: &Request| request.body == bad;
    scene.provider.answer_with(vendors::anthropic({
        let is_bad = is_bad.clone();
        move |request: &Request| match is_bad(request) {
            true => Response::error(500, "Not this row"),
            false => any_part(request),
        }
    }));
    // Its retry is held until every other row has been sent.
    scene.provider.hold(move |request| request.number > 1 && is_bad(request));
    scene.provider.wait_for(|traffic| traffic.calls > ROWS).await;
    scene.provider.release();
    assert_eq!(eval.finish().await.exits(0).json()["cells"]["failed"], 1);
}
