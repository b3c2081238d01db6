//! One cap over a fleet, and an abort that reaches all of it.

use std::time::Duration;

use lathe_domain::{
    ledger::Amount,
    run::{Cause, Reason},
};
use lathe_proto::{transport::Transport, v1, work::encode};
use lathe_tests::{
    bill::{Bill, booked, dollars, priced},
    cluster::ENDLESS_LEASE,
    project::Job,
    provider::{Request, Response},
    tickets::{self, asked},
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{CONCURRENCY, Fixture, ROWS, id, job};

const IN_FLIGHT: usize = 64;
/// About half of what all the rows cost, and more than 64 maxima.
const CAP: u64 = 90_000;

/// Workers on a job that its cap cannot cover. The provider holds its first calls.
async fn capped(lease_seconds: u32, workers: usize) -> (Fixture, Bill) {
    let (it, bill) = (Fixture::new(lease_seconds, 1, workers).await, Bill::default());
    let own = bill.clone();
    it.provider.answer_with(move |request| {
        own.charge(request, tickets::models(request)).after(Duration::from_millis(20))
    });
    it.provider.hold_after(0);
    it.project().write_rows(tickets::FILE, tickets::rows(6 * ROWS));
    let job =
        limited(&it).with("model.concurrency", IN_FLIGHT).with("budget.max_cost", dollars(CAP));
    it.project().write_job(&job);
    (it, bill)
}

fn limited(it: &Fixture) -> Job {
    priced(job(&it.provider), "model").with("model.max_output_tokens", 3)
}

#[tokio::test]
async fn a_fleet_spends_nearly_all_of_its_cap_and_books_exactly_the_bill() {
    let (it, bill) = capped(ENDLESS_LEASE, 3).await;
    let eval = it.project().spawn("eval --json");
    it.provider.wait_for(|traffic| traffic.held == IN_FLIGHT).await;
    it.provider.release();
    let run = eval.finish().await.exits(4).json();
    assert_eq!((&run["reason"], booked(&run)), (&json!("budget"), bill.total()));
    assert!((CAP * 9 / 10..=CAP).contains(&bill.total()), "{}", bill.total());
}

#[tokio::test]
async fn kills_never_take_the_bill_past_the_cap_or_the_ledger_below_the_bill() {
    // The first victim is alone, so it is sure to hold calls. The second has company.
    let (mut it, bill) = capped(3, 1).await;
    let eval = it.project().spawn("eval --json");
    for (victim, calls) in [(0, 0), (1, 150)] {
        it.provider.hold_after(calls);
        it.provider
            .wait_for(|traffic| traffic.calls > calls && traffic.held >= IN_FLIGHT / 2)
            .await;
        // Frozen first, so that the provider answers, and charges for, calls that nobody hears.
        it.cluster.workers[victim].process().signal(Signal::STOP);
        let arrived = it.provider.calls();
        it.provider.hold_after(arrived);
        it.provider.wait_for(|traffic| traffic.held <= traffic.calls - arrived).await;
        it.cluster.workers[victim].end(Signal::KILL).await;
        (0..2).for_each(|_| it.cluster.add_worker(""));
    }
    it.provider.release();
    let run = eval.finish().await.exits(4).json();
    assert!(run["usage"]["unanswered"].as_u64() > Some(0), "{run}");
    assert!(bill.total() <= booked(&run) && booked(&run) <= CAP, "{} {run}", bill.total());
    assert!(run["usage"]["calls"].as_u64().unwrap() >= it.provider.calls() as u64);
}

#[tokio::test]
async fn an_abort_stores_its_receipt_and_then_cancels_and_settles_the_rest() {
    let it = Fixture::new(ENDLESS_LEASE, 1, 3).await;
    it.project().write_job(&limited(&it).with("experiment.abort_on_error", true));
    let eval = it.caught_midway("eval", 40).await;
    it.provider.answer_with(|request| Response::error(400, &format!("Error {}", request.number)));
    let cells = async |run: &Value| {
        let export = it.project().run(&format!("export {} --format jsonl", id(run))).await;
        Vec::from_iter(
            export.exits(0).json_lines().into_iter().filter(|it| it["grade"] == "failed"),
        )
    };

    // One fails, and once that is known a second fails too. The rest never answer.
    it.provider.hold(|request| request.number != 43);
    let is_failed = async || Some(it.run().await).filter(|run| run["state"] == "failed");
    let failed = lathe_tests::wait::eventually("the abort", is_failed).await;
    it.provider.hold(|request| ![41, 43].contains(&request.number));
    let first = asked(&it.provider.requests()[42]);
    assert!(cells(&failed).await.iter().any(|it| it["row"] == first && it["failure"].is_object()));

    let run = eval.finish().await.exits(1).json();
    assert_eq!(run["reason"], "cell_failed");
    assert_eq!(run["message"], format!("row {first}: HTTP 400: Error 43"));
    assert_eq!(it.provider.calls(), 40 + CONCURRENCY);

    let (own, siblings): (Vec<_>, Vec<_>) =
        cells(&run).await.into_iter().partition(|it| it["row"] == first);
    assert_eq!(siblings.len(), CONCURRENCY - 1);
    let time = |cell: &Value| cell["failure"]["time"].as_str().unwrap().to_owned();
    assert!(siblings.iter().all(|sibling| time(sibling) >= time(&own[0])));
    let cancelled =
        siblings.iter().filter(|it| it["cause"].as_str().unwrap().contains("cancelled"));
    let settled: Vec<_> = cancelled.map(|cell| booked(&cell["failure"])).collect();
    assert!(
        settled.len() >= CONCURRENCY - 2 && settled.iter().all(|&cost| cost > 0),
        "{settled:?}"
    );
    assert_eq!(run["usage"]["unanswered"], settled.len());
}

#[tokio::test]
async fn a_search_goes_on_after_two_of_its_experiments_abort_in_one_commit() {
    let it = Fixture::new(ENDLESS_LEASE, 1, 1).await;
    let job = job(&it.provider).with("search.strategy", "pareto").with("search.max_rounds", 1);
    it.project().write_job(&job.with("experiment.abort_on_error", true));
    it.project().write_rows(tickets::FILE, tickets::rows(80));
    let is_candidates = |request: &Request| {
        request.model() == tickets::TASK_MODEL
            && tickets::TOPICS.iter().any(|it| request.transcript().contains(&it.rule()))
    };
    it.provider.hold(is_candidates);
    let run = it.project().spawn("run --json");
    let (root, siblings) = lathe_tests::wait::eventually("two candidates", async || {
        it.provider.wait_for(|traffic| traffic.held > 0).await;
        let root = it.run().await;
        let children = root["children"].as_array()?.iter().filter(|it| it["state"] == "running");
        let running = Vec::from_iter(children.map(|child| child["id"].clone()));
        (running.len() > 1).then(|| (root["id"].clone(), running))
    })
    .await;

    // As a worker reports them when they fail together.
    let abort = |run| {
        let cause = Cause::new(Reason::CellFailed, "Not this prompt");
        json!({"task": root, "run": run, "root": root, "recalled": Amount::default(), "abort": cause, "warnings": []})
    };
    let call_records = encode(&Vec::from_iter(siblings.iter().map(abort)));
    let mut work = Transport::remote(&it.cluster.server, None).unwrap().work();
    work.report(v1::ReportRequest { call_records, reservations: encode(&json!([])) })
        .await
        .unwrap();
    it.provider.release();
    assert_eq!(run.finish().await.exits(1).json()["reason"], "cell_failed");

    assert_eq!(it.project().json("run").await["state"], "completed");
}
