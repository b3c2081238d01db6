//! What a user takes away from a search is what it has proved.

use lathe_tests::{
    provider::Response,
    tickets::{self, PROMPT, optimizer::Step, row},
};
use serde_json::{Value, json};

use super::is_rewritten;
use crate::scene::{ROWS, Scene, TEST, assert_has, each, id};

#[tokio::test]
async fn after_a_loss_on_test_it_is_the_baseline_that_is_exported() {
    let scene = Scene::scripted(|request| match Step::of(request) {
        None if is_rewritten(request) && tickets::asked(request) > ROWS => Response::text("lost"),
        _ => tickets::models(request),
    })
    .await;
    scene.write_rows("test.jsonl", (101..=140).map(row));
    let job = scene.one_round().with("dataset.test", "test.jsonl");
    scene.write_job(&job.with("method", json!([{"name": "reflect", "strategy": "reflect"}])));
    for command in ["run", "compare"] {
        scene.run(command).await.exits(0).says("Take the baseline:");
        let run = scene.newest_run().await;
        assert_eq!(scene.json(&format!("export {}", id(&run))).await, PROMPT);
        let cells = scene.cells(&run).await;
        assert!(!cells.as_array().unwrap().is_empty() && !cells.to_string().contains("lost"));
    }
}

#[tokio::test]
async fn a_comparisons_rows_are_its_winners() {
    let scene = Scene::new().await;
    scene.write_job(
        &scene.one_round().with("method", json!([{"name": "reflect", "strategy": "reflect"}])),
    );
    let grades = each(&scene.cells(&scene.json("compare").await).await, "/grade");
    assert_eq!(
        grades.as_array().unwrap().iter().filter(|grade| *grade == "correct").count(),
        TEST / 2
    );
}

#[tokio::test]
async fn worked_examples_are_not_left_behind_unasked() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.one_round().with("search.strategy", "examples")).await;
    let refusal =
        scene.run(&format!("export {}", id(&run))).await.exits(2).says("--format messages");
    assert_eq!(refusal.stdout, "");
    assert_eq!(scene.json(&format!("export {} --format prompt", id(&run))).await, PROMPT);
}

#[tokio::test]
async fn a_prompts_name_stands_for_its_last_winner_or_the_users_choice() {
    let scene = Scene::new().await;
    let by_name = scene.one_round().without("prompt").with("prompt.name", "tickets");
    let evaluated = async || scene.evaluate(by_name.clone()).await["version"].take();
    let run = scene.optimise(scene.one_round()).await;
    let scratch = scene.evaluate(scene.job().with("prompt.text", "Guess. {{text}}")).await;
    assert_eq!(evaluated().await, run["best"]["version"]);
    assert_has(
        &scene.json("prompt list").await,
        json!([{"versions": 3, "chosen": run["best"]["version"]}]),
    );

    let start =
        async || -> Value { scene.optimise(by_name.clone()).await["baseline"]["version"].take() };
    assert_eq!(
        [start().await, start().await],
        [run["best"]["version"].clone(), run["best"]["version"].clone()]
    );
    scene.run(&format!("prompt use {}", id(&scratch))).await.exits(0).says("version 3");
    let list = scene.run("prompt list tickets").await.exits(0).stdout;
    assert!(
        list.lines().any(|line| line.trim().starts_with('3') && line.contains("chosen")),
        "{list}"
    );
    assert_eq!(
        [evaluated().await, start().await],
        [scratch["version"].clone(), scratch["version"].clone()]
    );
}
