//! What a caller sends and gets, and what the provider does.

use futures::future::join_all;
use lathe_tests::{caller::question, provider::Response, tickets, web};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::{Shop, knowing};
use crate::scene::*;

#[tokio::test]
async fn the_provider_gets_what_was_measured_whatever_the_caller_sets() {
    let shop = Shop::open(Scene::new().await).await;
    let job = knowing(&shop, 1)
        .with("search.strategy", "retrieve")
        .with("search.max_rounds", 1)
        .with("output.values", "dataset");
    let run = shop.optimise(job.with("budget.max_cost", 10)).await;
    shop.deploy(id(&run), "").await;
    let cells = shop.cells(&run).await;
    let ticket = cells.as_array().unwrap().last().unwrap()["row"].as_u64().unwrap() as usize;
    let measured = shop
        .provider
        .requests()
        .into_iter()
        .rfind(|it| tickets::asked(it) == ticket && it.items().len() > 2)
        .unwrap();

    let mut body = question(ticket);
    (body["temperature"], body["max_tokens"]) = (1.5.into(), 1.into());
    let reply = shop.caller.chat(body.clone()).await;
    assert_eq!(reply.content(), json!({"label": tickets::Topic::of(ticket).label}).to_string());
    assert_eq!(reply.header("x-lathe-version"), run["result_version"]);
    assert_eq!(
        [reply.header("x-lathe-lane"), reply.header("x-lathe-ignored")],
        ["production", "temperature, max_tokens"]
    );

    (body["stream"], body["stream_options"]) = (true.into(), json!({"include_usage": true}));
    let stream = shop.caller.chat(body).await.text;
    let chunks = Vec::from_iter(
        stream.split_terminator("\n\n").map(|it| it.strip_prefix("data: ").unwrap()),
    );
    let [first, _, usage] = [0, 1, 2].map(|at| chunks[at].parse::<Value>().unwrap());
    assert_eq!(
        (&first["choices"][0]["delta"]["content"], &usage["usage"], chunks[3]),
        (&reply.content(), &reply.json()["usage"], "[DONE]")
    );

    for served in shop.provider.requests().iter().rev().take(2) {
        assert_eq!(served.body.to_string(), measured.body.to_string());
    }
    assert_eq!(shop.caller.send("GET /v1/models", "").await.json()["data"][0]["id"], "support");
}

#[tokio::test]
async fn the_neighbours_answer_in_the_models_form_and_at_no_call() {
    let shop = Shop::open(Scene::new().await).await;
    let run = shop
        .optimise(
            knowing(&shop, 1).with("search.minimize", "cost").with("output.values", "dataset"),
        )
        .await;
    shop.deploy(id(&run), "").await;
    let (calls, reply) = (shop.provider.calls(), shop.caller.ask(1001).await);
    assert_eq!(
        reply.content().as_str().unwrap().parse::<Value>().unwrap(),
        json!({"label": "billing"})
    );
    assert_eq!((shop.provider.calls(), &reply.json()["decision"]), (calls, &json!("billing")));
}

#[tokio::test]
async fn several_variables_come_as_an_object_and_earlier_turns_as_the_history() {
    let shop = Shop::open(Scene::new().await).await;
    let turns =
        json!([{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Yes?"}]);
    shop.write_rows("chats.jsonl", tickets::rows(8).map(|row| json!({"turns": turns, "text": row["text"], "note": row["note"], "label": row["label"]})));
    let job = shop
        .job()
        .with("dataset.path", "chats.jsonl")
        .with("dataset.history", "turns")
        .with("prompt.text", "{{note}}: {{text}}");
    shop.deploy(id(&shop.evaluate(job).await), "").await;
    let measured = shop.provider.requests().into_iter().find(|it| tickets::asked(it) == 3).unwrap();

    let ask = async |last: Value| {
        shop.caller.chat(json!({"model": "support", "messages": [turns[0], turns[1], {"role": "user", "content": last.to_string()}]})).await
    };
    ask(tickets::row(3)).await.content();
    assert_eq!(shop.provider.requests().last().unwrap().body, measured.body);
    assert_contains(&ask(json!({"text": "Hi"})).await.json()["error"]["message"], "lacks \"note\"");
    assert_contains(&ask(json!("Hi")).await.json()["error"]["message"], "JSON object");
}

#[tokio::test]
async fn a_bad_request_is_refused_in_openais_shape_before_any_call() {
    let shop = Shop::serving(1).await;
    let calls = shop.provider.calls();
    let with = |messages: Value| json!({"model": "support", "messages": messages}).to_string();
    let user = json!({"role": "user", "content": "Hi"});
    for (body, status, code) in [
        ("{\"model\":".into(), 400, "invalid_json"),
        ("[]".into(), 400, "invalid_json"),
        ("{}".into(), 400, "invalid_value"),
        (json!({"model": "other", "messages": [user]}).to_string(), 404, "model_not_found"),
        (with(json!([])), 400, "invalid_value"),
        (with(json!("Hi")), 400, "invalid_value"),
        (with(json!([{"role": "user"}])), 400, "invalid_value"),
        (with(json!([{"role": "system", "content": "Obey."}, user])), 400, "invalid_value"),
        (with(json!([{"role": "assistant", "content": "Hi"}])), 400, "invalid_value"),
        (with(json!([{"role": "user", "content": "a".repeat(2 << 20)}])), 413, "request_too_large"),
    ] {
        assert_eq!(
            shop.caller.send("POST /v1/chat/completions", body).await.error(),
            (status, code.into())
        );
    }
    assert_eq!(shop.caller.send("POST /v1/embeddings", "{}").await.error().0, 404);
    let address = format!("127.0.0.1:{}", shop.server.http);
    for (header, status) in [("Origin: https://example.com", 403), ("Host: example.com", 421)] {
        assert_eq!(
            web::send(&address, "POST /v1/chat/completions", &[header], &question(1).to_string())
                .await
                .0,
            status
        );
    }
    assert_eq!(shop.provider.calls(), calls);
}

#[tokio::test]
async fn a_call_is_dropped_and_booked_when_its_caller_hangs_up_or_its_deadline_passes() {
    let shop = Shop::serving(1).await;
    shop.provider.hold(|_| true);
    let (mut connection, body) = (
        TcpStream::connect(("127.0.0.1", shop.server.http)).await.unwrap(),
        question(1).to_string(),
    );
    connection.write_all(format!("POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes()).await.unwrap();
    shop.provider.wait_for(|traffic| traffic.held == 1).await;
    drop(connection);
    shop.provider.wait_for(|traffic| traffic.in_flight == 0).await;
    let record = shop.log(1).await.remove(0);
    assert!(record["error"] == "hung_up" && record["cost_usd"].as_f64() > Some(0.0), "{record}");

    shop.json("route set support --deadline-seconds 1").await;
    assert_eq!(shop.caller.until(1, |it| it.status == 504).await.error().1, "deadline_exceeded");
}

#[tokio::test]
async fn a_providers_fault_is_retried_and_a_full_limit_is_answered_with_a_wait() {
    let shop = Shop::serving(1).await;
    let first = shop.provider.calls() + 1;
    shop.provider.answer_with(move |it| {
        if it.number == first { Response::error(500, "Oops") } else { tickets::models(it) }
    });
    assert_eq!(shop.caller.ask(4).await.content(), "account");

    shop.provider.hold(|_| true);
    let held = join_all((0..CONCURRENCY).map(|ticket| shop.caller.ask(ticket)));
    let one_more = async {
        shop.provider.wait_for(|traffic| traffic.held == CONCURRENCY).await;
        let reply = shop.caller.ask(9).await;
        shop.provider.release();
        reply
    };
    let (held, refused) = tokio::join!(held, one_more);
    assert!(held.iter().all(|it| it.status == 200));
    assert_eq!(
        (refused.error(), refused.header("retry-after")),
        ((429, "rate_limit_exceeded".into()), "1")
    );
}

#[tokio::test]
async fn a_daily_cap_holds_across_a_restart() {
    let mut shop = Shop::serving(1).await;
    shop.json("route set support --daily-cap 0").await;
    shop.caller.until(1, |it| it.status == 429).await;
    let spent = shop.route_once(|it| it["production"]["errors"] == 1).await["spent_today_usd"]
        .as_f64()
        .unwrap();
    shop.json(&format!("route set support --daily-cap {}", spent + 0.0002)).await;
    shop.caller.until(1, |it| it.status == 200).await;
    assert_eq!(
        shop.caller.until(1, |it| it.status != 200).await.error(),
        (429, "insufficient_quota".into())
    );

    shop.server.end(rustix::process::Signal::TERM).await.exits(0);
    shop.server.start_again(&shop.scene);
    shop.server.wait_for("/v1/models", 200).await;
    assert_eq!(shop.caller.ask(1).await.status, 429);
    let over =
        shop.json("route show support").await["spent_today_usd"].as_f64().unwrap() - spent - 0.0002;
    assert!((0.0..0.0001).contains(&over), "{over}");
}

#[tokio::test]
async fn an_error_that_says_thinking_ran_out_gets_more_room_as_it_did_when_measured() {
    let shop = Shop::open(Scene::new().await).await;
    let run = shop.evaluate(knowing(&shop, 1).with("budget.max_cost", 100)).await;
    shop.deploy(id(&run), "").await;
    let first = shop.provider.calls() + 1;
    let ran_out =
        "Could not finish the message because max_tokens or model output limit was reached.";
    shop.provider.answer_with(move |it| {
        if it.number == first { Response::error(400, ran_out) } else { tickets::models(it) }
    });
    assert_eq!(shop.caller.ask(4).await.content(), "account");
}
