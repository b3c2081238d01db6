//! Many rows, large rows and slow rows.

use lathe_tests::tickets;
use serde_json::{Value, json};

use crate::scene::{Scene, assert_has, each, id};

#[tokio::test]
async fn slow_rows_hold_up_no_others() {
    const ROWS: usize = 3_000;
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(ROWS));
    scene.write_job(&scene.job().with("model.concurrency", 128));
    scene.provider.hold(|request| tickets::asked(request).is_multiple_of(40));

    let process = scene.spawn("eval --json");
    scene.provider.wait_for(|traffic| traffic.calls == ROWS && traffic.held == ROWS / 40).await;
    scene.provider.release();
    process.finish().await.exits(0);

    assert_eq!(scene.provider.calls(), ROWS);
    assert_has(&scene.newest_run().await, json!({"cells": {"correct": ROWS / 4, "pending": 0}}));
}

#[tokio::test]
async fn a_verdict_on_many_rows_is_worked_out_by_a_task() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(1_800));
    let run = scene.optimise(scene.one_round().with("model.concurrency", 64)).await;

    assert_has(&run, json!({"state": "completed", "test": {"verdict": "improved"}}));
    let store = rusqlite::Connection::open(scene.path(".lathe/lathe.db")).unwrap();
    let sql = "SELECT detail FROM events WHERE kind = 'task_ended' AND run = ?";
    let mut ended = store.prepare(sql).unwrap();
    let ended = ended.query_map([id(&run)], |row| row.get::<_, String>(0)).unwrap();
    let ended = Vec::from_iter(ended.map(Result::unwrap));
    assert!(ended.iter().any(|key| key.starts_with("gain/")), "{ended:?}");
}

#[tokio::test]
async fn rows_that_fill_several_pages_are_all_scored_and_exported() {
    let scene = Scene::new().await;
    let notes = "x".repeat(1_500_000);
    let with_notes = |mut row: Value| {
        row["notes"] = notes.as_str().into();
        row
    };
    scene.write_rows(tickets::FILE, tickets::rows(8).map(with_notes));
    let run = scene.evaluate(scene.job().with("experiment.repetitions", 2)).await;

    assert_has(&run, json!({"cells": {"total": 16, "correct": 4}}));
    let mut rows: Vec<usize> =
        serde_json::from_value(each(&scene.cells(&run).await, "/row")).unwrap();
    rows.sort();
    assert_eq!(rows, Vec::from_iter((1..=8).flat_map(|row| [row, row])));
}
