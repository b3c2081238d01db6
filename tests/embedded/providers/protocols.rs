//! Each protocol, against a fake as strict as its vendor.

use lathe_tests::{
    project::Job,
    provider::{Protocol, Provider, Request, Response},
    tickets,
    vendors::{self, KEY, any_part},
};
use serde_json::{Value, json};

use super::{assert_usual_score, cells, labelling, on_anthropic, scene, warnings};
use crate::scene::{ROWS, assert_has, each};

fn anthropic_saying(content: Value, stop_reason: &str) -> Response {
    let usage = json!({"input_tokens": 9, "output_tokens": 1});
    Response::raw(200, json!({"content": content, "stop_reason": stop_reason, "usage": usage}))
}

#[tokio::test]
async fn the_optimizers_schemas_and_conversations_suit_anthropic() {
    let scene = scene(tickets::models, |job| job).await;
    let optimizer = Provider::start(vendors::anthropic(any_part)).await;
    let job = scene
        .job()
        .with("optimizer.provider", "anthropic")
        .with("optimizer.base_url", optimizer.url());
    scene.write_job(&job.with("optimizer.api_key_env", "TEST_KEY"));

    let run = scene.json("run").await;
    assert_eq!(run["reason"], "goals_met", "{run}");
    assert!(optimizer.requests().iter().all(|request| request.schema().is_some()));
    assert!(scene.provider.requests().iter().all(|it| !format!("{:?}", it.headers).contains(KEY)));
}

#[tokio::test]
async fn anthropics_thinking_is_kept_apart_and_a_bad_stop_is_unparsed() {
    let script = |request: &Request| {
        let thinking = json!({"type": "thinking", "thinking": "maybe billing"});
        let answer = json!({"type": "text", "text": "account"});
        match tickets::asked(request) {
            1 => anthropic_saying(json!([thinking]), "max_tokens"),
            2 => anthropic_saying(json!([]), "refusal"),
            3 => anthropic_saying(json!([]), "end_turn"),
            4 => anthropic_saying(json!([answer]), "schema_enforcement_failed"),
            _ => anthropic_saying(json!([thinking, answer]), "end_turn"),
        }
    };
    let scene = scene(vendors::anthropic(script), on_anthropic).await;
    let cells = cells(&scene, &scene.json("eval").await).await;
    let causes = json!(["cut_off", "refused", "empty", "not_json"]);
    assert_eq!(each(&json!(cells[..4]), "/cause"), causes);
    assert_eq!([&cells[7]["grade"], &cells[7]["reasoning"]], ["correct", "maybe billing"]);
}

#[tokio::test]
async fn the_responses_api_is_used_when_the_key_the_url_or_the_model_asks_for_it() {
    let scene = scene(vendors::openai(any_part), labelling).await;
    let whole_url = format!("model.base_url={}/responses", scene.provider.url());
    for choice in ["model.api=responses", &whole_url, "model.name=gpt-5.5-pro"] {
        let before = scene.provider.calls();
        let command = format!("eval --fresh --set {choice} --set model.reasoning_effort=high");
        assert_usual_score(&scene.json(&command).await);
        assert_eq!(scene.provider.calls() - before, ROWS, "{choice}");
        let request = scene.provider.requests().pop().unwrap();
        assert_eq!(request.protocol(), Protocol::Responses, "{choice}");
        let format = json!({"format": {"type": "json_schema", "strict": true}});
        assert_has(
            &request.body,
            json!({"store": false, "reasoning": {"effort": "high"}, "text": format}),
        );
    }
    let contradiction = format!("eval --set {whole_url} --set model.api=chat");
    scene.run(&contradiction).await.exits(2).says("model.api");
    let no_choice = "eval --set model.provider=anthropic --set model.api=chat";
    scene.run(no_choice).await.exits(2).says("model.api");
}

#[tokio::test]
async fn a_response_that_is_incomplete_refused_or_failed_is_no_answer() {
    let script = |request: &Request| {
        let message = |phase: &str, part: Value| json!({"type": "message", "phase": phase, "content": [part]});
        let said = |phase, text: &str| message(phase, json!({"type": "output_text", "text": text}));
        let answer = said("final_answer", "account");
        let incomplete = |reason: &str| json!({"status": "incomplete", "incomplete_details": {"reason": reason}, "output": [answer]});
        let refusal = message("final_answer", json!({"type": "refusal", "refusal": "No."}));
        let error = json!({"code": "invalid_prompt", "message": "Flagged."});
        Response::raw(
            200,
            match tickets::asked(request) {
                1 => incomplete("max_output_tokens"),
                2 => incomplete("content_filter"),
                3 => json!({"status": "completed", "output": [refusal]}),
                4 => json!({"status": "failed", "error": error, "output": []}),
                _ => json!({"status": "completed", "output": [said("commentary", "Hm."), answer]}),
            },
        )
    };
    let scene = scene(script, |job| job.with("model.api", "responses")).await;
    let cells = cells(&scene, &scene.json("eval").await).await;
    let causes = json!(["cut_off", "refused", "refused", "refused"]);
    assert_eq!(each(&json!(cells[..4]), "/cause"), causes);
    assert_eq!([&cells[7]["grade"], &cells[7]["reasoning"]], ["correct", "Hm."]);
}

#[tokio::test]
async fn a_schema_that_strict_mode_would_refuse_is_sent_without_it() {
    let values = json!(["account", "billing", "refund", "shipping", "two\nlines"]);
    let scene =
        scene(vendors::openai(any_part), |job| labelling(job).with("output.values", values)).await;
    assert_usual_score(&scene.json("eval").await);
    assert_eq!(scene.provider.calls(), ROWS);
    assert_eq!(scene.provider.requests()[0].format().unwrap()["json_schema"]["strict"], false);
}

#[tokio::test]
async fn a_schema_that_anthropic_cannot_be_sent_is_warned_of() {
    let listing = |job| {
        on_anthropic(job)
            .with("output", json!({"field": "label", "type": "array", "judge": "equals"}))
    };
    let scene = scene(vendors::anthropic(any_part), listing).await;
    scene.write_rows(tickets::FILE, [json!({"text": "Ticket #4", "label": ["account"]})]);
    assert!(warnings(&scene.json("eval").await).contains("takes no schema with an open array"));
}

#[tokio::test]
async fn openrouter_is_told_to_route_only_to_upstreams_that_take_the_schema() {
    let scene = scene(any_part, labelling).await;
    // The fake is the job's proxy, so nothing leaves this machine.
    let proxy = scene.provider.url().replace("/v1", "");
    let eval =
        format!("eval --set model.base_url=http://openrouter.ai/api/v1 --set model.proxy={proxy}");
    let routing = || scene.provider.requests().pop().unwrap().body["provider"].clone();
    scene.json(&eval).await;
    assert_eq!(routing(), json!({"require_parameters": true}));
    scene.json(&format!("{eval} --set model.extra_body.provider.require_parameters=false")).await;
    assert_eq!(routing(), json!({"require_parameters": false}));
    scene.json("eval").await;
    assert_eq!(routing(), Value::Null);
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
    let priced = |job: Job| job.with("model.input_price", 3).with("model.output_price", 15);
    let usage = scene(boastful, priced).await.json("eval").await["usage"].take();
    assert!(usage["estimated"] == true && usage["cost_usd"].as_f64().unwrap() < 1.0, "{usage}");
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
    let scene = scene(vendors::openai(any_part), extras).await;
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
    let scene = scene(vendors::openai(any_part), |job| job).await;
    std::fs::create_dir(scene.path("job")).unwrap();
    let job = scene.job().with("dataset.path", format!("../{}", tickets::FILE));
    scene.write("job/lathe.toml", job.with("model.api_key_env", "FILE_KEY").to_string());
    scene.run("eval job/lathe.toml").await.exits(2).says("FILE_KEY is not set");

    scene.write("job/.env", "FILE_KEY=wrong\n");
    let run = scene.run("eval job/lathe.toml --json").await.exits(4).json();
    scene.write("job/.env", format!("\u{feff}# keys\r\nexport FILE_KEY=\"{KEY}\"\r\n"));
    assert_usual_score(&scene.json(&format!("resume {}", run["id"].as_str().unwrap())).await);
}
