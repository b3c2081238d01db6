//! A gain is real: who sees which rows and fields, and what luck alone can show.

mod causes;
mod luck;
mod results;
mod unseen;
mod verdicts;

use std::collections::BTreeSet;

use lathe_tests::{
    provider::{Request, Response},
    tickets::{self, OPTIMIZER, TASK_MODEL, mentioned, optimizer::Step, row},
};
use serde_json::{Value, json};

use crate::scene::{ROWS, SELECTION, Scene, TEST, TRAIN, assert_contains, assert_has, goal};

fn seen_by_optimizer(scene: &Scene) -> BTreeSet<usize> {
    let requests = scene.requests_to(OPTIMIZER);
    mentioned(&requests.iter().map(|it| it.body.to_string()).collect::<String>()).collect()
}

fn is_rewritten(request: &Request) -> bool {
    tickets::TOPICS.iter().any(|topic| request.question().contains(&topic.rule()))
}

async fn tickets_in(scene: &Scene, run: &Value, split: &str) -> BTreeSet<usize> {
    let cells = scene.cells(run).await;
    let cells = cells.as_array().unwrap().iter().filter(|cell| cell["split"] == split);
    cells.flat_map(|cell| mentioned(cell["inputs"]["text"].as_str().unwrap())).collect()
}

#[tokio::test]
async fn the_optimizer_sees_only_train_and_test_is_read_last() {
    let scene = Scene::new().await;
    let job = scene.job().without("prompt").with("dataset.inputs", json!(["text"]));
    let run = scene.optimise(job).await;

    let (held_out, seen) = (scene.held_out(&run).await, seen_by_optimizer(&scene));
    assert_eq!(held_out.len(), SELECTION + TEST);
    assert!(seen.len() >= TRAIN * 3 / 4 && seen.is_disjoint(&held_out), "{seen:?}");

    let test = tickets_in(&scene, &run, "test").await;
    let is_test = |it: &Request| it.model() == TASK_MODEL && test.contains(&tickets::asked(it));
    let requests = scene.provider.requests();
    let (search, proof) = requests.split_at(requests.len() - 2 * TEST);
    assert!(!search.iter().any(|it| is_test(it)) && proof.iter().all(|it| is_test(it)));
}

#[tokio::test]
async fn each_model_sees_only_the_fields_listed_for_it() {
    let scene = Scene::new().await;
    let job = scene
        .one_round()
        .with("search.strategy", "auto")
        .with("search.max_examples", 1)
        .with("retrieval.k", 0);
    let job = job.with("dataset.inputs", json!(["text", "label"]));
    let run = scene.optimise(job.with("dataset.analysis_only", json!(["note"]))).await;
    assert_ne!(run["best"]["examples"], json!([]));

    let sent =
        |model, text| scene.requests_to(model).iter().any(|it| it.transcript().contains(text));
    assert!(sent(OPTIMIZER, "Note on #") && !sent(TASK_MODEL, "Note on #"));
    assert!(!sent(OPTIMIZER, "@example.com") && !sent(TASK_MODEL, "@example.com"));
    assert!(!sent(OPTIMIZER, "{{label}}"));
}

#[tokio::test]
async fn the_first_split_follows_its_seed_and_keeps_duplicates_together() {
    let scene = Scene::new().await;
    let shouted = tickets::rows(ROWS).map(|mut row| {
        row["text"] = row["text"].as_str().unwrap().to_uppercase().into();
        row
    });
    scene.write_rows(tickets::FILE, tickets::rows(ROWS).chain(shouted));
    scene.write_job(&scene.job().with("goal", goal("accuracy", 0.0)));

    let run = scene.json("run").await;
    assert_eq!(
        run["rows"],
        json!({"train": 2 * TRAIN, "selection": 2 * SELECTION, "test": 2 * TEST, "judged": 2 * SELECTION})
    );
    let test = tickets_in(&scene, &run, "test").await;
    let selection = tickets_in(&scene, &run, "selection").await;
    assert_eq!(
        (test.len(), selection.len(), test.is_disjoint(&selection)),
        (TEST, SELECTION, true)
    );

    assert_eq!(tickets_in(&scene, &scene.json("run --fresh").await, "test").await, test);
    assert_eq!(
        tickets_in(&scene, &scene.json("run --set dataset.seed=1").await, "test").await,
        test
    );
    std::fs::remove_dir_all(scene.path(".lathe")).unwrap();
    assert_ne!(
        tickets_in(&scene, &scene.json("run --set dataset.seed=1").await, "test").await,
        test
    );
}

#[tokio::test]
async fn given_files_are_the_splits() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, (1..=8).map(row));
    scene.write_rows("dev.jsonl", (11..=22).map(row));
    scene.write_rows("test.jsonl", (31..=46).map(row));
    let job = scene.one_round().with("dataset.selection", "dev.jsonl");
    let run = scene.optimise(job.with("dataset.test", "test.jsonl")).await;

    assert_eq!(run["rows"], json!({"train": 8, "selection": 12, "test": 16, "judged": 12}));
    assert_eq!(tickets_in(&scene, &run, "selection").await, (11..=22).collect());
    assert_eq!(tickets_in(&scene, &run, "test").await, (31..=46).collect());
    assert_eq!(seen_by_optimizer(&scene), [1, 2, 3, 5, 6, 7].into());
}

#[tokio::test]
async fn a_test_row_that_is_also_in_train_is_refused_or_dropped() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, (1..=20).map(row));
    scene.write_rows("test.jsonl", (17..=28).map(row));
    let job = scene.one_round().with("dataset.test", "test.jsonl");
    scene.write_job(&job);
    scene.run("run").await.exits(2).says("row 1 of this file is also row 17").says("4 rows");
    assert_eq!(scene.provider.calls(), 0);

    let run = scene.optimise(job.with("dataset.overlap", "drop")).await;
    assert_contains(&run["warnings"][0], "Set aside 4 rows");
    assert_eq!(tickets_in(&scene, &run, "test").await, (17..=28).collect());
    assert!(seen_by_optimizer(&scene).iter().all(|&ticket| ticket < 17));
}

#[tokio::test]
async fn too_few_rows_get_a_warning_with_the_number_that_would_do() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(40));
    let run = scene.optimise(scene.one_round()).await;
    assert_has(&run["test"], json!({"rows": 12, "gain": 0.25, "verdict": "inconclusive"}));
    assert_eq!((&run["test"]["low"], run["warnings"].as_array().unwrap().len()), (&json!(0.0), 1));
    assert_contains(&run["warnings"][0], "has 12 rows, and a gain of this size takes about 59");
    scene.run("plan").await.exits(0).says("about 98, or 327 rows in all");
}

#[tokio::test]
async fn without_a_split_nothing_is_claimed() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(20));
    let run = scene.optimise(scene.one_round().with("dataset.split", "none")).await;
    assert_has(&run, json!({"best": {"score": 0.5}, "test": null, "usage": {"calls": 2 * 20 + 5}}));
    assert_contains(&run["warnings"][0], "any gain will be overstated");
}

#[tokio::test]
async fn a_gain_that_holds_on_selection_alone_is_found_out() {
    let scene = Scene::scripted(|request| match Step::of(request) {
        None if is_rewritten(request) && tickets::asked(request) > ROWS => Response::text("lost"),
        _ => tickets::models(request),
    })
    .await;
    scene.write_rows("test.jsonl", (101..=140).map(row));
    scene.write_job(
        &scene.job().with("goal", goal("accuracy", 0.4)).with("dataset.test", "test.jsonl"),
    );

    let run = scene.run("run --check --json").await.exits(3).json();
    let test = json!({"gain": -0.25, "verdict": "worse", "goals_met": false});
    assert_has(&run, json!({"goals_met": true, "test": test}));
}
