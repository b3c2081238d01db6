//! Where the first version comes from.

use lathe_tests::{
    provider::Response,
    tickets::{
        self, BILLING, PROMPT, TASK_MODEL,
        optimizer::{self, Step, records},
    },
};
use serde_json::json;

use crate::scene::{SELECTION, Scene, TEST, TRAIN, assert_contains, assert_has, goal, id};

#[tokio::test]
async fn from_the_dataset_the_optimizer_writes_it() {
    let scene = Scene::new().await;
    let job = scene.one_round().without("prompt").with("description", "Route the post.");
    let run = scene.optimise(job.with("search.first_version_rows", 12)).await;
    assert_has(
        &run,
        json!({
            "first_version_steps": [{"name": "generate", "status": "completed"}],
            "baseline": {"prompt": PROMPT, "score": 0.25}, "best": {"score": 0.5},
        }),
    );
    let [draft] = &scene.requests_for(Step::Draft)[..] else { panic!("one draft") };
    assert_eq!(records(draft, "sample_rows").len(), 12);
    assert!(draft.question().contains("Route the post."));
    assert_eq!(scene.requests_to(TASK_MODEL)[0].schema().unwrap()["required"], json!(["label"]));
}

#[tokio::test]
async fn a_first_version_cannot_read_the_answer_under_another_name() {
    let scene = Scene::replacing(Step::Draft, |request| {
        let mut reply = optimizer::reply(request);
        reply["variables"][0]["datasetField"] = "label".into();
        Response::json(reply)
    })
    .await;
    scene.write_job(&scene.job().without("prompt"));
    let run = scene.run("run --json").await.exits(1).json();
    assert_contains(&run["message"], "round 0: generate");
    assert_contains(&run["message"], "{{label}}, which is no input");
    assert!(scene.requests_to(TASK_MODEL).is_empty());
}

#[tokio::test]
async fn from_a_version_by_its_id_or_as_the_newest_of_its_name() {
    let scene = Scene::new().await;
    let first = scene.optimise(scene.one_round()).await;
    let job = scene.job().without("prompt").with("goal", goal("accuracy", 0.0));

    let by_name = scene.optimise(job.clone().with("prompt.name", "tickets")).await;
    assert_has(&by_name["baseline"], json!({"version": first["best"]["version"], "score": 0.5}));
    assert_contains(&by_name["baseline"]["prompt"], &BILLING.rule());

    let original = first["baseline"]["version"].as_str().unwrap();
    let by_id = scene.optimise(job.with("prompt.version", &original[..8])).await;
    assert_has(&by_id["baseline"], json!({"version": original, "score": 0.25}));
}

#[tokio::test]
async fn from_an_experiment_whose_replies_are_not_paid_for_again() {
    let scene = Scene::new().await;
    let experiment = scene.json("eval").await;
    let job = scene.one_round().without("prompt").with("prompt.experiment", id(&experiment));
    let run = scene.optimise(job).await;
    assert_has(
        &run,
        json!({
            "baseline": {"version": experiment["version"], "score": 0.25},
            "usage": {"reused": SELECTION + TRAIN, "calls": 5 + SELECTION + 2 * TEST},
        }),
    );

    scene.run("run --set model.name=other").await.exits(2).says("it ran on another model");
    scene.write_rows(tickets::FILE, tickets::rows(40));
    scene.run("run").await.exits(2).says("it ran on another dataset");
}

#[tokio::test]
async fn from_a_file_with_a_system_message() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(1));
    scene.write("prompt.txt", "\u{feff}Sort\r\n{{ text }}\r\n");
    let job = scene.job().without("prompt").with("prompt.file", "prompt.txt");
    scene.evaluate(job.with("prompt.system", "Be brief.")).await;
    assert_eq!(
        scene.provider.requests()[0].body,
        json!({"model": TASK_MODEL, "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Sort\nTicket #1: what about my invoice?"},
        ]}),
    );
}

#[tokio::test]
async fn evaluating_a_name_again_measures_its_newest_version() {
    let scene = Scene::new().await;
    scene.json("eval").await;
    scene.write(
        "newest.toml",
        scene.job().without("prompt").with("prompt.name", "tickets").to_string(),
    );
    assert_eq!(scene.json("eval newest.toml").await["metrics"]["accuracy"], 0.25);
    scene.json("run").await;
    assert_eq!(scene.json("eval newest.toml").await["metrics"]["accuracy"], 1.0);
}

#[tokio::test]
async fn a_search_from_another_models_version_says_what_its_baseline_is() {
    let scene = Scene::new().await;
    let measured = scene.evaluate(scene.job().with("model.name", "other")).await;
    scene.write_job(
        &scene.job().without("prompt").with("prompt.version", measured["version"].clone()),
    );
    scene.run("plan").await.exits(0).says("The starting version is for other");
}
