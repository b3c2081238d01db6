//! The limiter on Redis, under faults.

use std::{sync::Arc, time::Duration};

use lathe_domain::model::limits::Limits;
use lathe_llm::limiter::{Demand, RedisLimiter, Settlement};
use lathe_tests::services::Redis;
use tokio::{
    net::TcpListener,
    runtime::Builder,
    task::spawn_blocking,
    time::{Instant, sleep},
};
use uuid::Uuid;

use crate::{
    LONG_LEASE, Worker, admit, admit_many, concurrency, demand, eventually, must_wait, rpm, tpm,
};

pub fn worker(redis: &Redis, lease: Duration) -> Worker {
    Arc::new(RedisLimiter::new(&redis.url(), None, lease).unwrap())
}

/// Runs a worker that then dies: its tasks end with its runtime, before they can report again.
async fn then_die(life: impl Future + Send + 'static) {
    let runtime = || Builder::new_current_thread().enable_all().build().unwrap();
    spawn_blocking(move || drop(runtime().block_on(life))).await.unwrap();
}

fn scripts_run(redis: &Redis) -> u32 {
    let mut client = redis::Client::open(redis.url()).unwrap();
    let stats: String = redis::cmd("INFO").arg("commandstats").query(&mut client).unwrap();
    let calls = stats.split_once("cmdstat_evalsha:calls=").and_then(|(_, it)| it.split_once(','));
    calls.unwrap().0.parse().unwrap()
}

#[tokio::test]
async fn a_user_without_channels_is_not_ready_and_is_told_which_it_needs() {
    let redis = Redis::start().await;
    redis.order("ACL SETUSER lathe on >secret ~lathe:* resetchannels +@all").await;
    let url = redis.url().replace("//", "//lathe:secret@");
    let limiter = RedisLimiter::new(&url, None, LONG_LEASE).unwrap();
    let refusal = limiter.check().await.unwrap_err().to_string();
    assert!(refusal.contains("&lathe:*"), "{refusal}");

    redis.order("ACL SETUSER lathe &lathe:*").await;
    limiter.check().await.unwrap();
}

#[tokio::test]
async fn workers_at_different_nodes_of_a_cluster_share_every_bucket() {
    let nodes = Redis::cluster().await;
    let [a, b] = nodes.each_ref().map(|node| worker(node, LONG_LEASE));
    // A worker on its own would take only a quarter of the slots.
    for bucket in 0..4 {
        let call = Demand { bucket: Uuid::from_u128(bucket), ..demand(concurrency(8)) };
        let mut slots = admit_many(&a, &call, 8).await;
        let waiter = must_wait(&b, &call).await;
        slots.pop();
        waiter.admitted().await;
    }
}

#[tokio::test]
async fn a_dead_workers_slot_expires() {
    let redis = Redis::start().await;
    let (call, lease) = (demand(concurrency(1)), Duration::from_secs(1));
    let start = Instant::now();

    let (doomed, doomed_call) = (worker(&redis, lease), call.clone());
    then_die(async move { admit(&doomed, &doomed_call).await }).await;

    admit(&worker(&redis, LONG_LEASE), &call).await;
    assert!(start.elapsed() >= lease);
}

#[tokio::test]
async fn a_dead_workers_waiter_is_passed_over() {
    let redis = Redis::start().await;
    let (call, survivor) = (demand(concurrency(1)), worker(&redis, LONG_LEASE));
    let slot = admit(&survivor, &call).await;

    let (doomed, doomed_call) = (worker(&redis, LONG_LEASE), call.clone());
    then_die(async move { must_wait(&doomed, &doomed_call).await }).await;

    drop(slot);
    admit(&survivor, &call).await;
}

#[tokio::test]
async fn a_living_workers_slot_outlasts_the_lease() {
    let redis = Redis::start().await;
    let (call, lease) = (demand(concurrency(1)), Duration::from_secs(6));
    let (a, b) = (worker(&redis, lease), worker(&redis, lease));
    let slot = admit(&a, &call).await;
    let waiter = must_wait(&b, &call).await;

    sleep(lease * 3 / 2).await;
    waiter.assert_waits().await;
    drop(slot);
    waiter.admitted().await;
}

#[tokio::test]
async fn slots_are_counted_again_after_a_flush() {
    let redis = Redis::start().await;
    let (a, b) = (worker(&redis, LONG_LEASE), worker(&redis, LONG_LEASE));
    // Under a limit on tokens, settling a call makes its worker report.
    let call = demand(Limits { concurrency: 2, ..tpm(u32::MAX) });
    let mut slots = admit_many(&a, &call, 2).await;

    redis.flush().await;
    slots[0].settle(Settlement::Answered { tokens: 1 }).await;
    let waiter = must_wait(&b, &call).await;
    slots.pop();
    waiter.admitted().await;
}

#[tokio::test]
async fn waiters_do_not_each_ask_redis() {
    let redis = Redis::start().await;
    let (worker, call) = (worker(&redis, LONG_LEASE), demand(concurrency(1)));
    let _slot = admit(&worker, &call).await;

    let _waiters = futures::future::join_all((0..2000).map(|_| must_wait(&worker, &call))).await;
    sleep(Duration::from_secs(1)).await;
    assert!(scripts_run(&redis) < 500);
}

#[tokio::test]
async fn without_redis_a_worker_keeps_to_a_share_until_it_is_back() {
    let mut redis = Redis::start().await;
    redis.stop().await;
    let limiter = Arc::new(RedisLimiter::new(&redis.url(), None, LONG_LEASE).unwrap());
    let (a, call): (Worker, _) = (limiter.clone(), demand(concurrency(8)));

    limiter.check().await.unwrap_err();
    let _share = admit_many(&a, &call, 2).await;
    let waiter = must_wait(&a, &call).await;

    redis.restart().await;
    limiter.check().await.unwrap();
    let _third = waiter.admitted().await;
    let b = worker(&redis, LONG_LEASE);
    let _rest = admit_many(&b, &call, 5).await;
    must_wait(&b, &call).await;
}

#[tokio::test]
async fn an_outage_forgets_neither_slots_nor_waiters() {
    let mut redis = Redis::start().await;
    let (worker, call) = (worker(&redis, LONG_LEASE), demand(concurrency(4)));
    let slots = admit_many(&worker, &call, 4).await;
    let waiter = must_wait(&worker, &call).await;

    redis.stop().await;
    waiter.assert_waits().await;
    drop(slots);
    let _slot = waiter.admitted().await;

    redis.restart().await;
    admit_many(&worker, &call, 3).await;
}

#[tokio::test]
async fn an_outage_does_not_cut_a_providers_wait_short() {
    let mut redis = Redis::start().await;
    let (worker, call) = (worker(&redis, LONG_LEASE), demand(concurrency(100)));
    admit(&worker, &call).await.settle(Settlement::Throttled { wait: Duration::MAX }).await;

    redis.stop().await;
    must_wait(&worker, &call).await;
}

#[tokio::test]
async fn a_silent_redis_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}", silent.local_addr().unwrap());
    let worker: Worker = Arc::new(RedisLimiter::new(&url, None, LONG_LEASE).unwrap());

    let call = demand(rpm(1200));
    admit(&worker, &call).await;
    let start = Instant::now();
    admit_many(&worker, &call, 3).await;
    assert!(start.elapsed() >= Duration::from_millis(380), "faster than a quarter of the rate");
}

#[tokio::test]
async fn errors_keep_the_password_to_themselves() {
    let redis = Redis::start().await;
    let url = redis.url().replace("//", "//nobody:hunter2@");
    let limiter = RedisLimiter::new(&url, None, LONG_LEASE).unwrap();
    let refused = eventually(limiter.check()).await.unwrap_err();
    assert!(!format!("{refused:?}").contains("hunter2"), "{refused}");

    for url in [url.replace("redis:", "http:"), format!("{url}/first")] {
        let malformed = RedisLimiter::new(&url, None, LONG_LEASE).err().unwrap();
        assert!(!format!("{malformed:?}").contains("hunter2"), "{malformed}");
    }
}
