//! Whatever dies, the run finishes unaided, and only calls in flight are repeated.

use std::time::Duration;

use lathe_tests::{
    cluster::{Cluster, ENDLESS_LEASE, Urls},
    provider::Provider,
    services::{Postgres, RabbitMq, Redis},
    tickets,
};
use rustix::process::Signal;

use crate::{CONCURRENCY, Fixture, ROWS, furnish, id, job, lathe};

/// For tests that wait it out. A busy machine must not lose it unasked.
const SHORT_LEASE: u32 = 8;

#[tokio::test]
async fn every_worker_is_killed() {
    let mut it = Fixture::new(SHORT_LEASE, 1, 3).await;
    let eval = it.caught_midway("eval", 100).await;
    for worker in &mut it.cluster.workers {
        worker.process().signal(Signal::STOP);
    }
    for worker in &mut it.cluster.workers {
        worker.end(Signal::KILL).await;
    }
    it.provider.release();
    it.cluster.add_worker("");
    it.finishes(eval, CONCURRENCY).await;
}

#[tokio::test]
async fn workers_keep_their_paid_replies_while_the_coordinator_is_dead() {
    let mut it = Fixture::new(ENDLESS_LEASE, 1, 2).await;
    let eval = it.caught_midway("eval", 100).await;
    it.cluster.coordinators[0].end(Signal::KILL).await;
    it.provider.release();
    it.provider.wait_for(|traffic| traffic.in_flight == 0).await;
    it.cluster.workers[0].wait_for("/readyz", 503).await;
    assert_eq!(it.provider.calls(), 100 + CONCURRENCY, "an uncommitted reply keeps its slot");

    it.cluster.coordinators[0].start_again(&it.cluster.project);
    it.finishes(eval, 0).await;
}

#[tokio::test]
async fn another_coordinator_takes_over() {
    let mut it = Fixture::new(ENDLESS_LEASE, 2, 2).await;
    let eval = it.caught_midway("eval", 100).await;
    it.cluster.coordinators[0].end(Signal::KILL).await;
    it.finishes(eval, 0).await;
}

#[tokio::test]
async fn a_frozen_worker_thaws_to_find_its_tasks_gone() {
    let mut it = Fixture::new(SHORT_LEASE, 1, 1).await;
    let eval = it.caught_midway("eval", 100).await;
    it.cluster.workers[0].process().signal(Signal::STOP);
    it.cluster.add_worker("");
    // The other worker starts over on the frozen one's rows, and is held near the end.
    it.provider.hold_after(ROWS - 50);
    it.provider.wait_for(|traffic| traffic.calls > ROWS - 50).await;
    it.cluster.workers[0].process().signal(Signal::CONT);
    it.finishes(eval, CONCURRENCY).await;
}

#[tokio::test]
async fn a_call_may_outlast_its_lease() {
    let it = Fixture::new(SHORT_LEASE, 1, 2).await;
    it.provider.answer_with(|request| {
        let seconds = if request.number == 1 { SHORT_LEASE * 3 / 2 } else { 0 };
        tickets::models(request).after(Duration::from_secs(seconds.into()))
    });
    it.finishes(it.project().spawn("eval --json"), 0).await;
}

#[tokio::test]
async fn the_broker_is_purged_and_restarted() {
    let mut broker = RabbitMq::start().await;
    let mut it = Fixture::on(|urls| urls.amqp = broker.url(), ENDLESS_LEASE, 1, 0).await;
    let run = it.project().json("run --detach").await;
    broker.purge().await;

    it.cluster.add_worker("");
    let watch = it.caught_midway(&format!("watch {}", id(&run)), 50).await;
    broker.stop().await;
    // The baseline's tasks are in hand, and end. The next experiment's cannot be published.
    it.provider.release();
    it.cluster.coordinators[0].process().wait_for_stderr("cannot publish tasks").await;
    it.cluster.coordinators[0].wait_for("/readyz", 503).await;
    broker.restart().await;

    let run = watch.finish().await.exits(0).json();
    assert_eq!(
        (&run["reason"], &run["usage"]["calls"]),
        (&"goals_met".into(), &it.provider.calls().into())
    );
}

#[tokio::test]
async fn redis_is_flushed_and_then_away() {
    let mut it = Fixture::new(SHORT_LEASE, 1, 2).await;
    let eval = it.caught_midway("eval", 100).await;
    it.redis.flush().await;
    it.provider.hold_after(200);
    it.provider.wait_for(|traffic| traffic.calls > 200).await;

    it.redis.stop().await;
    it.provider.hold_after(300);
    it.provider.wait_for(|traffic| traffic.calls > 300).await;
    let logs: String = it.cluster.workers.iter().map(|worker| worker.process().stderr()).collect();
    assert!(logs.contains("Redis"), "{logs}");
    it.redis.restart().await;
    it.finishes(eval, 0).await;
}

#[tokio::test]
async fn the_database_crashes_and_restarts() {
    let mut database = Postgres::start().await;
    let it = Fixture::on(|urls| urls.database = database.url(), SHORT_LEASE, 1, 2).await;
    let eval = it.caught_midway("eval", 100).await;
    database.stop().await;
    it.provider.release();
    it.cluster.coordinators[0].wait_for("/readyz", 503).await;
    database.restart().await;
    it.finishes(eval, 0).await;
}

#[tokio::test]
async fn services_that_are_down_at_the_start_mean_not_ready() {
    let (mut database, mut redis, mut broker) =
        tokio::join!(Postgres::start(), Redis::start(), RabbitMq::start());
    tokio::join!(database.stop(), redis.stop(), broker.stop());
    let urls = Urls { database: database.url(), amqp: broker.url(), redis: redis.url() };
    let cluster = Cluster::launch(lathe(), urls, ENDLESS_LEASE, 2, 1);
    for node in cluster.coordinators.iter().chain(&cluster.workers) {
        node.wait_for("/healthz", 200).await;
        assert!(node.wait_for("/readyz", 503).await.contains("not ready: "));
    }

    tokio::join!(database.restart(), redis.restart(), broker.restart());
    let (cluster, provider) = (cluster.ready().await, Provider::start(tickets::models).await);
    furnish(&cluster.project, &provider);
    let it = Fixture { cluster, provider, redis };
    it.finishes(it.project().spawn("eval --json"), 0).await;
}

#[tokio::test]
async fn sigterm_keeps_the_calls_in_flight_and_hands_back_the_rest() {
    let mut it = Fixture::new(ENDLESS_LEASE, 1, 1).await;
    let eval = it.caught_midway("eval", 100).await;
    let worker = &mut it.cluster.workers[0];
    worker.process().signal(Signal::TERM);
    worker.wait_for("/readyz", 503).await;
    it.provider.release();
    worker.exit().await.exits(0);
    assert_eq!(it.provider.calls(), 100 + CONCURRENCY);

    it.cluster.coordinators[0].end(Signal::TERM).await.exits(0);
    it.cluster.coordinators[0].start_again(&it.cluster.project);
    it.cluster.add_worker("");
    it.finishes(eval, 0).await;
}

#[tokio::test]
async fn calls_that_miss_the_drains_deadline_are_handed_back_too() {
    let mut it = Fixture::new(ENDLESS_LEASE, 1, 0).await;
    it.project().write_job(&job(&it.provider).with("model.retries", 0));
    it.cluster.add_worker("--drain-seconds 0");
    let eval = it.caught_midway("eval", 100).await;
    it.cluster.workers[0].end(Signal::TERM).await.exits(0);
    it.cluster.add_worker("");
    it.finishes(eval, CONCURRENCY).await;
}
