//! Registered models.

use lathe_tests::{project::Project, provider::Provider, tickets, wait::eventually};
use serde_json::json;

use super::{KEY, MASTER_KEY, ROWS, Server};
use crate::{id, lathe};

#[tokio::test]
async fn a_changed_key_and_limit_apply_from_the_next_call_and_repeat_none() {
    let mut server = Server::clustered().await;
    let red = server.team("red").await;
    server.set_model("red", "small", "--input-price 1 --output-price 1").await;
    let eval = server.caught(&red, 4).await;
    server.home.set_env("KEY", "sk-second");
    server.set_model("red", "small", "--key-env KEY --concurrency 2").await;
    server.provider.hold_after(4);
    server.provider.wait_for(|it| it.calls == 6 && it.in_flight == 2).await;
    server.provider.release();

    assert_eq!(eval.finish().await.exits(0).json()["usage"]["calls"], ROWS);
    let requests = server.provider.requests();
    let keys: Vec<_> =
        requests.iter().map(|it| &it.header("authorization").unwrap()[7..]).collect();
    assert_eq!(keys, [vec![KEY; 4], vec!["sk-second"; ROWS - 4]].concat());
}

#[tokio::test]
async fn a_disabled_model_stops_its_runs_until_it_is_enabled() {
    let server = Server::single().await;
    let red = server.team("red").await;
    let eval = server.caught(&red, 4).await;
    server.home.json("model disable large --project red").await;
    assert_eq!(red.json("list").await[0]["state"], "running");
    server.home.json("model disable small --project red").await;
    assert_eq!(red.json("list").await[0]["state"], "stopped");
    server.provider.release();
    let run = eval.finish().await.exits(4).says("is disabled").json();

    let resume = format!("resume {}", id(&run));
    red.run(&resume).await.exits(2).says("lathe model enable");
    server.home.json("model enable small --project red").await;
    server.set_model("red", "small", "--model another").await;
    red.run(&resume).await.exits(2).says("no longer the model");
    server.set_model("red", "small", &format!("--model {}", tickets::TASK_MODEL)).await;
    assert_eq!(red.json(&resume).await["state"], "completed");
    assert_eq!(server.provider.calls(), ROWS);
}

#[tokio::test]
async fn a_stored_key_goes_nowhere_but_to_its_endpoint() {
    let (server, elsewhere) = (Server::single().await, Provider::start(tickets::models).await);
    let (red, url) = (server.team("red").await, elsewhere.url());
    for key in [format!("base_url={url}"), format!("proxy={url}"), "rpm=1".into(), "name=x".into()]
    {
        red.run(&format!("eval --set model.{key}")).await.exits(2).says("has its own name");
    }
    for flag in ["--base-url", "--proxy"] {
        let moved = server.home.run(&format!("model set small --project red {flag} {url}")).await;
        moved.exits(2).says("give it again");
    }
    red.run("eval --set model.extra_body.service_tier=priority")
        .await
        .exits(2)
        .says("an operator's");
    let admin = server.user(&server.token("red", "boss", "admin").await);
    admin.run("model set small --input-price 0").await.exits(2).says("an admin of the project");
    admin.run(&format!("model set own --base-url {url}")).await.exits(2).says("--allow-endpoints");
    red.run("eval --set model.registered=tiny").await.exits(2).says(r#"has "large", "small""#);
    assert_eq!([elsewhere.calls(), server.provider.calls()], [0, 0]);
}

#[tokio::test]
async fn a_judge_and_a_fusions_seats_may_be_registered_too() {
    let server = Server::single().await;
    let red = server.team("red").await;
    server.provider.hold(|request| request.model() == tickets::OPTIMIZER);
    let judge =
        json!([{"name": "tone", "rubric": "Is it kind?", "model": {"registered": "large"}}]);
    red.write_job(&server.job().without("optimizer").without("goal").with("judge", judge));
    red.write("fuse.toml", "[model]\nregistered = \"large\"\n");
    for command in ["eval", "fuse Why? --job fuse.toml"] {
        let run = red.json(&format!("{command} --detach")).await;
        server.provider.wait_for(|traffic| traffic.held > 0).await;
        red.json(&format!("cancel {}", id(&run))).await;
        server.provider.wait_for(|traffic| traffic.in_flight == 0).await;
        let is_at_rest = async || (red.json("list").await[0]["active_tasks"] == 0).then_some(());
        eventually("its tasks to end", is_at_rest).await;
    }
    let bearer = format!("Bearer {KEY}");
    assert!(
        server.provider.requests().iter().all(|it| it.header("authorization") == Some(&bearer))
    );
}

#[tokio::test]
async fn without_a_server_a_key_needs_the_master_key_that_it_was_stored_under() {
    let (mut folder, provider) = (Project::new(lathe()), Provider::start(tickets::models).await);
    folder.write_rows(tickets::FILE, tickets::rows(ROWS));
    folder.write_job(
        &tickets::job(&provider)
            .without("model")
            .without("optimizer")
            .with("model.registered", "m"),
    );
    let set = format!(
        "model set m --model {} --base-url {} --key-env KEY",
        tickets::TASK_MODEL,
        provider.url()
    );
    folder.set_env("KEY", KEY);
    folder.run(&set).await.exits(2).says("LATHE_MASTER_KEY");
    folder.set_env("LATHE_MASTER_KEY", MASTER_KEY);
    assert_eq!(folder.json(&set).await["key"], "****8035");

    folder.set_env("LATHE_MASTER_KEY", "f".repeat(64));
    folder.run("eval").await.exits(4).says("cannot be decrypted");
    assert_eq!(provider.calls(), 0);
    folder.set_env("LATHE_MASTER_KEY", MASTER_KEY);
    assert_eq!(folder.json("eval").await["usage"]["calls"], ROWS);
}

#[tokio::test]
async fn a_registered_model_has_its_protocol_headers_and_caching_and_the_job_its_effort() {
    let (folder, provider) = (Project::new(lathe()), Provider::start(tickets::models).await);
    folder.write_rows(tickets::FILE, tickets::rows(1));
    let job = tickets::job(&provider).without("model").without("optimizer");
    let job = job.with("prompt.system", "Think about the topic. ".repeat(200));
    folder.write_job(&job.with("model.registered", "m").with("model.reasoning_effort", "low"));
    let settings =
        r#"--api responses --prompt-cache false --image-input url --headers {"X-Title":"a"}"#;
    let set = format!("model set m --model gpt-6-luna --base-url {} {settings}", provider.url());
    assert_eq!(folder.json(&set).await["image_input"], "url");

    folder.json("eval").await;
    let request = provider.requests().pop().unwrap();
    assert_eq!(request.uri.path(), "/v1/responses");
    assert_eq!([request.header("x-title"), request.effort()], [Some("a"), Some("low")]);
    assert!(!request.body.to_string().contains("prompt_cache"));
}
