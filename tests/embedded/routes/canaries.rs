//! Deploying, canaries and their trials.

use std::collections::BTreeSet;

use lathe_tests::{
    caller::question,
    provider::Response,
    tickets::{self, BILLING},
};
use serde_json::json;

use super::{Shop, knowing};
use crate::scene::*;

#[tokio::test]
async fn deploying_tells_what_is_known_and_refuses_what_is_worse() {
    let shop = Shop::open(Scene::new().await).await;
    let run = shop.json("run").await;
    let baseline = run["baseline"]["version"].as_str().unwrap();
    shop.run(&format!("deploy {baseline} --route support --canary 0.1"))
        .await
        .exits(2)
        .says("needs a version in production");
    shop.deploy(baseline, "").await;
    shop.run(&format!("deploy {} --route support --reason=better", id(&run)))
        .await
        .exits(0)
        .says("it is improved, +75.0 points");
    shop.run(&format!("deploy {baseline} --route support"))
        .await
        .exits(2)
        .says("it is worse, -75.0")
        .says("--force");
    shop.deploy(baseline, "--force").await;
    shop.caller.until(1, |it| it.header("x-lathe-version") == baseline).await;

    shop.json("route rollback support").await;
    assert_eq!(
        shop.caller.until(1, |it| it.header("x-lathe-version") != baseline).await.content(),
        "billing"
    );
    shop.json("route stop support").await;
    shop.caller.until(1, |it| it.status == 404).await;
    let events = shop.json("route show support").await["events"].take();
    assert_eq!(
        each(&events, "/action"),
        json!(["stopped", "rolled_back", "deployed", "deployed", "deployed"])
    );
    assert_has(
        &events[3],
        json!({"reason": "better", "actor": "(local)", "production": run["result_version"]}),
    );

    shop.json(&format!("delete {}", id(&run))).await;
    shop.run(&format!("version delete {baseline}"))
        .await
        .exits(2)
        .says("the route support has used it");
    shop.json("route delete support").await;
    shop.json(&format!("version delete {baseline}")).await;
}

#[tokio::test]
async fn a_canary_must_read_the_same_variables() {
    let shop = Shop::serving(1).await;
    let other = shop.evaluate(knowing(&shop, 1).with("prompt.text", "{{note}} {{text}}")).await;
    shop.run(&format!("deploy {} --route support --shadow", id(&other)))
        .await
        .exits(2)
        .says("a route of its own");
}

#[tokio::test]
async fn a_user_keeps_their_lane_and_a_larger_share_moves_nobody_out() {
    let shop = Shop::serving(1).await;
    let (version, mut shares) = (shop.measure(2).await, Vec::new());
    let in_canary = async |ticket: usize| {
        let mut users = BTreeSet::new();
        for user in 0..100 {
            let mut body = question(ticket + user);
            body["user"] = format!("user {user}").into();
            users.extend(
                (shop.caller.chat(body).await.header("x-lathe-lane") == "canary").then_some(user),
            );
        }
        users
    };
    for share in ["20%", "0.7"] {
        shop.deploy(&version, &format!("--canary {share}")).await;
        let least = shares.last().map_or(0, BTreeSet::len);
        lathe_tests::wait::eventually("the share", async || {
            (in_canary(0).await.len() > least).then_some(())
        })
        .await;
        shares.push(in_canary(100).await);
        assert_eq!(shares.last(), Some(&in_canary(200).await));
    }
    assert!(
        shares[0].is_subset(&shares[1]) && shares[0].len() < 45 && shares[1].len() > 45,
        "{shares:?}"
    );
}

#[tokio::test]
async fn production_answers_for_a_canary_that_fails_and_that_counts_against_it() {
    let shop = Shop::serving(1).await;
    shop.deploy(&shop.measure(2).await, "--canary 0.5 --auto").await;
    shop.provider.answer_with(|it| {
        if it.transcript().contains(&BILLING.rule()) {
            Response::error(400, "No")
        } else {
            tickets::models(it)
        }
    });
    for ticket in (4..).step_by(4).take(150) {
        let reply = shop.caller.ask(ticket).await;
        assert_eq!(
            (reply.content(), reply.header("x-lathe-lane")),
            (json!("account"), "production")
        );
        assert_eq!(shop.caller.correct(&reply, ticket).await.status, 200);
    }
    let route = shop.route_once(|it| it["canary"].is_null()).await;
    assert_has(&route["events"][0], json!({"action": "withdrawn", "actor": null}));
    assert!(shop.log(150).await.iter().any(|it| it["canary"]["error"] == "provider_error"));
    let canary = route["events"][1]["canary"].as_str().unwrap();
    shop.run(&format!("deploy {canary} --route support")).await.exits(2).says("as a canary");
}

#[tokio::test]
async fn a_shadow_keeps_no_caller_waiting_and_its_trial_hears_each_user_once() {
    let shop = Shop::serving(1).await;
    shop.deploy(&shop.measure(4).await, "--shadow").await;
    shop.provider.hold(|it| it.transcript().contains(&BILLING.rule()));
    shop.caller.until(1, |_| shop.provider.traffic().held > 0).await;
    for ticket in 0..2 * CONCURRENCY {
        assert_eq!(shop.caller.ask(ticket).await.content(), "account");
    }
    shop.provider.release();
    shop.provider.wait_for(|traffic| traffic.in_flight == 0).await;

    let label = async |ticket: usize, user: usize| {
        let mut body = question(ticket);
        body["user"] = format!("user {user}").into();
        shop.caller.correct(&shop.caller.chat(body).await, ticket).await;
    };
    for ticket in (1..).step_by(4).take(20) {
        label(ticket, ticket % 3).await;
    }
    assert_has(
        &shop.route_once(|it| it["trial"]["labels"] == 3).await["trial"],
        json!({"finding": null, "canary_score": 1.0}),
    );
    for ticket in (2..).step_by(4).take(20) {
        label(ticket, 100 + ticket).await;
    }
    assert_has(
        &shop.route_once(|it| it["trial"]["labels"] == 23).await["trial"],
        json!({"finding": "better"}),
    );
    shop.run("route promote support").await.exits(0).says("it is improved");
    shop.caller.until(1, |it| it.content() == "billing").await;
}
