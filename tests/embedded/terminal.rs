//! What people read.

use lathe_tests::{
    provider::Response,
    tickets::{
        self, BILLING,
        optimizer::{self, Step, extended},
    },
};
use serde_json::json;

use crate::scene::{Scene, id};

/// Would retitle the window and clear the screen.
const ESCAPES: &str = "\u{1b}]0;owned\u{7}\u{9b}2J";

#[tokio::test]
async fn a_piped_search_prints_a_line_a_round_and_then_its_result() {
    let scene = Scene::new().await;
    scene.write_job(&scene.job().with("model.input_price", 1).with("model.output_price", 2));
    let output = scene.run("run").await.exits(0);

    let is_telling = |line: &&str| !line.starts_with([' ', 'w', 'C']);
    let progress: Vec<_> = output.stderr.lines().filter(is_telling).collect();
    assert!(
        progress[0].contains("calls over 32 train, 24 selection and 24 test rows."),
        "{output}"
    );
    assert_eq!(
        progress[1..],
        [
            "Baseline  25.0% accuracy on selection",
            "Round 1   50.0% reflect, new best",
            "Round 2   75.0% reflect, new best",
            "Round 3   100.0% reflect, new best",
        ],
    );

    let run = scene.newest_run().await;
    let short = &id(&run)[..8];
    let output = output.says("test                  24     25.0%  100.0%");
    let output = output.says("Improved: +75.0 points (95% interval +");
    let output = output.says(&format!("  + {}\n", BILLING.rule())).says("252 calls · ");
    output.says(&format!("lathe export {short} --format messages"));
    scene.run("list").await.exits(0).says(short).says("25.0% → 100.0% improved");
    scene.run(&format!("show {short}")).await.exits(0).says("Round 3").says("tickets · R2 · train");
}

#[tokio::test]
async fn escape_codes_in_rows_replies_and_errors_never_reach_the_terminal() {
    let scene = Scene::replacing(Step::Rewrite, |request| {
        let mut reply = optimizer::reply(request);
        reply["prompt"] = extended(request, &format!("{ESCAPES} {}", BILLING.rule())).into();
        Response::json(reply)
    })
    .await;
    let rows = tickets::rows(40).map(|mut row| {
        row["text"] = format!("{ESCAPES}{}", row["text"]).into();
        row
    });
    scene.write_rows(tickets::FILE, rows);
    scene.write_rows("odd.jsonl", [json!({"text": "#1", "label": ESCAPES, ESCAPES: 1})]);
    scene.write_job(&scene.job().without("search"));

    let mut outputs = vec![
        scene.run("run").await.exits(0),
        scene.run(&format!("show {}", id(&scene.newest_run().await))).await.exits(0),
        scene.run("eval --set dataset.path=odd.jsonl").await.exits(0),
        scene.run("eval --set dataset.path=odd.jsonl --set dataset.expected=x").await.exits(2),
    ];
    scene.provider.answer_with(|_| Response::error(401, ESCAPES));
    outputs.push(scene.run("eval --fresh").await.exits(4));

    for output in outputs {
        let printed = output.says("owned").to_string();
        assert!(!printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
    }
}
