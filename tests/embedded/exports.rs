//! Taking prompts and results away.

use lathe_tests::{provider::Response, tickets};
use serde_json::{Value, json};

use crate::scene::{SELECTION, Scene, TEST, assert_has, each, id};

#[tokio::test]
async fn messages_are_exactly_what_was_measured() {
    let scene = Scene::new().await;
    let job = scene.job().without("search").with("prompt.system", "You sort tickets.");
    let run = scene.optimise(job.with("output.field", "label")).await;
    let export = async |format| scene.run(&format!("export {} --format {format}", id(&run))).await;

    let measured = scene.provider.requests().pop().unwrap();
    let row = tickets::row(tickets::asked(&measured));
    let filled = export("messages").await.stdout.replace("{{text}}", row["text"].as_str().unwrap());
    assert_eq!(serde_json::from_str::<Value>(&filled).unwrap(), measured.body["messages"]);
    assert_eq!(measured.messages().count(), 1 + 2 * 8 + 1);
    assert_eq!(export("version").await.json().get("output_schema"), measured.schema());

    let prompt = export("prompt").await.says("This is only the template");
    assert_eq!(prompt.stdout.strip_suffix('\n'), run["best"]["prompt"].as_str());
}

#[tokio::test]
async fn a_searchs_cells_are_those_of_its_best_version() {
    let scene = Scene::new().await;
    let cells = scene.cells(&scene.optimise(scene.one_round()).await).await;
    assert_eq!(
        each(&cells, "/split"),
        json!([vec!["selection"; SELECTION], vec!["test"; TEST]].concat())
    );
    for cell in cells.as_array().unwrap() {
        let row = tickets::row(cell["row"].as_u64().unwrap() as usize);
        let is_known = row["label"] == "account" || row["label"] == "billing";
        let grade = if is_known { "correct" } else { "incorrect" };
        assert_has(cell, json!({"expected": row["label"], "grade": grade}));
        assert_eq!(cell["inputs"], json!({"text": row["text"]}));
    }
}

#[tokio::test]
async fn csv_keeps_formulas_as_text_and_json_lines_keeps_all_as_it_was() {
    let scene = Scene::scripted(|request| Response::text(request.question())).await;
    let texts = ["=1+1", "@SUM(A1)", "+cmd", "-1.5", "a, \"b\"\nc"];
    scene.write_rows(tickets::FILE, texts.map(|text| json!({"text": text, "label": text})));
    let run = scene.evaluate(scene.job().with("prompt.text", "{{text}}")).await;

    let exported = scene.run(&format!("export {} --format csv", id(&run))).await.exits(0).stdout;
    let mut reader = csv::Reader::from_reader(exported.as_bytes());
    let header = reader.headers().unwrap().clone();
    let records: Vec<_> = reader.records().map(Result::unwrap).collect();
    for column in ["text", "expected", "decision", "reply"] {
        let at = header.iter().position(|name| name == column).unwrap();
        let values: Vec<_> = records.iter().map(|record| &record[at]).collect();
        assert_eq!(values, ["'=1+1", "'@SUM(A1)", "'+cmd", "-1.5", texts[4]], "{column}");
    }
    assert_eq!(each(&scene.cells(&run).await, "/reply"), json!(texts));
}

#[tokio::test]
async fn cells_come_in_the_files_order_across_pages() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(1100));
    scene.spawn_held("eval", 10).await.kill().await;
    let cells = scene.cells(&scene.newest_run().await).await;
    assert_eq!(each(&cells, "/row"), Value::from_iter(1..=1100));
    let pending = cells.as_array().unwrap().iter().filter(|cell| cell["grade"] == "pending");
    assert_eq!(pending.count(), 1090);
}
