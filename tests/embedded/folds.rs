//! Cross-validation of a whole search.

use std::collections::BTreeSet;

use lathe_tests::tickets::{self, TASK_MODEL, mentioned};
use serde_json::json;

use crate::scene::{Scene, assert_has, id};

#[tokio::test]
async fn each_row_is_tested_once_by_a_search_that_never_saw_it() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(40));
    let run = scene
        .optimise(scene.job().with("search.strategy", "examples").with("dataset.folds", 4))
        .await;
    assert_has(
        &run,
        json!({
            "test": null,
            "cross_validation": {"folds": 4, "rows": 40, "baseline": 0.25, "best": 1.0, "verdict": "improved"},
            "best": {"score": 1.0},
            "warnings": [],
        }),
    );
    let told = scene.run(&format!("show {}", id(&run))).await.exits(0).stdout;
    assert!(told.contains("measures the search as a method"), "{told}");

    let (children, mut tested) = (run["children"].as_array().unwrap(), BTreeSet::new());
    for fold in 1..=4 {
        let child = |suffix: String| {
            children.iter().find(|it| it["name"].as_str().unwrap().ends_with(&suffix)).unwrap()
        };
        let search = scene.json(&format!("show {}", id(child(format!("fold {fold}"))))).await;
        let test = scene.held_out(child(format!("fold {fold} · best · test"))).await;
        let mut seen = scene.held_out(&search).await;
        seen.extend(mentioned(&search["best"]["examples"].to_string()));
        assert!(
            test.len() == 10 && seen.len() > 15 && seen.is_disjoint(&test),
            "{seen:?} {test:?}"
        );
        tested.extend(test);
    }
    assert_eq!(tested.len(), 40);
    let sent = Vec::from_iter(scene.requests_to(TASK_MODEL).iter().map(|it| it.transcript()));
    assert_eq!(BTreeSet::from_iter(&sent).len(), sent.len(), "no request is paid for twice");
}

#[tokio::test]
async fn folds_are_refused_beside_a_split_and_over_too_few_rows() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(8));
    let job = scene.job().with("dataset.folds", 5);
    for (job, remedy) in
        [(job.clone().with("dataset.split", "none"), "remove this"), (job, "it takes 10")]
    {
        scene.write_job(&job);
        let error = scene.run("run").await.exits(2).stderr;
        assert!(error.contains("dataset.folds") && error.contains(remedy), "{error}");
    }
}
