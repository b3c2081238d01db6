//! Gateways as processes of their own.

use std::{cell::Cell, time::Duration};

use futures::future::join_all;
use lathe_tests::{
    bill::priced,
    caller::Caller,
    cluster::ENDLESS_LEASE,
    tickets::{self, BILLING, PROMPT},
    wait::eventually,
};
use rustix::process::Signal;
use serde_json::Value;

use crate::{Fixture, id, job};

/// A route with a version in production, and the id of another.
async fn deployed() -> (Fixture, String) {
    let it = Fixture::new(ENDLESS_LEASE, 2, 1).await;
    it.project().write_rows("few.jsonl", tickets::rows(8));
    let mut runs = Vec::new();
    for prompt in [PROMPT.into(), format!("{} {PROMPT}", BILLING.rule())] {
        it.project().write_job(
            &priced(job(&it.provider), "model")
                .with("dataset.path", "few.jsonl")
                .with("prompt.text", prompt),
        );
        runs.push(it.project().json("eval").await);
    }
    it.project().json(&format!("deploy {} --route support", id(&runs[0]))).await;
    (it, id(&runs[1]).into())
}

async fn logged(it: &Fixture, records: usize) -> Vec<Value> {
    let log = async || it.project().run("route export support").await.exits(0).json_lines();
    eventually("the log", async || Some(log().await).filter(|log| log.len() >= records)).await
}

/// `away` is how long the coordinators stay away, beyond the time that some requests take.
async fn under_load(away: Duration) {
    let (mut it, better) = deployed().await;
    let (mut leaving, staying) =
        (it.cluster.gateway("--notice-seconds 1").await, it.cluster.gateway("").await);
    let ports = Cell::new([leaving.http, staying.http]);
    let (sent, is_over, last) = (Cell::new(0), Cell::new(false), Cell::new(false));
    let load = join_all((0..4).map(async |lane| {
        while !is_over.get() {
            let answer = Caller::at(ports.get()[lane % 2]).ask(1).await.content();
            last.set(answer == "billing");
            sent.set(sent.get() + 1);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }));
    let answers = async |is_right| {
        eventually("the change", async || (last.get() == is_right).then_some(())).await
    };
    let changes = async {
        it.project().json(&format!("deploy {better} --route support --canary 0.01")).await;
        it.project().json("route promote support").await;
        answers(true).await;
        it.project().json("route rollback support").await;
        answers(false).await;

        // As a load balancer would, the load turns away once the gateway says that it is not ready.
        leaving.process().signal(Signal::TERM);
        leaving.wait_for("/readyz", 503).await;
        ports.set([staying.http; 2]);
        leaving.exit().await.exits(0);

        for coordinator in &mut it.cluster.coordinators {
            coordinator.end(Signal::KILL).await;
        }
        let before = sent.get();
        tokio::time::sleep(away).await;
        eventually("more requests", async || (sent.get() > before + 200).then_some(())).await;
        staying.wait_for("/readyz", 200).await;
        it.cluster.coordinators[1].start_again(&it.cluster.project);
        is_over.set(true);
    };
    tokio::join!(load, changes);
    let log = logged(&it, sent.get()).await;
    assert!(log.len() == sent.get() && log.iter().all(|record| record["error"].is_null()));
}

#[tokio::test]
async fn changes_a_sigterm_and_no_coordinator_fail_no_request_and_lose_no_record() {
    under_load(Duration::ZERO).await;
}

#[tokio::test]
#[ignore = "takes over a minute; make test-slow runs it"]
async fn nor_does_a_minute_with_no_coordinator() {
    under_load(Duration::from_secs(60)).await;
}

#[tokio::test]
async fn gateways_share_a_daily_cap_with_no_coordinator_between_them() {
    let (mut it, _) = deployed().await;
    it.project().json("route set support --daily-cap 0.001").await;
    let gateways = [it.cluster.gateway("").await, it.cluster.gateway("").await];
    for coordinator in &mut it.cluster.coordinators {
        coordinator.end(Signal::KILL).await;
    }
    Caller::at(gateways[0].http).until(1, |reply| reply.status == 429).await;
    // The other one is asked with a provider that charges nothing more.
    it.provider.answer_with(|_| lathe_tests::provider::Response::error(400, "No"));
    let refusal = Caller::at(gateways[1].http).until(1, |reply| reply.status == 429).await;
    assert_eq!(refusal.error().1, "insufficient_quota");
}
