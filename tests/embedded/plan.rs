//! The forecast of a job, held against the run that follows it.

use lathe_tests::{project::Job, provider::Response, tickets};
use serde_json::{Value, json};

use crate::scene::{ROWS, SELECTION, Scene, TEST, assert_contains, assert_has, id};

fn priced(job: Job) -> Job {
    let price = |job: Job, table: &str| {
        job.with(&format!("{table}.input_price"), 2).with(&format!("{table}.output_price"), 10)
    };
    price(price(job, "model"), "optimizer").with("model.max_output_tokens", 8)
}

/// Plans the command, runs it, and asserts that all it used lies within the plan's ranges.
async fn plan_and_run(scene: &Scene, job: Job, command: &str) -> Value {
    scene.write_job(&job);
    let calls = scene.provider.calls();
    let plan = scene.json(if command == "eval" { "plan --eval" } else { "plan" }).await;
    assert_eq!(scene.provider.calls(), calls);

    let usage = &scene.json(command).await["usage"];
    for key in ["calls", "input_tokens", "output_tokens", "cost_usd"] {
        let [least, most] = ["least", "most"].map(|end| plan["total"][key][end].as_f64().unwrap());
        let used = usage[key].as_f64().unwrap();
        assert!((least..=most).contains(&used), "{key}: {used} is not in {least}..{most}");
    }
    plan
}

fn exactly(count: usize) -> Value {
    json!({"least": count, "most": count})
}

#[tokio::test]
async fn a_plan_starts_no_run_and_refuses_what_a_run_would() {
    let scene = Scene::new().await;
    let text = scene.run("plan").await.exits(0).stdout;
    for part in ["80 rows: 32 train, 24 selection, 24 test", "no price", "gain of 40.4 points"] {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
    assert_eq!((scene.json("list").await, scene.provider.calls()), (json!([]), 0));

    let error = scene.run("plan --set dataset.expected=lable").await.exits(2).stderr;
    assert!(error.contains("\"label\""), "{error}");
}

#[tokio::test]
async fn an_evaluation_pays_for_exactly_the_cells_that_are_not_stored() {
    let scene = Scene::new().await;
    let plan = plan_and_run(&scene, priced(scene.job()), "eval").await;
    assert_has(&plan, json!({"cells_stored": 0, "total": {"calls": exactly(ROWS)}, "run": null}));
    let again = scene.json("plan --eval").await;
    assert_has(&again, json!({"state": "completed", "total": {"calls": exactly(0)}}));
    assert_has(&scene.json("plan --eval --fresh").await, json!({"cells_to_run": exactly(ROWS)}));

    scene.write_rows(tickets::FILE, tickets::rows(ROWS + 4));
    let job = priced(scene.job()).with("experiment.repetitions", 2);
    scene.write_job(&job);
    let listed = scene.run("plan --eval --cells").await.exits(0).stdout;
    let is = |state: &str| listed.lines().filter(|line| line.ends_with(state)).count();
    assert_eq!((is("  stored"), is("  to run")), (ROWS, ROWS + 8));
    assert!(listed.contains("row 80, repetition 1  stored"), "{listed}");
    let plan = plan_and_run(&scene, job, "eval").await;
    assert_has(
        &plan,
        json!({"cells": [], "cells_stored": ROWS, "cells_to_run": exactly(ROWS + 8)}),
    );
}

#[tokio::test]
async fn a_search_stays_within_its_ranges_whatever_its_strategy() {
    for strategy in ["reflect", "examples", "auto"] {
        let scene = Scene::new().await;
        let job =
            priced(scene.job()).with("search.strategy", strategy).with("search.max_rounds", 2);
        plan_and_run(&scene, job.without("goal"), "run").await;
    }
}

#[tokio::test]
async fn a_stored_baseline_tells_what_the_test_can_show() {
    let scene = Scene::new().await;
    scene.evaluate(priced(scene.job())).await;
    let plan = plan_and_run(&scene, priced(scene.one_round()), "run").await;
    assert_has(
        &plan,
        json!({"cells_stored": SELECTION, "power": {"rows": TEST, "headroom": 0.75}}),
    );
    let detectable = plan["power"]["detectable_gain"].as_f64().unwrap();
    assert!((detectable - 0.3575).abs() < 1e-4, "{detectable}");
}

#[tokio::test]
async fn a_new_judge_is_all_that_is_left_to_pay_for() {
    let scene = Scene::scripted(|request| match request.model() {
        "critic" => Response::json(json!({"notes": "", "score": 10})),
        _ => tickets::models(request),
    })
    .await;
    scene.evaluate(priced(scene.job())).await;
    let judge = json!({"name": "tone", "rubric": "Is it polite?", "model": {"name": "critic", "input_price": 1, "output_price": 1}});
    let job = priced(scene.job()).without("goal").with("judge", json!([judge]));
    let plan = plan_and_run(&scene, job.clone(), "eval").await;
    let roles = json!({"model": {"calls": exactly(0)}, "judge[tone]": {"calls": exactly(ROWS)}});
    assert_has(&plan["roles"], roles);

    let plan = plan_and_run(&scene, job.with("gate.alpha", 0.1), "eval").await;
    assert_has(&plan, json!({"total": {"calls": exactly(0)}, "power": {"headroom": 0.0}}));
}

#[tokio::test]
async fn a_stopped_search_is_forecast_from_where_it_stands() {
    let scene = Scene::new().await;
    scene.write_job(&priced(scene.one_round()));
    let whole = scene.json("plan").await["total"]["calls"]["most"].as_u64().unwrap();
    let run = scene.spawn_held("run", SELECTION + 8).await;
    scene.json(&format!("stop {}", id(&scene.newest_run().await))).await;
    scene.provider.release();
    run.finish().await.exits(4);

    let left = json!({"calls": {"most": whole - scene.provider.calls() as u64}});
    assert_has(&scene.json("plan").await, json!({"state": "stopped", "total": left}));
}

#[tokio::test]
async fn a_budget_below_the_forecast_is_pointed_out() {
    let scene = Scene::new().await;
    scene.write_job(&priced(scene.job()));
    let warnings =
        async |key| scene.json(&format!("plan --eval --set budget.{key}")).await["warnings"].take();
    assert_contains(&warnings("max_calls=79").await[0], "low end, 80, so the run will stop");
    assert_contains(&warnings("max_cost=0.01").await[0], "so the run may stop");
    assert_eq!(warnings("max_calls=80").await, json!([]));
}

#[tokio::test]
async fn time_follows_the_tightest_limit() {
    let scene = Scene::new().await;
    let least = async |keys| {
        let plan = scene.json(&format!("plan --eval {keys}")).await;
        plan["total"]["duration_seconds"]["least"].as_f64().unwrap()
    };
    // 20 turns of four calls, or 79 waits of a second.
    assert_eq!([least("").await, least("--set model.rpm=60").await], [4.0, 79.0]);
}
