//! Fields and labels reach the search, the diff, the report and the exports.

use lathe_tests::{provider::Response, tickets::OPTIMIZER};
use serde_json::json;

use super::{asked, echoing, example};
use crate::scene::{Scene, assert_has, id};

#[tokio::test]
async fn a_search_is_told_which_field_is_wrong_and_proves_its_gain_there() {
    let scene = Scene::new().await;
    let rows = example(&scene, "invoices");
    scene.provider.answer_with(move |request| {
        if request.model() == OPTIMIZER {
            return Response::json(
                json!({"prompt": "Copy the total too.\n\n{{text}}", "changeSummary": "Total."}),
            );
        }
        let mut invoice = asked(&rows, "text", request)["expected"].clone();
        if !request.question().contains("total too") {
            invoice["total"].take();
        }
        Response::json(invoice)
    });
    let job = scene
        .one_round()
        .with("dataset.path", "invoices.jsonl")
        .with("dataset.expected", "expected");
    let job = job.with("prompt.text", "Read it.\n\n{{text}}").with("search.strategy", "revise");
    let job = job.with("dataset.split", json!({"train": 0.25, "selection": 0.25, "test": 0.5}));

    let run = scene.optimise(job.clone().without("goal")).await;
    assert_has(&run, json!({"measure": "score", "test": {"best": 1.0, "verdict": "improved"}}));
    assert!(run["test"]["baseline"].as_f64().unwrap() >= 0.8);
    assert!(scene.requests_to(OPTIMIZER)[0].transcript().contains("total: missed"));
    assert_eq!(scene.json(&format!("diff {}", id(&run))).await["fixed"], run["test"]["rows"]);
    scene.run(&format!("report {} --out report.html", id(&run))).await.exits(0);
    assert!(scene.read("report.html").contains("<h2>Fields</h2>"));

    let run = scene.optimise(job.with("goal", json!([{"field": "total", "at_least": 0.9}]))).await;
    assert_has(
        &run,
        json!({"measure": "accuracy[total]", "reason": "goals_met", "test": {"gain": 1.0, "verdict": "improved"}}),
    );
}

#[tokio::test]
async fn several_columns_make_an_object_and_a_schema_of_the_users_is_sent_as_it_is() {
    let reply = json!({"reasoning": "Because.", "name": "P", "age": 4, "mood": "calm"});
    let (scene, job) =
        echoing(&[json!({"reply": reply.to_string(), "name": "P", "age": "3"})]).await;
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}, "age": {"type": "integer"}, "mood": {}}});
    scene.write("person.json", schema.to_string());
    let job = job
        .with("dataset.expected", json!(["name", "age"]))
        .with("output.schema_file", "person.json");
    let run = scene.evaluate(job.with("output.reasoning", true)).await;
    assert_has(
        &run["metrics"],
        json!({"score": 0.5, "accuracy": 0.0, "fields": {"age": {"wrong": 1}}}),
    );
    assert_eq!(scene.cells(&run).await[0]["faults"], json!({"age": "wrong"}));
    let request = scene.provider.requests().pop().unwrap();
    let keys = Vec::from_iter(request.schema().unwrap()["properties"].as_object().unwrap().keys());
    assert_eq!(keys, ["reasoning", "name", "age", "mood"]);
}

#[tokio::test]
async fn exports_keep_every_column_and_a_score_splits_by_any() {
    let row = |n: usize| json!({"ticket_id": format!("00{n}"), "lang": (["de", "en", "en"][n % 3]), "reply": (["no", "yes.", "Yes"][n % 3]), "label": 1});
    let (scene, job) = echoing(&Vec::from_iter((0..9).map(row))).await;
    let run = scene.evaluate(job.with("dataset.label_names", json!({"1": "yes"}))).await;
    let table = scene.run(&format!("export {} --format csv", id(&run))).await.exits(0).stdout;
    let lines: Vec<_> = table.lines().collect();
    assert!(
        lines[0].ends_with(",ticket_id,lang,label") && lines[1].ends_with(",000,de,1"),
        "{table}"
    );
    assert_eq!(scene.cells(&run).await[4]["columns"], row(4));

    let split = scene.json(&format!("show {} --by lang", id(&run))).await;
    assert_has(
        &split,
        json!([{"value": "en", "rows": 6, "score": 1.0}, {"value": "de", "rows": 3, "score": 0.0}]),
    );
    scene.run(&format!("show {} --by land", id(&run))).await.exits(2).says("no column \"land\"");
}

#[tokio::test]
async fn worked_examples_follow_the_schema() {
    let row = |n: usize| json!({"reply": format!("Bill {n}"), "total": format!("{n},200.50"), "paid": "TRUE"});
    let (scene, job) = echoing(&Vec::from_iter((1..=40).map(row))).await;
    let job =
        job.with("dataset.expected", json!(["total", "paid"])).with("search.strategy", "examples");
    scene.optimise(job.with("search.max_rounds", 1)).await;
    let requests = scene.provider.requests();
    let shown =
        requests.iter().flat_map(|it| it.messages()).find(|it| it.role == "assistant").unwrap();
    assert!(shown.content.ends_with(r#"200.5, "paid": true}"#), "{shown:?}");
}
