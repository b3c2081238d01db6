//! What several workers and several runs share: results, limits and turns.

use std::time::Duration;

use lathe_tests::{
    cluster::ENDLESS_LEASE, project::Project, provider::Response, tickets, vendors::openai_error,
    wait::eventually,
};
use serde_json::{Value, json};

use crate::{CONCURRENCY, Fixture, ROWS, furnish, id, job, lathe};

/// All of an optimisation that does not depend on where or when it ran.
fn result(run: &Value) -> Value {
    let rounds = run["rounds"].as_array().unwrap().iter();
    let candidates = rounds.flat_map(|round| round["candidates"].as_array().unwrap());
    let candidates: Vec<_> =
        candidates.map(|it| json!([it["version"], it["metrics"], it["standing"]])).collect();
    let test = ["baseline", "best", "low", "high", "verdict"].map(|key| &run["test"][key]);
    json!([candidates, run["best"]["version"], run["best"]["examples"], test, run["usage"]])
}

#[tokio::test]
async fn one_job_gives_the_same_versions_and_scores_embedded_and_on_three_workers() {
    let it = Fixture::new(ENDLESS_LEASE, 1, 3).await;
    let laptop = Project::new(lathe());
    furnish(&laptop, &it.provider);
    for strategy in ["reflect", "auto"] {
        let command = format!("run --fresh --set search.strategy={strategy} --set dataset.seed=7");
        let (embedded, clustered) =
            (laptop.json(&command).await, it.project().json(&command).await);
        assert_eq!(embedded["test"]["verdict"], "improved");
        assert_eq!(result(&clustered), result(&embedded), "{strategy}");
    }
}

#[tokio::test]
async fn three_workers_settle_on_one_form_of_request_although_the_server_wavers() {
    let it = Fixture::new(ENDLESS_LEASE, 1, 3).await;
    // It takes a temperature with some rows, as a router does that has several upstreams.
    it.provider.answer_with(|request| match request.body.get("temperature") {
        Some(_) if tickets::asked(request) % 100 != 9 => {
            openai_error(400, "Unsupported value.", Some("temperature"), None)
        }
        Some(_) => Response::text("cold"),
        None => tickets::models(request),
    });
    it.provider.hold(|request| tickets::asked(request) % 100 == 9);
    let eval = it.project().spawn("eval --json --set model.temperature=0");
    let is_adapted = async || {
        let runs = it.project().json("list").await;
        runs.to_string().contains("refuses a temperature").then_some(())
    };
    eventually("the adaptation", is_adapted).await;
    it.provider.release();

    let run = eval.finish().await.exits(0).json();
    assert_eq!([&run["cells"]["correct"], &run["cells"]["failed"]], [ROWS / 4, 0]);
    let cells = it.project().run(&format!("export {} --format jsonl", id(&run))).await;
    assert!(!cells.exits(0).stdout.contains("cold"));
}

#[tokio::test]
async fn workers_may_each_serve_some_kinds_only() {
    let mut it = Fixture::new(ENDLESS_LEASE, 1, 0).await;
    it.cluster.add_worker("--task-kinds experiment");
    let follower = it.project().spawn("run --json");
    eventually("the baseline and its errors", async || {
        let children = it.project().json("list").await[0]["children"].clone();
        (children[1]["state"] == "completed").then_some(())
    })
    .await;
    assert!(it.provider.requests().iter().all(|request| request.model() == tickets::TASK_MODEL));

    it.cluster.add_worker("--task-kinds analyze,generate");
    assert_eq!(follower.finish().await.exits(0).json()["reason"], "goals_met");
}

#[tokio::test]
async fn ten_small_runs_finish_beside_a_huge_one_under_one_limit() {
    let it = Fixture::new(ENDLESS_LEASE, 1, 3).await;
    it.provider.answer_with(|request| tickets::models(request).after(Duration::from_millis(100)));
    it.project().write_rows("huge.jsonl", tickets::rows(10_000));
    let huge = it.project().json("eval --detach --set dataset.path=huge.jsonl").await;
    it.provider.wait_for(|traffic| traffic.calls > CONCURRENCY).await;

    it.project().write_rows(tickets::FILE, tickets::rows(20));
    it.project().write_job(&job(&it.provider));
    let small: Vec<_> = (0..10).map(|_| it.project().spawn("eval --fresh --json")).collect();
    for process in small {
        assert_eq!(process.finish().await.exits(0).json()["usage"]["calls"], 20);
    }
    let huge = it.project().json(&format!("show {}", id(&huge))).await;
    assert_eq!(huge["state"], "running");
    assert!(huge["usage"]["calls"].as_u64().unwrap() > CONCURRENCY as u64);
    assert_eq!(it.provider.traffic().peak_in_flight, CONCURRENCY);
}
