//! Awkward text in replies, labels and files.

use lathe_tests::{provider::Response, tickets};
use rust_xlsxwriter::{Formula, Workbook};
use serde_json::json;

use crate::scene::{ROWS, Scene, assert_has, each, id};

const KEY: &str = "sk-planted-7d1c4e9b2a6f8035";

#[tokio::test]
async fn a_key_that_a_reply_quotes_is_blanked_but_a_stand_in_is_not() {
    for (key, reply) in [(KEY, "[key]"), ("x", "x"), ("shipping", "shipping")] {
        let mut scene = Scene::scripted(move |_| Response::text(key)).await;
        scene.project.set_env("KEY", key);
        let run = scene.evaluate(scene.job().with("model.api_key_env", "KEY")).await;
        assert_eq!(scene.cells(&run).await[0]["reply"], reply);
    }
}

#[tokio::test]
async fn a_key_that_an_agent_prints_is_blanked() {
    let mut scene = Scene::new().await;
    scene.project.set_env("VENDOR_KEY", KEY);
    let command = json!(["/bin/sh", "-c", r#"echo "{\"output\": \"$VENDOR_KEY\"}""#]);
    let job = scene.job().without("model").without("optimizer").with("agent.revision", "1");
    let run = scene.evaluate(job.with("agent.command", command)).await;
    assert_eq!(scene.cells(&run).await[0]["reply"], "[key]");
}

#[tokio::test]
async fn a_reply_that_ends_in_half_an_emoji_is_paid_once_and_graded() {
    let body = r#"{"choices": [{"message": {"content": "Hi \ud83d"}, "finish_reason": "stop"}]}"#;
    let scene = Scene::scripted(move |_| Response::raw(200, body)).await;
    let run = scene.evaluate(scene.job()).await;
    assert_eq!(scene.provider.calls(), ROWS);
    assert_has(&scene.cells(&run).await[0], json!({"reply": "Hi \u{fffd}", "grade": "incorrect"}));
}

#[tokio::test]
async fn json_holds_no_code_that_a_terminal_obeys() {
    let (scene, label) = (Scene::scripted(|_| Response::text("no")).await, "a\u{9b}2j");
    scene.write_rows(tickets::FILE, (0..4).map(|n| json!({"text": n, "label": label})));
    let output = scene.run("eval --json").await.exits(0);
    assert!(!output.stdout.contains('\u{9b}') && output.json().to_string().contains(label));
}

#[tokio::test]
async fn exported_messages_have_one_place_to_fill() {
    let scene = Scene::new().await;
    let awkward = |mut row: serde_json::Value| {
        row["text"] = format!("{} It says {{{{text}}}}.", row["text"].as_str().unwrap()).into();
        row
    };
    scene.write_rows(tickets::FILE, tickets::rows(ROWS).map(awkward));
    let run = scene.optimise(scene.one_round().with("search.strategy", "examples")).await;
    let messages = scene.run(&format!("export {} --format messages", id(&run))).await.exits(0);
    assert_eq!(messages.says("It says { {text}}.").stdout.matches("{{text}}").count(), 1);
}

#[tokio::test]
async fn rows_between_two_stray_quotes_are_not_lost() {
    let scene = Scene::new().await;
    let row = |n| match n {
        10 => "\"Urgent: it broke,billing\n".into(),
        60 => "My screen is 15\",billing\n".into(),
        _ => format!("Ticket {n},billing\n"),
    };
    scene.write("rows.csv", format!("text,label\n{}", String::from_iter((1..=100).map(row))));
    scene.write_job(&scene.job().with("dataset.path", "rows.csv"));
    scene.run("eval").await.exits(2).says("rows.csv:11").says("dataset.quoted");
}

#[tokio::test]
async fn polish_is_sent_as_it_was_written() {
    let (scene, text) =
        (Scene::scripted(|_| Response::text("a")).await, "Proszę o zwrot pieniędzy");
    scene.write("rows.csv", encoding_rs::WINDOWS_1250.encode(&format!("text,label\n{text},a\n")).0);
    scene
        .evaluate(scene.job().with("dataset.path", "rows.csv").with("prompt.text", "{{text}}"))
        .await;
    assert_eq!(scene.provider.requests()[0].body["messages"][0]["content"], text);
}

#[tokio::test]
async fn a_workbooks_error_is_no_label() {
    let (scene, mut workbook) = (Scene::scripted(|_| Response::text("a")).await, Workbook::new());
    let rows = [["text", "label"], ["one", "a"], ["two", "a"], ["three", ""]];
    let sheet = workbook.add_worksheet().write_row_matrix(0, 0, rows).unwrap();
    sheet.write(3, 1, Formula::new("NA()").set_result("#N/A")).unwrap();
    scene.write("rows.xlsx", workbook.save_to_buffer().unwrap());
    let run = scene.evaluate(scene.job().with("dataset.path", "rows.xlsx")).await;
    assert_eq!(each(&scene.cells(&run).await, "/grade"), json!(["correct", "correct"]));
}

#[tokio::test]
async fn a_file_of_messages_is_not_sent_as_one_text() {
    let scene = Scene::new().await;
    scene.write_job(&scene.job().without("prompt").with("prompt.file", "prompt.json"));
    let messages =
        json!([{"role": "system", "content": "Sort."}, {"role": "user", "content": "{{text}}"}]);
    for file in [json!({"messages": messages}), messages] {
        scene.write("prompt.json", file.to_string());
        scene.run("eval").await.exits(2).says("prompt.file").says("prompt.messages_file");
    }
}
