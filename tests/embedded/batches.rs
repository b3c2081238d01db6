//! Buying replies through a provider's batch endpoint.

use futures::future::join_all;
use lathe_tests::{
    bill::{Bill, booked, dollars, priced},
    project::Job,
    provider::{Mishap, Response},
    tickets::{self, TASK_MODEL},
    wait::eventually,
};
use serde_json::{Value, json};

use crate::scene::*;

const VENDORS: [&str; 2] = ["openai", "anthropic"];
const CAP: u64 = 10_000_000;

/// A provider with batches, and a job that uses them.
async fn shop(vendor: &str) -> (Scene, Bill, Job) {
    let bill = Bill::default();
    let till = bill.clone();
    let scene = Scene::scripted(move |it| till.charge(it, tickets::models(it))).await;
    scene.provider.batches();
    let job = priced(priced(scene.job(), "model"), "optimizer")
        .with("model.provider", vendor)
        .with("model.max_output_tokens", 100)
        .with("model.batch", true)
        .with("budget.max_cost", dollars(CAP));
    scene.write_job(&job);
    (scene, bill, job)
}

#[track_caller]
fn assert_each_row_was_bought_once(scene: &Scene, bill: &Bill, run: &Value) {
    let mut bought = Vec::from_iter(scene.provider.requests().iter().map(|it| tickets::asked(it)));
    bought.sort_unstable();
    assert_eq!(bought, Vec::from_iter(1..=ROWS));
    assert_has(
        run,
        json!({"state": "completed", "open_batches": 0, "metrics": {"accuracy": 0.25}}),
    );
    assert_eq!(booked(run), bill.total());
}

async fn until_a_batch_is_out(scene: &Scene) {
    let is_known = async || scene.run("list --json").await.stdout.contains("has a batch of");
    eventually("a batch", async || is_known().await.then_some(())).await;
}

#[tokio::test]
async fn an_evaluation_is_one_batch_at_half_the_price() {
    for vendor in VENDORS {
        let (scene, bill, job) = shop(vendor).await;
        let forecast = scene.json("plan --eval").await;
        let run = scene.json("eval").await;
        assert_each_row_was_bought_once(&scene, &bill, &run);
        assert_eq!(scene.provider.batches().sizes(), [ROWS]);
        assert_has(&run, json!({"latency": null, "usage": {"calls": ROWS}}));

        scene.write_job(&job.without("model.batch"));
        assert_ne!(scene.json("plan --eval --fresh").await["total"], forecast["total"]);
        assert_eq!(booked(&scene.json("eval --fresh").await), 2 * booked(&run));
    }
}

#[tokio::test]
async fn a_search_batches_its_baseline_and_its_test_and_nothing_else() {
    let (scene, bill, _) = shop("openai").await;
    let run = scene.json("run").await;
    assert_has(&run, json!({"test": {"verdict": "improved", "best": 1.0}}));
    assert_eq!(scene.provider.batches().sizes(), [SELECTION, TEST, TEST]);
    assert_eq!(booked(&run), bill.total());
}

#[tokio::test]
async fn after_a_mishap_only_the_missing_rows_are_sent_again() {
    let both = [
        (Mishap::Expires(30), vec![ROWS, ROWS - 30]),
        (Mishap::Garbles, vec![ROWS, 1]),
        (Mishap::LosesReply, vec![ROWS]),
        (Mishap::LosesRequest, vec![ROWS]),
    ];
    let cases = VENDORS.into_iter().flat_map(|vendor| both.clone().map(|case| (vendor, case)));
    let invalid = [(None, vec![ROWS, ROWS]), (Some(3), vec![ROWS, ROWS - 1])];
    let cases = cases
        .chain(invalid.map(|(line, sizes)| ("openai", (Mishap::FailsValidation(line), sizes))));
    join_all(cases.map(async |(vendor, (mishap, sizes))| {
        let (scene, bill, _) = shop(vendor).await;
        scene.provider.batches().suffer(&[mishap]);
        let run = scene.json("eval").await;
        assert_eq!(scene.provider.batches().sizes(), sizes, "{vendor}, {mishap:?}");
        assert_each_row_was_bought_once(&scene, &bill, &run);
    }))
    .await;
}

#[tokio::test]
async fn batches_that_keep_failing_stop_the_run_and_buy_nothing_at_full_price() {
    let (scene, bill, _) = shop("openai").await;
    scene.provider.batches().suffer(&[Mishap::FailsValidation(None); 3]);
    scene.run("eval").await.exits(4).says("The file is not valid.");
    assert_eq!(bill.total(), 0);
    assert_each_row_was_bought_once(&scene, &bill, &scene.json("eval").await);
}

#[tokio::test]
async fn more_retries_outlast_more_failed_batches() {
    let (scene, bill, job) = shop("openai").await;
    scene.write_job(&job.with("model.retries", 4));
    scene.provider.batches().suffer(&[Mishap::FailsValidation(None); 3]);
    assert_each_row_was_bought_once(&scene, &bill, &scene.json("eval").await);
}

#[tokio::test]
async fn a_kill_at_any_step_buys_each_row_once() {
    for vendor in VENDORS {
        let (scene, ..) = shop(vendor).await;
        scene.json("eval").await;
        join_all((1..=scene.provider.batches().steps()).map(async |step| {
            let (scene, bill, _) = shop(vendor).await;
            scene.provider.batches().hang_at(step);
            let process = scene.spawn("eval");
            scene.provider.batches().hangs().await;
            process.kill().await;
            let run = scene.json("eval").await;
            assert_eq!(scene.provider.batches().sizes(), [ROWS], "{vendor}, step {step}");
            assert_each_row_was_bought_once(&scene, &bill, &run);
        }))
        .await;
    }
}

#[tokio::test]
async fn a_server_without_batches_is_named_before_any_row_is_bought() {
    let scene = Scene::new().await;
    let alternative = json!([{"name": "other", "batch": true}]);
    for job in [scene.job().with("model.batch", true), scene.job().with("alternative", alternative)]
    {
        scene.write_job(&job);
        for command in ["eval", "run"] {
            scene.run(command).await.exits(4).says("no batch endpoint").says("127.0.0.1");
        }
    }
    assert_eq!(scene.provider.calls(), 0);
}

#[tokio::test]
async fn ctrl_c_leaves_the_batch_at_work_for_another_day() {
    let (scene, bill, _) = shop("anthropic").await;
    scene.provider.batches().hold(true);
    let process = scene.spawn("eval");
    until_a_batch_is_out(&scene).await;
    process.interrupt();
    process.finish().await.exits(130).says("Batches at the provider: 1");
    assert_eq!(booked(&scene.newest_run().await), 0);

    scene.provider.batches().hold(false);
    assert_each_row_was_bought_once(&scene, &bill, &scene.json("eval").await);
    assert_eq!(scene.provider.batches().sizes(), [ROWS]);
}

#[tokio::test]
async fn stop_and_cancel_reach_the_provider_and_book_what_it_had_done() {
    for (vendor, command, is_followed) in [
        ("openai", "stop", true),
        ("anthropic", "cancel", true),
        ("openai", "cancel", false),
        ("anthropic", "stop", false),
    ] {
        let (scene, bill, _) = shop(vendor).await;
        scene.provider.batches().hold(true);
        let process = scene.spawn("eval");
        until_a_batch_is_out(&scene).await;
        if !is_followed {
            process.interrupt();
            eventually("a stop", async || {
                (scene.newest_run().await["state"] == "stopped").then_some(())
            })
            .await;
        }
        let run = scene.newest_run().await;
        scene.json(&format!("{command} {}", id(&run))).await;
        process.finish().await;

        let run = scene.json(&format!("show {}", id(&run))).await;
        assert_eq!(scene.provider.batches().cancelled(), 1, "{vendor}, {command}");
        assert_has(&run, json!({"open_batches": 0, "usage": {"calls": ROWS / 2}}));
        assert_eq!(booked(&run), bill.total());
        if command == "stop" {
            scene.provider.batches().hold(false);
            assert_each_row_was_bought_once(&scene, &bill, &scene.json("eval").await);
        }
    }
}

#[tokio::test]
async fn a_batch_holds_only_what_the_budget_could_pay_for_at_worst() {
    let (scene, bill, job) = shop("openai").await;
    scene.write_job(&job.with("budget.max_cost", dollars(2_000)));
    let run = scene.run("eval --json").await.exits(4).json();
    assert_has(&run, json!({"reason": "budget", "open_batches": 0}));
    assert!(0 < bill.total() && bill.total() == booked(&run) && booked(&run) <= 2_000, "{run}");

    let run = scene.json(&format!("resume {} --max-cost 10", id(&run))).await;
    assert_each_row_was_bought_once(&scene, &bill, &run);
}

#[tokio::test]
async fn a_parameter_that_every_line_is_refused_for_is_dropped_from_the_next_batch() {
    let (scene, _, job) = shop("openai").await;
    scene.provider.answer_with(|request| match request.body.get("temperature") {
        Some(_) => Response::error(
            400,
            "Unsupported parameter: 'temperature' is not supported with this model.",
        ),
        None => tickets::models(request),
    });
    let run = scene.evaluate(job).await;
    assert_has(&run, json!({"metrics": {"accuracy": 0.25}}));
    assert!(scene.requests_to(TASK_MODEL).iter().all(|it| it.is_batched() || it.is_probe()));
}
