//! The log of requests, and feedback.

use lathe_tests::{caller::question, web};
use serde_json::{Value, json};

use super::Shop;
use crate::scene::*;

const SECRET: &str = "<script>alert('Ticket #5')</script>";

fn from(user: &str, text: &str) -> Value {
    json!({"model": "support", "user": user, "messages": [{"role": "user", "content": text}]})
}

fn is_on_disk(shop: &Shop, text: &str) -> bool {
    let files = ["lathe.db", "lathe.db-wal"]
        .map(|name| std::fs::read(shop.path(&format!(".lathe/{name}"))).unwrap_or_default());
    files.iter().any(|bytes| String::from_utf8_lossy(bytes).contains(text))
}

#[tokio::test]
async fn each_request_leaves_one_record_and_the_route_sums_them() {
    let mut shop = Shop::serving(2).await;
    let reply = shop.caller.chat(from("ann", SECRET)).await;
    for ticket in 1..8 {
        shop.caller.ask(ticket).await;
    }
    let page = async |path: &str| {
        web::send(&format!("127.0.0.1:{}", shop.server.http), &format!("GET {path}"), &[], "")
            .await
            .1
    };
    shop.log(8).await;
    web::assert_says(&page("/routes/support").await, &["Requests 8", "billing 37.5%", "Deployed"]);
    web::assert_says(&page("/").await, &["support", "Serving"]);

    shop.caller.chat(json!({"model": "support", "messages": []})).await;
    shop.server.end(rustix::process::Signal::TERM).await.exits(0);
    let log = shop.run("route export support").await.json_lines();
    assert_eq!(log.len(), 9);
    assert_has(
        &log[0],
        json!({
            "id": reply.json()["id"], "lane": "production", "version": reply.header("x-lathe-version"), "user": "ann",
            "variables": {"text": SECRET}, "reply": "billing", "decision": "billing", "output_tokens": 2, "error": null,
        }),
    );
    assert_has(
        &shop.json("route show support").await["production"],
        json!({"requests": 9, "errors": 1, "classes": {"billing": 0.375}}),
    );
    shop.run("route show support").await.says("invalid_request").says("37.5%");
}

#[tokio::test]
async fn feedback_is_checked_and_all_of_it_is_kept_even_ahead_of_its_record() {
    let shop = Shop::serving(1).await;
    // A record waits for its shadow.
    shop.deploy(&shop.measure(2).await, "--shadow").await;
    shop.provider.hold(|it| it.transcript().contains("invoice is"));
    let reply = shop.caller.until(1, |_| shop.provider.traffic().held > 0).await;
    shop.provider.release();
    shop.provider.wait_for(|traffic| traffic.in_flight == 0).await;
    shop.provider.hold(|it| it.transcript().contains("invoice is"));
    let id = shop.caller.chat(question(5)).await.json()["id"].take();

    let say = async |body: Value| shop.caller.send("POST /v1/feedback", body).await;
    for (body, status) in [
        (json!({"id": id, "expected": "weather"}), 400),
        (json!({"id": id, "score": 7}), 400),
        (json!({"id": id}), 400),
        (json!({"id": "chatcmpl-0123456789abcdef0123456789abcdef", "score": 1}), 404),
        (json!({"id": reply.json()["id"], "score": 0}), 200),
        (json!({"id": id, "expected": "BILLING"}), 200),
        (json!({"id": id, "expected": "refund"}), 200),
    ] {
        assert_eq!(say(body.clone()).await.status, status, "{body}");
    }
    assert!(shop.log(1).await.iter().all(|it| it["id"] != id));
    shop.provider.release();
    assert_has(
        &shop.route_once(|it| it["trial"]["labels"] == 1).await["trial"],
        json!({"canary_score": 1.0}),
    );
    let record = shop.log(2).await.into_iter().find(|it| it["id"] == id).unwrap();
    assert_eq!(each(&record["labels"], "/expected"), json!(["billing", "refund"]));
}

#[tokio::test]
async fn a_user_can_be_forgotten_and_a_route_can_keep_no_text() {
    let shop = Shop::serving(2).await;
    let reply = shop.caller.chat(from("ann", "Ticket #1 of Ann's")).await;
    shop.caller.correct(&reply, 1).await;
    shop.caller.chat(from("bob", "Ticket #1 of Bob's")).await;
    shop.log(2).await;
    assert_eq!(shop.json("route forget support --user ann").await["requests"], 1);
    assert!(!is_on_disk(&shop, "of Ann's") && is_on_disk(&shop, "of Bob's"));

    shop.json("route set support --keep-text-days 0").await;
    shop.caller.chat(from("cy", "Ticket #1 of Cy's")).await;
    for record in shop.log(2).await {
        assert_has(
            &record,
            json!({"user": null, "variables": null, "reply": null, "decision": "billing"}),
        );
    }
    assert!(!is_on_disk(&shop, "of Bob's") && !is_on_disk(&shop, "of Cy's"));

    // A label may quote the text, so it goes too, although that was never stored.
    shop.caller.correct(&shop.caller.ask(1).await, 1).await;
    let has_labels = async || shop.log(3).await.iter().any(|it| it["labels"][0].is_object());
    assert!(has_labels().await);
    lathe_tests::wait::eventually("the label's end", async || {
        shop.json("route set support --keep-text-days 0").await;
        (!has_labels().await).then_some(())
    })
    .await;
}
