//! What a report says.

use lathe_domain::scoring::cell::{Cell, Grade};
use lathe_store::Store;
use lathe_tests::{
    council,
    provider::Response,
    tickets::{self, ACCOUNT, BILLING, optimizer::Step},
    web::{assert_says, words},
};
use serde_json::json;

use super::{Site, path, report};
use crate::scene::{Scene, id};

#[tokio::test]
async fn a_search_leaves_a_report_with_its_verdict_changes_and_cost() {
    let scene = Scene::new().await;
    scene.write_job(&scene.one_round().with("model.input_price", 1).with("model.output_price", 2));
    let output = scene.run("run").await.exits(0);
    let (_, file) = output.stdout.trim_end().rsplit_once("The report is ").unwrap();
    let page = scene.read(file);
    assert_says(
        &page,
        &[
            "Improved by 25.0 points",
            "from 25.0% to 50.0% on 24 rows that the search never saw",
            "95% interval +",
            "Goals not met",
            "Rows fixed 6 0 broken, 12 still wrong",
            "Round 1 reflect 50.0% ✓ The best",
            "Some topics are never explained.",
            "billing 6 100.0% 100.0% 0.0% 100.0%",
            "refund → account: 6",
            "Task model selection 48",
            "Optimizer analyze",
        ],
    );
    assert!(page.contains(&format!("<ins>{}\n</ins>", BILLING.rule())));
    assert!(!page.contains("href=\"/") && !page.contains("http://") && !page.contains("src="));
}

#[tokio::test]
async fn a_lost_placeholder_is_shown_as_patched() {
    let rewrite = json!({"prompt": "Say account, billing, refund or shipping.", "changeSummary": "Shortened it."});
    let scene = Scene::replacing(Step::Rewrite, move |_| Response::json(rewrite.clone())).await;
    let run = scene.optimise(scene.one_round()).await;
    assert_says(&report(&scene, &run).await, &["The optimizer lost text , which was patched"]);
}

#[tokio::test]
async fn a_comparison_has_an_interval_for_each_method() {
    let scene = Scene::new().await;
    let methods = json!([{"strategy": "reflect"}, {"strategy": "examples"}]);
    scene.write_job(&scene.one_round().with("method", methods));
    let run = scene.json("compare").await;
    let phrases = [
        "The winner: examples",
        "examples +75.0 (+",
        "reflect +25.0 (",
        "The prompt from examples",
    ];
    assert_says(&report(&scene, &run).await, &phrases);
    assert_says(
        &report(&scene, &run["children"][0]).await,
        &["The run that it is part of tests it."],
    );
}

#[tokio::test]
async fn a_fusion_has_its_drafts_evaluation_and_merge() {
    let scene = Scene::scripted(council::models).await;
    scene.write_job(&council::job(&scene.provider));
    let page = report(&scene, &scene.json("fuse How?").await).await;
    assert_says(&page, &["How?", council::ANSWER, "It must avoid Driving."]);
    assert_says(&page, &council::DRAFTS);
}

#[tokio::test]
async fn a_run_that_has_nothing_to_show_says_why() {
    let scene = Scene::scripted(|_| Response::error(401, "No such key")).await;
    for command in ["run", "eval"] {
        let run = scene.run(&format!("{command} --json")).await.exits(4).json();
        let phrases = ["Stopped", "No such key", "Nothing is measured yet"];
        assert_says(&report(&scene, &run).await, &phrases);
    }
}

#[tokio::test]
async fn bad_ids_and_places_are_refused() {
    let scene = Scene::new().await;
    let run = scene.evaluate(scene.job()).await;
    scene.run("report ffffffffff").await.exits(2).says("there is no run");
    scene
        .run(&format!("report {} --out no/such.html", id(&run)))
        .await
        .exits(2)
        .says("no/such.html");
    let written = scene.json(&format!("report {}", id(&run))).await;
    assert_says(&scene.read(written["path"].as_str().unwrap()), &["Accuracy 25.0%"]);
}

#[tokio::test]
async fn with_100_000_cells_a_report_stays_small_and_says_what_it_left_out() {
    let (scene, rows, repetitions) = (Scene::new().await, 5_000, 20);
    // Every character of it takes six bytes in HTML.
    let long = "\"".repeat(400);
    scene.write_rows(
        tickets::FILE,
        (0..rows).map(|row| json!({"text": format!("#{row} {long}"), "label": ACCOUNT.label})),
    );
    scene.write_job(
        &scene.job().with("experiment.repetitions", repetitions).with("budget.max_calls", 1),
    );
    let run = scene.run("eval --json").await.exits(4).json();

    // Straight into the store, since so many calls would take minutes.
    let cell = |at: u32| Cell {
        repetition: at % repetitions,
        grade: [Grade::Incorrect, Grade::Correct][(at / repetitions % 2) as usize],
        reply: at.is_multiple_of(repetitions).then(|| long.clone()),
        cause: at.is_multiple_of(repetitions).then(|| long.clone()),
        ..Cell::failed(at / repetitions, String::new())
    };
    let store = Store::sqlite(&scene.path(".lathe/lathe.db")).await.unwrap();
    let mut tx = store.begin().await.unwrap();
    for first in (0..rows * repetitions).step_by(2_000) {
        let cells = (first..first + 2_000).map(cell).collect();
        tx.record(id(&run).parse().unwrap(), Vec::new(), cells).await.unwrap();
    }
    tx.commit().await.unwrap();

    let page = report(&scene, &run).await;
    assert!(page.len() < 5_000_000, "{} bytes", page.len());
    let phrases =
        ["of 100,000 cells", "the first 100 rows of each outcome", "2,400 wrong, 2,400 right."];
    assert_says(&page, &phrases);
    let page = Site::start(&scene, "ui").await.get(&format!("{}?text=%234999", path(&run))).await;
    assert!(page.len() < 100_000 && words(&page).contains("5000 ✓ Right #4999"));
}
