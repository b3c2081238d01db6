//! A repetition is a call of its own, and only rows count towards an interval.

use std::{collections::HashMap, sync::Mutex};

use lathe_tests::{
    provider::Response,
    tickets::{Topic, asked},
};
use serde_json::json;

use crate::scene::{ROWS, Scene, TEST, assert_has, id};

#[tokio::test]
async fn each_row_gets_a_pass_rate_and_more_repetitions_pay_only_for_the_new() {
    // Even tickets are always right, and odd ones only the first time.
    let times = Mutex::new(HashMap::<_, u32>::new());
    let scene = Scene::scripted(move |request| {
        let ticket = asked(request);
        let time = *times.lock().unwrap().entry(ticket).and_modify(|it| *it += 1).or_default();
        Response::text(if ticket.is_multiple_of(2) || time == 0 {
            Topic::of(ticket).label
        } else {
            "no"
        })
    })
    .await;
    scene.evaluate(scene.job().with("experiment.repetitions", 2)).await;
    let run = scene.evaluate(scene.job().with("experiment.repetitions", 4)).await;
    assert_eq!(scene.provider.calls(), 4 * ROWS);
    assert_has(
        &run,
        json!({
            "usage": {"calls": 2 * ROWS, "reused": 2 * ROWS},
            "cells": {"total": 4 * ROWS},
            "metrics": {"accuracy": 0.625},
            "spreads": {"accuracy": {"rows": ROWS, "mean": 0.625}},
        }),
    );
    // Rows at 1 and 1/4 give a standard error of 4.2 points; cells as rows would give 2.7.
    let half = (run["spreads"]["accuracy"]["high"].as_f64().unwrap() - 0.625) * 100.0;
    assert!((7.0..9.5).contains(&half), "{half}");

    let cells = scene.cells(&run).await;
    assert_eq!(cells.as_array().unwrap().len(), 4 * ROWS);
    assert_has(&cells[3], json!({"row": 1, "repetition": 4, "pass_rate": 0.25}));
    assert_has(&cells[4], json!({"row": 2, "repetition": 1, "pass_rate": 1.0}));
    scene.run(&format!("show {}", id(&run))).await.exits(0).says("80 rows, 4 times each");
}

#[tokio::test]
async fn a_search_repeats_its_rows_and_tests_on_rows() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.one_round().with("experiment.repetitions", 2)).await;
    assert_has(&run["test"], json!({"rows": TEST, "baseline": 0.25, "best": 0.5}));
    let test = run["ledger"].as_array().unwrap().iter().find(|line| line["phase"] == "test");
    assert_eq!(test.unwrap()["usage"]["calls"], 2 * 2 * TEST);
}
