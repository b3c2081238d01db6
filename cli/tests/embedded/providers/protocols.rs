//! Each protocol, against a fake as strict as its vendor.

use lathe_tests::{
    project::Job,
    provider::{Request, Response},
    tickets::{self, optimizer},
};
use serde_json::{Value, json};

use super::{KEY, assert_usual_score, cells, completion, scene, vendors};
use crate::scene::{CONCURRENCY, ROWS, each};

fn demanding(job: Job) -> Job {
    job.with("prompt.system", "Be exact.")
        .with("output.field", "label")
        .with("output.values", "dataset")
        .with("model.temperature", 0)
        .with("model.max_output_tokens", 64)
}

fn priced(job: Job) -> Job {
    job.with("model.input_price", 3)
        .with("model.cache_write_price", 3.75)
        .with("model.cache_read_price", 0.3)
        .with("model.output_price", 15)
}

fn on_anthropic(job: Job) -> Job {
    job.with("model.provider", "anthropic")
}

#[tokio::test]
async fn a_refused_parameter_is_adapted_to_once_and_reported() {
    type Vendor = fn(&Request) -> Response;
    let vendors: [(_, Vendor, _); 3] = [
        ("openai", vendors::openai, 2),
        ("azure", vendors::azure, 1),
        ("anthropic", vendors::anthropic, 1),
    ];
    for (provider, vendor, adaptations) in vendors {
        let scene = scene(vendor, |job| job).await;
        let root = scene.provider.url().replace("/v1", "");
        let job = scene.job().with("model.provider", provider).with("model.base_url", root);
        scene.write_job(&demanding(job.with("model.api_key_env", "TEST_KEY")));

        let run = scene.run("eval --json").await.exits(0).says("refuses a temperature").json();
        assert_usual_score(&run);
        assert_eq!(run["warnings"].as_array().unwrap().len(), adaptations, "{provider}: {run}");
        assert!(scene.provider.calls() <= ROWS + adaptations * CONCURRENCY, "{provider}");
        let last = scene.provider.requests().pop().unwrap().body.to_string();
        assert!(last.contains("json_schema") && last.contains("Be exact."), "{last}");
    }
}

#[tokio::test]
async fn the_optimizers_schemas_and_conversations_suit_anthropic() {
    let script = |request: &Request| {
        let mut body = request.body.clone();
        // The scripted optimizer reads OpenAI's form.
        body["response_format"]["json_schema"] = request.body["output_config"]["format"].clone();
        let (uri, headers) = (request.uri.clone(), request.headers.clone());
        let text = optimizer::reply(&Request { body, uri, headers, ..*request }).to_string();
        let usage = json!({"input_tokens": 9_000, "output_tokens": 9});
        vendors::anthropic_saying(
            request,
            json!([{"type": "text", "text": text}]),
            "end_turn",
            usage,
        )
    };
    let scene = scene(tickets::models, |job| job).await;
    let optimizer = lathe_tests::provider::Provider::start(script).await;
    let job = scene
        .job()
        .with("optimizer.provider", "anthropic")
        .with("optimizer.base_url", optimizer.url());
    scene.write_job(&job.with("optimizer.api_key_env", "TEST_KEY"));

    let run = scene.json("run").await;
    assert_eq!(
        (&run["reason"], &run["warnings"].as_array().unwrap().len()),
        (&json!("goals_met"), &1),
        "{run}"
    );
    assert!(scene.provider.requests().iter().all(|it| !format!("{:?}", it.headers).contains(KEY)));
}

#[tokio::test]
async fn thinking_is_kept_apart_and_a_bad_stop_is_unparsed() {
    let script = |request: &Request| {
        let thinking = json!({"type": "thinking", "thinking": "maybe billing"});
        let (content, stop_reason) = match tickets::asked(request) {
            1 => (json!([thinking]), "max_tokens"),
            2 => (json!([]), "refusal"),
            3 => (json!([]), "end_turn"),
            _ => (json!([thinking, {"type": "text", "text": "account"}]), "end_turn"),
        };
        vendors::anthropic_saying(
            request,
            content,
            stop_reason,
            json!({"input_tokens": 9, "output_tokens": 1}),
        )
    };
    let scene = scene(script, on_anthropic).await;
    let cells = cells(&scene, &scene.json("eval").await).await;
    assert_eq!(each(&json!(cells[..3]), "/cause"), json!(["cut_off", "refused", "empty"]));
    assert_eq!([&cells[3]["grade"], &cells[3]["reasoning"]], ["correct", "maybe billing"]);
}

#[tokio::test]
async fn cached_tokens_are_priced_inside_openais_count_and_beside_anthropics() {
    let anthropic = |request: &Request| {
        let usage = json!({"input_tokens": 10, "cache_creation_input_tokens": 10_000, "output_tokens": 500});
        vendors::anthropic_saying(
            request,
            json!([{"type": "text", "text": "a"}]),
            "end_turn",
            usage,
        )
    };
    let openai = |details: Value| {
        let usage = json!({"prompt_tokens": 10_010, "prompt_tokens_details": details, "completion_tokens": 500});
        move |_: &Request| completion(json!({"content": "a"}), "stop", usage.clone())
    };
    for (scene, cost) in [
        (scene(anthropic, |job| priced(on_anthropic(job))).await, json!(0.04503)),
        (scene(openai(json!({"cache_write_tokens": 10_000})), priced).await, json!(0.04503)),
        (scene(openai(json!({"cached_tokens": 10_000})), priced).await, json!(0.01053)),
        (
            scene(anthropic, |job| priced(on_anthropic(job)).without("model.cache_write_price"))
                .await,
            Value::Null,
        ),
    ] {
        scene.write_rows(tickets::FILE, tickets::rows(1));
        let run = scene.json("eval").await;
        assert_eq!(
            [&run["usage"]["cost_usd"], &run["usage"]["input_tokens"]],
            [&cost, &json!(10_010)]
        );
        assert_eq!(run["warnings"].to_string().contains("cache_write_price"), cost.is_null());
    }
}

#[tokio::test]
async fn a_count_of_tokens_beyond_belief_is_estimated_instead() {
    let boastful = |_: &Request| {
        let usage = json!({"prompt_tokens": i64::MAX, "completion_tokens": 1});
        Response::raw(
            200,
            json!({"choices": [{"message": {"content": "account"}}], "usage": usage}),
        )
    };
    let usage = scene(boastful, priced).await.json("eval").await["usage"].take();
    assert!(usage["estimated"] == true && usage["cost_usd"].as_f64().unwrap() < 1.0, "{usage}");
}

#[tokio::test]
async fn a_long_prefix_is_marked_for_caching_and_written_by_one_call() {
    let lead = "Think about the topic. ".repeat(200);
    let prompt = format!("{lead}{{{{text}}}}");
    let scene =
        scene(vendors::anthropic, |job| on_anthropic(job).with("prompt.text", prompt)).await;
    scene.provider.answer_with(|request| {
        let pause = std::time::Duration::from_millis(if request.number == 1 { 300 } else { 0 });
        vendors::anthropic(request).after(pause)
    });
    assert_usual_score(&scene.json("eval").await);

    let requests = scene.provider.requests();
    assert!((requests[1].arrived - requests[0].arrived).as_millis() >= 300);
    let blocks = &requests[1].body["messages"][0]["content"];
    assert_eq!(
        blocks[0],
        json!({"type": "text", "text": lead, "cache_control": {"type": "ephemeral"}})
    );
    assert!(blocks[1]["text"].as_str().unwrap().starts_with("Ticket #"));

    scene.json("eval --fresh --set model.prompt_cache=false").await;
    assert!(!scene.provider.requests().pop().unwrap().body.to_string().contains("cache_control"));
}

#[tokio::test]
async fn a_bad_row_that_was_to_fill_the_cache_fails_alone() {
    let prompt = format!("{}{{{{text}}}}", "Think about the topic. ".repeat(200));
    let job = |job| on_anthropic(job).with("prompt.text", prompt).with("model.retries", 1);
    let scene = scene(vendors::anthropic, job).await;
    scene.provider.hold_after(0);
    let eval = scene.spawn("eval --json");
    scene.provider.wait_for(|traffic| traffic.held == 1).await;
    let bad = scene.provider.requests()[0].body.clone();
    let is_bad = move |request: &Request| request.body == bad;
    scene.provider.answer_with({
        let is_bad = is_bad.clone();
        move |request| match is_bad(request) {
            true => Response::error(500, "Not this row"),
            false => vendors::anthropic(request),
        }
    });
    // Its retry is held until every other row has been sent.
    scene.provider.hold(move |request| request.number > 1 && is_bad(request));
    scene.provider.wait_for(|traffic| traffic.calls > ROWS).await;
    scene.provider.release();
    assert_eq!(eval.finish().await.exits(0).json()["cells"]["failed"], 1);
}

#[tokio::test]
async fn extra_body_and_headers_are_sent_and_ours_win() {
    let extras = |job: Job| {
        job.with(
            "model.extra_body",
            json!({"model": "other", "provider": {"require_parameters": true}}),
        )
        .with("model.headers", json!({"X-Title": "lathe"}))
        .with("model.headers_env", json!({"X-Gateway-Key": "TEST_KEY"}))
    };
    let scene = scene(vendors::openai, extras).await;
    assert_usual_score(&scene.json("eval").await);
    let request = scene.provider.requests().pop().unwrap();
    assert_eq!(
        (request.model(), &request.body["provider"]["require_parameters"]),
        (tickets::TASK_MODEL, &json!(true))
    );
    assert_eq!(
        [request.header("x-title"), request.header("x-gateway-key")],
        [Some("lathe"), Some(KEY)]
    );

    scene.run("eval --set model.headers.Authorization=secret").await.exits(2).says("headers_env");
    scene.run("eval --set model.extra_body.stream=true").await.exits(2).says("extra_body");
}

#[tokio::test]
async fn a_key_may_come_from_an_env_file_beside_the_job_also_on_resume() {
    let scene = scene(vendors::openai, |job| job).await;
    std::fs::create_dir(scene.path("job")).unwrap();
    let job = scene.job().with("dataset.path", format!("../{}", tickets::FILE));
    scene.write("job/lathe.toml", job.with("model.api_key_env", "FILE_KEY").to_string());
    scene.run("eval job/lathe.toml").await.exits(2).says("FILE_KEY is not set");

    scene.write("job/.env", "FILE_KEY=wrong\n");
    let run = scene.run("eval job/lathe.toml --json").await.exits(4).json();
    scene.write("job/.env", format!("\u{feff}# keys\r\nexport FILE_KEY=\"{KEY}\"\r\n"));
    assert_usual_score(&scene.json(&format!("resume {}", run["id"].as_str().unwrap())).await);
}
