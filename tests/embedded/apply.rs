//! `lathe apply`.

use lathe_tests::{
    provider::Response,
    tickets::{self, TOPICS, Topic},
};
use serde_json::{Value, json};

use crate::scene::*;

const NEW_ROWS: usize = 40;

/// A finished search whose winner is always right, and a file of new tickets.
async fn won() -> (Scene, String) {
    let scene = Scene::new().await;
    let run = scene.json("run").await;
    let line = |ticket| format!("00{ticket},{}\n", tickets::row(ticket)["text"].as_str().unwrap());
    scene.write(
        "new.csv",
        String::from_iter(
            ["Id,Text\n".into()].into_iter().chain((1001..=1000 + NEW_ROWS).map(line)),
        ),
    );
    (scene, id(&run).into())
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

#[tokio::test]
async fn every_format_keeps_the_cells_and_adds_the_answers() {
    let (scene, id) = won().await;
    let before = scene.provider.calls();
    scene.run(&format!("apply {id} new.csv --out out.csv")).await.exits(0).says("Wrote out.csv");
    assert!(scene.read("out.csv").starts_with(
        "Id,Text,prediction,error\n001001,Ticket #1001: what about my invoice?,billing,\n"
    ));

    for format in ["tsv", "jsonl", "xlsx", "parquet"] {
        scene.json(&format!("apply {id} new.csv --out out.{format}")).await;
        // Read back by applying to it, which also meets columns that are named like ours.
        scene
            .run(&format!("apply {id} out.{format} --out back.jsonl"))
            .await
            .exits(0)
            .says("prediction_2");
        let rows = lines(&scene.read("back.jsonl"));
        assert_eq!(rows.len(), NEW_ROWS);
        for (row, ticket) in rows.iter().zip(1001..) {
            let label = Topic::of(ticket).label;
            assert_has(
                row,
                json!({"Id": format!("00{ticket}"), "prediction": label, "prediction_2": label, "error_2": null}),
            );
        }
    }
    assert_eq!(scene.provider.calls() - before, NEW_ROWS);
    assert_has(
        &scene.newest_run().await,
        json!({"kind": "experiment", "tags": {"file": "out.parquet"}}),
    );
}

#[tokio::test]
async fn a_prediction_is_the_decision_that_was_scored_and_never_a_formula() {
    let (scene, id) = won().await;
    scene.provider.answer_with(|request| match tickets::asked(request) {
        1001 => Response::text("I would say **Billing**."),
        1002 => Response::text("=cmd()"),
        1003 => Response::error(400, "Not this one"),
        1004 => Response::cut_off("acc"),
        _ => tickets::models(request),
    });
    scene.run(&format!("apply {id} new.csv --out out.csv")).await.exits(0).says("2 rows");
    let text = scene.read("out.csv");
    let ends =
        Vec::from_iter(text.lines().skip(1).take(4).map(|line| line.split_once("?,").unwrap().1));
    assert_eq!(ends, ["billing,", "'=cmd(),", ",HTTP 400: Not this one", ",cut_off"]);
}

#[tokio::test]
async fn labels_in_the_file_leave_no_row_out() {
    let (scene, id) = won().await;
    let row = |ticket: usize| json!({"text": tickets::row(ticket)["text"], "expected_output": ticket.is_multiple_of(2).then_some("x"), "n": ticket});
    scene.write_rows("new.jsonl", (1..=8).map(row));
    scene.json(&format!("apply {id} new.jsonl --out out.jsonl")).await;
    let rows = Value::from(lines(&scene.read("out.jsonl")));
    assert_eq!(each(&rows, "/n"), json!([1, 2, 3, 4, 5, 6, 7, 8]));
    assert_eq!(
        each(&rows, "/prediction"),
        Value::from_iter((1..=8).map(|it| TOPICS[it % 4].label))
    );
}

#[tokio::test]
async fn the_file_appears_only_once_a_capped_and_killed_run_is_whole() {
    let (scene, id) = won().await;
    let (command, before) = (format!("apply {id} new.csv --out out.csv"), scene.provider.calls());
    scene.run(&format!("{command} --max-calls 10")).await.exits(4).says("No file is written");
    scene.spawn_held(&format!("{command} --max-calls 100"), before + 20).await.kill().await;
    assert!(!scene.path("out.csv").exists());

    scene.provider.release();
    scene.json(&command).await;
    assert_eq!(scene.read("out.csv").lines().count(), 1 + NEW_ROWS);
    assert!(scene.provider.calls() - before <= NEW_ROWS + CONCURRENCY);
}

#[tokio::test]
async fn it_can_use_a_batch() {
    let (scene, id) = won().await;
    scene.provider.batches();
    scene.json(&format!("apply {id} new.csv --out out.csv --batch")).await;
    assert_eq!(scene.provider.batches().sizes(), [NEW_ROWS]);
}

#[tokio::test]
async fn what_would_keep_the_file_from_being_written_is_refused_before_any_call() {
    let (scene, id) = won().await;
    let calls = scene.provider.calls();
    scene.write("other.csv", "body\nHello\n");
    scene.write_rows("long.jsonl", [json!({"text": "a".repeat(40_000)})]);
    for (arguments, cause) in [
        ("new.csv --out out.doc", ".parquet"),
        ("new.csv --out new.csv", "itself"),
        ("new.csv --out nowhere/out.csv", "does not exist"),
        ("other.csv --out out.csv", "reads a column \"text\""),
        ("long.jsonl --out out.xlsx", "32,767"),
        ("new.csv --out out.csv --set model.temperature=1", "not be what was measured"),
        ("new.csv --out out.csv --set search.max_rounds=1", "give a key of"),
        ("new.csv --out out.csv --max-cost 1", "input_price"),
    ] {
        scene.run(&format!("apply {id} {arguments}")).await.exits(2).says(cause);
    }
    assert_eq!(scene.provider.calls(), calls);
}

#[tokio::test]
async fn one_price_can_be_changed_and_the_other_stays() {
    let (scene, _) = won().await;
    let run = scene.evaluate(lathe_tests::bill::priced(scene.job(), "model")).await;
    let apply = format!("apply {} new.csv --out out.csv --max-cost 100", id(&run));
    scene.json(&format!("{apply} --set model.input_price=0")).await;
    assert!(scene.newest_run().await["usage"]["cost_usd"].as_f64() > Some(0.0));
}
