//! A cap holds, the ledger agrees with the provider, and a spent budget still ends honestly.

use lathe_tests::{
    bill::{Bill, booked, dollars, priced},
    project::Job,
    provider::{Request, Response},
    tickets::{self, asked},
};
use serde_json::{Value, json};

use crate::scene::{CONCURRENCY, ROWS, SELECTION, Scene, TEST, assert_has, each, id};

async fn billed(script: impl Fn(&Request) -> Response + Send + Sync + 'static) -> (Scene, Bill) {
    let bill = Bill::default();
    let own = bill.clone();
    (Scene::scripted(move |request| own.charge(request, script(request))).await, bill)
}

fn job(scene: &Scene) -> Job {
    let job = priced(priced(scene.job(), "model"), "optimizer");
    job.with("model.max_output_tokens", 4).with("optimizer.max_output_tokens", 300)
}

async fn stopped(scene: &Scene, command: &str) -> Value {
    let run = scene.run(&format!("{command} --json")).await.exits(4).json();
    assert_has(&run, json!({"state": "stopped", "reason": "budget"}));
    run
}

#[tokio::test]
async fn a_raised_budget_goes_on_with_the_same_run_and_pays_for_nothing_twice() {
    let (scene, bill) = billed(tickets::models).await;
    scene.write_job(&job(&scene).with("budget.max_cost", dollars(4_000)));
    let first = stopped(&scene, "eval").await;
    assert!((3_200..=4_000).contains(&bill.total()), "{}", bill.total());
    assert_eq!(booked(&first), bill.total());

    let calls = scene.provider.calls();
    let again = scene.run("eval").await.exits(4);
    again.says("its budget is spent").says("of $0.0040").says("--max-cost USD");
    assert_eq!(scene.provider.calls(), calls);

    let last = scene.evaluate(job(&scene).with("budget.max_cost", 1)).await;
    assert_eq!((id(&last), scene.provider.calls()), (id(&first), ROWS));
    assert_eq!(booked(&last), bill.total());
    assert_has(&last["usage"], json!({"estimated": false, "unanswered": 0}));
}

#[tokio::test]
async fn a_limit_on_calls_needs_no_prices_and_resume_can_raise_it() {
    let scene = Scene::new().await;
    scene.write_job(&scene.job().with("budget.max_calls", 30));
    let run = stopped(&scene, "eval").await;
    assert_eq!((scene.provider.calls(), &run["usage"]["calls"]), (30, &json!(30)));

    let resume = format!("resume {}", id(&run));
    scene.run(&format!("{resume} --max-cost 1")).await.exits(2).says("input_price of");
    stopped(&scene, &format!("{resume} --max-calls 31")).await;
    assert_eq!(scene.provider.calls(), 31);
    let run = scene.json(&format!("{resume} --max-calls {ROWS}")).await;
    assert_has(&run, json!({"state": "completed", "budget": {"max_calls": ROWS}}));
}

#[tokio::test]
async fn a_search_that_runs_out_still_proves_its_best_so_far() {
    let (scene, bill) = billed(tickets::models).await;
    let cap = 58_000;
    scene.write_job(&job(&scene).with("budget.max_cost", dollars(cap)));
    let run = stopped(&scene, "run").await;
    assert!(bill.total() <= cap && booked(&run) == bill.total(), "{} {run}", bill.total());
    assert_has(&run["test"], json!({"rows": TEST, "verdict": "improved", "looks": 1}));
    assert_eq!(run["goals_met"], false);

    let calls = scene.provider.calls();
    assert_eq!(stopped(&scene, "run").await["test"], run["test"]);
    assert_eq!(scene.provider.calls(), calls);

    let last = scene.optimise(job(&scene)).await;
    assert_has(
        &last,
        json!({"id": id(&run), "goals_met": true, "test": {"best": 1.0, "looks": 2}}),
    );
    let lines = last["ledger"].as_array().unwrap();
    assert_eq!(lines.iter().map(booked).sum::<u64>(), bill.total());
    assert_eq!(
        each(&last["ledger"], "/role"),
        json!(["model", "model", "model", "optimizer", "optimizer"])
    );
    assert_eq!(
        each(&last["ledger"], "/phase"),
        json!(["selection", "test", "train", "analyze", "generate"])
    );

    let bodies: std::collections::HashSet<_> =
        scene.provider.requests().iter().map(|it| it.body.to_string()).collect();
    assert_eq!(bodies.len(), scene.provider.calls());
}

#[tokio::test]
async fn wherever_the_calls_run_out_after_the_baseline_there_is_a_test() {
    for cap in [SELECTION + 2 * TEST, 106, 109, 125, 150] {
        let scene = Scene::new().await;
        scene.write_job(&scene.job().with("budget.max_calls", cap));
        let run = stopped(&scene, "run").await;
        assert!(scene.provider.calls() <= cap);
        assert_eq!(run["test"]["rows"], TEST, "at {cap}: {run}");
    }
}

#[tokio::test]
async fn a_baseline_that_has_been_tested_is_not_held_back_for_again() {
    let scene = Scene::new().await;
    let cap = SELECTION + 2 * TEST;
    scene.write_job(&scene.job().with("budget.max_calls", cap));
    let run = stopped(&scene, "run").await;
    stopped(&scene, &format!("resume {} --max-calls {}", id(&run), cap + 5)).await;
    assert_eq!(scene.provider.calls(), SELECTION + TEST + 5);
}

#[tokio::test]
async fn a_cap_needs_the_price_of_every_model_that_is_called() {
    let scene = Scene::new().await;
    let capped = priced(scene.job(), "model").with("budget.max_cost", 1);
    let judge = json!([{"name": "tone", "rubric": "Kind.", "model": {"name": "other"}}]);
    let paid = json!([{"name": "code", "command": ["true"], "revision": 1, "input_price": 1}]);
    let refusals = [
        (scene.job().with("budget.max_cost", 1), "model.input_price"),
        (capped.clone(), "optimizer.input_price"),
        (priced(capped.clone(), "optimizer").with("judge", judge), "judge[0].model.input_price"),
        (priced(capped.clone(), "optimizer").with("judge", paid), "judge[0].max_call_cost"),
        (capped.clone().with("budget.max_cost", -1), "budget.max_cost"),
    ];
    for (job, key) in refusals {
        scene.write_job(&job);
        scene.run("run").await.exits(2).says(key);
    }
    assert_eq!(scene.provider.calls(), 0);

    scene.evaluate(capped).await;
    assert!(scene.provider.requests().iter().all(|it| it.body["max_tokens"] == 4096));
}

#[tokio::test]
async fn a_rejection_is_free_and_an_uncertain_call_is_booked_at_its_maximum() {
    let (scene, bill) = billed(|request| match (asked(request), request.number) {
        (_, 1) => Response::error(429, "Slow down").header("retry-after-ms", "1"),
        (_, 2) => Response::error(502, "Try again"),
        (20, _) => Response::error(400, "Never"),
        (21, _) => Response::raw(200, json!({"choices": [{"message": {"content": "account"}}]})),
        _ => tickets::models(request),
    })
    .await;
    let run = scene.evaluate(job(&scene).with("budget.max_cost", 1).with("tags.team", "ops")).await;
    assert_has(&run["usage"], json!({"calls": ROWS, "unanswered": 1, "estimated": true}));

    let calls =
        scene.run(&format!("export {} --format calls", id(&run))).await.exits(0).json_lines();
    let guessed: Vec<_> = calls.iter().filter(|call| call["estimated"] == true).collect();
    assert!(guessed.len() == 2 && guessed.iter().all(|it| it["cost_usd"] == it["reserved_usd"]));
    let guessed: f64 = guessed.iter().map(|call| call["cost_usd"].as_f64().unwrap()).sum();
    assert_eq!(booked(&run), bill.total() + (guessed * 1e6).round() as u64);
    assert_has(&calls[0], json!({"role": "model", "model": "apprentice", "tags": {"team": "ops"}}));
}

#[tokio::test]
async fn a_charge_above_its_reservation_is_booked_in_full_and_flagged() {
    let (scene, bill) = billed(|_| Response::text("far beyond the cap ".repeat(40))).await;
    let run = scene.evaluate(job(&scene).with("budget.max_cost", 1)).await;
    assert_eq!(booked(&run), bill.total());
    assert!(run["warnings"].to_string().contains("more for a call than was reserved"), "{run}");
}

#[tokio::test]
async fn calls_lost_in_a_kill_or_a_cancel_are_booked() {
    let scene = Scene::new().await;
    scene.write_job(&job(&scene));
    scene.spawn_held("eval", 10).await.kill().await;
    let lost = json!({"usage": {"calls": 10 + CONCURRENCY, "unanswered": CONCURRENCY}});
    assert_has(&scene.newest_run().await, lost);

    scene.provider.wait_for(|traffic| traffic.held == 0).await;
    let eval = scene.spawn_held("eval --json", 10).await;
    scene.json(&format!("cancel {}", id(&scene.newest_run().await))).await;
    let run = eval.finish().await.exits(1).json();
    assert_has(
        &run["usage"],
        json!({"calls": scene.provider.calls(), "unanswered": 2 * CONCURRENCY}),
    );
}

#[tokio::test]
async fn a_baseline_that_cost_nothing_still_has_its_test_held_back() {
    let (scene, bill) = billed(tickets::models).await;
    scene.optimise(job(&scene).with("search.max_rounds", 1)).await;
    // Only the optimizer is left to pay, and it could take all but the last reservation.
    let before = bill.total();
    let job = job(&scene).with("optimizer.max_output_tokens", 200).with("optimizer.input_price", 0);
    let job = job.with("optimizer.output_price", 20).with("budget.max_cost", dollars(5_000));
    scene.write_job(&job);
    let run = stopped(&scene, "run").await;
    assert_has(&run, json!({"test": {"rows": TEST}, "ledger": [{"phase": "test"}]}));
    assert_eq!(booked(&run), bill.total() - before);
}

#[tokio::test]
async fn a_reply_that_only_the_budget_cut_off_is_not_reused() {
    let scene = Scene::scripted(|request| match request.body.get("max_tokens") {
        Some(_) => Response::cut_off("acc"),
        None => tickets::models(request),
    })
    .await;
    let job = priced(scene.job(), "model");
    scene.evaluate(job.clone().with("budget.max_cost", 1)).await;
    let run = scene.evaluate(job.without("goal")).await;
    assert_has(&run, json!({"cells": {"unparsed": 0}, "usage": {"reused": 0}}));
}

#[tokio::test]
async fn a_limit_cannot_be_added_to_a_run_that_is_going_without_it() {
    let scene = Scene::new().await;
    let eval = scene.spawn_held("eval", 0).await;
    scene.run("eval --set budget.max_calls=9").await.exits(2).says("stop it");
    let resume = format!("resume {} --max-calls 9", id(&scene.newest_run().await));
    scene.run(&resume).await.exits(2);
    scene.provider.release();
    eval.finish().await.exits(0);
}
