//! Review, and searches on the rows that labels add.

use std::collections::{BTreeMap, BTreeSet};

use lathe_tests::{
    browser::Browser,
    tickets::{self, TOPICS, Topic},
};
use serde_json::{Value, json};

use super::{Shop, knowing};
use crate::scene::*;

/// Labels what the page shows by its key, and returns the ticket.
async fn label_one(browser: &mut Browser) -> usize {
    let text = browser.evaluate("document.querySelector('#item dd').innerText").await;
    let ticket = tickets::mentioned(text.as_str().unwrap()).next().unwrap();
    browser.evaluate("window.isOld = true").await;
    browser.strike(&(ticket % TOPICS.len() + 1).to_string()).await;
    browser.wait_until("!window.isOld && document.readyState == 'complete'").await;
    ticket
}

/// The tickets that a search's result was measured on, by part.
async fn parts(scene: &Scene, run: &Value) -> BTreeMap<String, BTreeSet<usize>> {
    let mut parts = BTreeMap::<_, BTreeSet<_>>::new();
    for cell in scene.cells(run).await.as_array().unwrap() {
        parts
            .entry(cell["split"].as_str().unwrap().into())
            .or_default()
            .extend(tickets::mentioned(cell["inputs"]["text"].as_str().unwrap()));
    }
    parts
}

#[tokio::test]
#[ignore = "needs chromium on PATH"]
async fn the_whole_loop_tests_on_no_row_that_an_ancestor_saw() {
    let shop = Shop::open(Scene::new().await).await;
    let first = shop.optimise(shop.one_round()).await;
    shop.deploy(id(&first), "").await;
    for ticket in 1001..=1060 {
        let reply = shop.caller.ask(ticket).await;
        if ticket % 2 == 0 {
            shop.caller.correct(&reply, ticket).await;
        }
    }
    shop.log(60).await;

    let mut browser = Browser::start().await;
    browser.open(&format!("http://127.0.0.1:{}/routes/support", shop.server.http)).await;
    browser.press("#review").await;
    browser.wait_for("#item", "Ticket #").await;
    browser.wait_for_count(".opinion", 0).await;
    let mut drawn = BTreeSet::new();
    for _ in 0..20 {
        assert!(drawn.insert(label_one(&mut browser).await));
    }

    let job = shop
        .job()
        .without("prompt")
        .with("prompt.route", "support")
        .with("dataset.route", "support");
    let second = shop.optimise(job).await;
    assert_has(
        &second,
        json!({"baseline": {"version": first["result_version"]}, "test": {"verdict": "improved"}}),
    );
    let labelled = (1001..=1060).filter(|it| it % 2 == 0 || drawn.contains(it)).count();
    assert_eq!(
        ["train", "selection", "test"]
            .map(|it| second["rows"][it].as_u64().unwrap() as usize)
            .iter()
            .sum::<usize>(),
        ROWS + labelled
    );
    let (old, new) = (parts(&shop, &first).await, parts(&shop, &second).await);
    for part in ["selection", "test"] {
        let added = &new[part] - &old[part];
        assert!(
            old[part].is_subset(&new[part]) && !added.is_empty() && added.is_subset(&drawn),
            "{part}: {added:?}"
        );
    }

    shop.deploy(id(&second), "--canary 0.5 --auto").await;
    for ticket in 2001..=2200 {
        shop.caller.correct(&shop.caller.ask(ticket).await, ticket).await;
    }
    let route = shop.route_once(|it| it["canary"].is_null()).await;
    assert_has(
        &route["events"][0],
        json!({"action": "promoted", "production": second["result_version"]}),
    );

    browser.open(&format!("http://127.0.0.1:{}/routes/support", shop.server.http)).await;
    browser.press("#ask-to-rollback").await;
    browser.wait_until("document.activeElement.name == 'reason'").await;
    browser.press("#rollback .danger").await;
    browser.wait_for("#history", "Rolled back").await;
    assert_eq!(browser.complaints, Vec::<Value>::new());
}

#[tokio::test]
#[ignore = "needs chromium on PATH"]
async fn a_disputed_request_shows_both_answers_and_its_text_stays_text() {
    let shop = Shop::serving(1).await;
    shop.deploy(&shop.measure(2).await, "--shadow").await;
    let mut body = lathe_tests::caller::question(1);
    body["messages"][0]["content"] = "<img src=x onerror=alert(1)> Ticket #1".into();
    lathe_tests::wait::eventually("a dispute", async || {
        shop.caller.ask(4).await;
        shop.caller.chat(body.clone()).await;
        shop.log(1).await.iter().any(|it| it["canary"]["decision"] == "billing").then_some(())
    })
    .await;
    let mut browser = Browser::start().await;
    browser
        .open(&format!("http://127.0.0.1:{}/routes/support/review?draw=disputed", shop.server.http))
        .await;
    for text in ["<img src=x", "Canary: billing", "Production: account"] {
        browser.wait_for("#item", text).await;
    }
    assert_eq!(browser.complaints, Vec::<Value>::new());
}

#[tokio::test]
#[ignore = "needs chromium on PATH"]
async fn labels_of_rows_reach_the_next_search_which_says_if_its_test_was_relabelled() {
    let shop = Shop::open(Scene::new().await).await;
    let spoiled = |mut row: Value| {
        let ticket = tickets::mentioned(row["text"].as_str().unwrap()).next().unwrap();
        match ticket {
            1..=3 => row["label"] = Value::Null,
            ticket if ticket % 20 == 9 => row["label"] = Topic::of(ticket + 1).label.into(),
            _ => {}
        }
        row
    };
    shop.write_rows(tickets::FILE, tickets::rows(200).map(spoiled));
    let job = knowing(&shop, 4).with("search.strategy", "retrieve").with("search.max_rounds", 1);
    let run = shop.optimise(job.clone()).await;

    let (mut browser, mut relabelled) = (Browser::start().await, 0);
    for draw in ["random", "disputed"] {
        browser
            .open(&format!(
                "http://127.0.0.1:{}/runs/{}/review?draw={draw}",
                shop.server.http,
                id(&run)
            ))
            .await;
        while browser.evaluate("!!document.querySelector('#item')").await == true {
            label_one(&mut browser).await;
            relabelled += 1;
        }
        assert!(draw == "disputed" || relabelled == 3);
    }
    let again = shop.optimise(job).await;
    let warnings = json!(again["warnings"].to_string());
    assert_contains(&warnings, &format!("The labels of {relabelled} rows are from review"));
    assert_contains(&warnings, "whose label was changed by somebody who had seen");
    assert!(again["test"]["baseline"].as_f64() > run["test"]["baseline"].as_f64());
}
