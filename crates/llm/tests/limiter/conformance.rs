//! The promises of a limiter, held against one local limiter and against two workers on one Redis.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::future::join_all;
use lathe_domain::{id::RunId, model::limits::Limits};
use lathe_llm::limiter::{Demand, LocalLimiter, Settlement};
use lathe_tests::services::Redis;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use crate::{
    A_WHILE, LONG_LEASE, Worker, admit, admit_many, concurrency, demand, must_wait, redis::worker,
    rpm, tpm,
};

macro_rules! conformance {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn local() {
                let limiter: Worker = Arc::new(LocalLimiter::new());
                $test(&limiter, &limiter).await;
            }

            #[tokio::test]
            async fn redis() {
                let redis = Redis::start().await;
                $test(&worker(&redis, LONG_LEASE), &worker(&redis, LONG_LEASE)).await;
            }
        }
    )+};
}

conformance!(
    all_slots_and_no_more_are_there_from_the_start,
    a_crowd_gets_through_within_the_concurrency,
    buckets_are_independent,
    requests_are_paced_from_the_first,
    tokens_are_paced_from_the_first,
    a_call_larger_than_the_limit_passes_in_debt,
    a_large_call_keeps_its_turn,
    unused_tokens_are_refunded,
    extra_tokens_are_charged,
    a_failed_call_keeps_its_estimate,
    a_waiter_that_gives_up_takes_nothing,
    an_admission_that_nobody_saw_is_returned,
    a_freed_slot_goes_to_the_run_that_holds_fewest,
    each_of_many_runs_gets_a_slot_before_any_gets_two,
    a_newcomer_waits_for_one_turn_of_an_older_run,
    a_run_is_served_in_order_of_arrival,
    live_requests_go_ahead_of_runs_however_many_slots_they_hold,
    the_lowest_concurrency_holds_while_its_run_is_there,
    the_lowest_rate_holds_for_every_run,
    a_providers_wait_holds_back_the_bucket,
    throttling_halves_the_slots_and_answers_restore_them,
    a_rate_limit_needs_only_so_many_slots,
);

/// Takes over half an hour to pay off at [`TPM`].
const HUGE: u64 = 2_000_000;
const TPM: u32 = 60_000;

fn sized(tokens: u64, demand: &Demand) -> Demand {
    Demand { tokens, ..demand.clone() }
}

async fn all_slots_and_no_more_are_there_from_the_start(a: &Worker, b: &Worker) {
    let call = demand(concurrency(50));
    let mut slots = admit_many(a, &call, 40).await;
    slots.extend(admit_many(b, &call, 10).await);
    let waiter = must_wait(b, &call).await;

    slots[0].settle(Settlement::Answered { tokens: 1 }).await;
    waiter.assert_waits().await;
    slots.remove(0);
    waiter.admitted().await;
}

async fn a_crowd_gets_through_within_the_concurrency(a: &Worker, b: &Worker) {
    let runs = [(); 3].map(|()| demand(concurrency(8)));
    let (out, peak) = (&AtomicU32::new(0), &AtomicU32::new(0));
    let calls = [a, b].into_iter().cycle().zip(runs.iter().cycle()).take(1000);
    join_all(calls.map(|(worker, call)| async move {
        let mut slot = admit(worker, call).await;
        peak.fetch_max(out.fetch_add(1, SeqCst) + 1, SeqCst);
        sleep(Duration::from_millis(1)).await;
        slot.settle(Settlement::Answered { tokens: 1 }).await;
        out.fetch_sub(1, SeqCst);
    }))
    .await;
    assert!((2..=8).contains(&peak.load(SeqCst)), "{peak:?} slots were out at once");
}

async fn buckets_are_independent(a: &Worker, b: &Worker) {
    let call = demand(Limits { concurrency: 1, ..rpm(1) });
    let _slot = admit(a, &call).await;
    let _waiter = must_wait(b, &call).await;
    admit(b, &Demand { bucket: Uuid::new_v4(), ..call }).await;
}

/// Asserts that `count` calls, offered at once, start no closer than `interval` on average.
async fn assert_paced(workers: [&Worker; 2], call: &Demand, count: usize, interval: Duration) {
    let start = Instant::now();
    let calls = workers.into_iter().cycle().take(count).map(|worker| async move {
        admit(worker, call).await;
        start.elapsed()
    });
    let mut starts = join_all(calls).await;
    starts.sort();
    for (earlier, started) in (0..).zip(starts) {
        let slack = Duration::from_millis(20);
        assert!(started + slack >= interval * earlier, "call {earlier} started at {started:?}");
    }
}

async fn requests_are_paced_from_the_first(a: &Worker, b: &Worker) {
    assert_paced([a, b], &demand(rpm(1200)), 20, Duration::from_millis(50)).await;
}

async fn tokens_are_paced_from_the_first(a: &Worker, b: &Worker) {
    assert_paced([a, b], &sized(50, &demand(tpm(TPM))), 20, Duration::from_millis(50)).await;
}

async fn a_call_larger_than_the_limit_passes_in_debt(a: &Worker, b: &Worker) {
    let call = demand(tpm(TPM));
    admit(a, &sized(u64::MAX, &call)).await;
    must_wait(b, &call).await;
}

async fn a_large_call_keeps_its_turn(a: &Worker, b: &Worker) {
    let small = sized(10, &demand(tpm(TPM)));
    let large = sized(5000, &small);
    let endless = join_all((0..8).map(|_| async {
        loop {
            a.admit(&small).await;
        }
    }));
    tokio::select! {
        biased;
        _ = endless => unreachable!(),
        _ = admit(b, &large) => {}
    }
}

async fn unused_tokens_are_refunded(a: &Worker, b: &Worker) {
    let call = demand(tpm(TPM));
    let mut slot = admit(a, &sized(HUGE, &call)).await;
    let waiter = must_wait(b, &call).await;
    slot.settle(Settlement::Answered { tokens: 10 }).await;
    waiter.admitted().await;
}

async fn extra_tokens_are_charged(a: &Worker, b: &Worker) {
    let call = demand(tpm(TPM));
    admit(a, &call).await.settle(Settlement::Answered { tokens: HUGE }).await;
    must_wait(b, &call).await;
}

async fn a_failed_call_keeps_its_estimate(a: &Worker, b: &Worker) {
    let call = demand(tpm(TPM));
    drop(admit(a, &sized(HUGE, &call)).await);
    must_wait(b, &call).await;
}

async fn a_waiter_that_gives_up_takes_nothing(a: &Worker, b: &Worker) {
    let call = demand(Limits { concurrency: 1, ..tpm(TPM) });
    let slot = admit(a, &call).await;
    timeout(A_WHILE, b.admit(&sized(HUGE, &call))).await.err().unwrap();
    let waiter = must_wait(a, &call).await;
    drop(slot);
    waiter.admitted().await;
}

async fn an_admission_that_nobody_saw_is_returned(a: &Worker, _: &Worker) {
    let call = demand(Limits { concurrency: 1, ..tpm(TPM) });
    let huge = sized(HUGE, &call);
    let mut unseen = a.admit(&huge);
    assert!(futures::poll!(&mut unseen).is_pending());
    let waiter = must_wait(a, &call).await;
    drop(unseen);
    waiter.admitted().await;
}

async fn a_freed_slot_goes_to_the_run_that_holds_fewest(a: &Worker, b: &Worker) {
    let (large, small) = (demand(concurrency(3)), demand(concurrency(3)));
    let mut slots = admit_many(a, &large, 3).await;
    let earlier = must_wait(a, &large).await;
    let later = must_wait(b, &small).await;

    slots.pop();
    let _slot = later.admitted().await;
    earlier.assert_waits().await;
    slots.pop();
    earlier.admitted().await;
}

async fn each_of_many_runs_gets_a_slot_before_any_gets_two(a: &Worker, b: &Worker) {
    let slots = admit_many(b, &demand(concurrency(30)), 30).await;
    let runs: Vec<_> = (0..30).map(|_| demand(concurrency(30))).collect();
    let (mut firsts, mut seconds) = (Vec::new(), Vec::new());
    for run in &runs {
        let (mut first, mut second) = (a.admit(run), a.admit(run));
        assert!(
            futures::poll!(&mut first).is_pending() && futures::poll!(&mut second).is_pending()
        );
        firsts.push(first);
        seconds.push(second);
    }
    drop(slots);
    crate::eventually(join_all(firsts)).await;
}

async fn a_newcomer_waits_for_one_turn_of_an_older_run(a: &Worker, b: &Worker) {
    let (older, newcomer) = (demand(concurrency(1)), demand(concurrency(1)));
    let mut slot = admit(a, &older).await;
    let (first, second) = (must_wait(a, &older).await, must_wait(a, &older).await);
    for waiter in [first, must_wait(b, &newcomer).await, second] {
        drop(slot);
        slot = waiter.admitted().await;
    }
}

async fn live_requests_go_ahead_of_runs_however_many_slots_they_hold(a: &Worker, b: &Worker) {
    let run = demand(concurrency(2));
    let live = Demand { run: RunId::LIVE, ..run.clone() };
    let (_held, mut slot) = (admit(b, &live).await, admit(a, &run).await);
    let of_the_run = must_wait(a, &run).await;
    for waiter in [must_wait(b, &live).await, must_wait(a, &live).await, of_the_run] {
        drop(slot);
        slot = waiter.admitted().await;
    }
}

async fn a_run_is_served_in_order_of_arrival(a: &Worker, b: &Worker) {
    let call = demand(concurrency(1));
    let mut slot = admit(a, &call).await;
    let mut waiters = Vec::new();
    for worker in [b, a, a, b, a] {
        waiters.push(must_wait(worker, &call).await);
    }
    for waiter in waiters {
        drop(slot);
        slot = waiter.admitted().await;
    }
}

async fn the_lowest_concurrency_holds_while_its_run_is_there(a: &Worker, b: &Worker) {
    let (strict, loose) = (demand(concurrency(2)), demand(concurrency(4)));
    let strict_slot = admit(a, &strict).await;
    let _first = admit(b, &loose).await;
    let second = must_wait(b, &loose).await;

    drop(strict_slot);
    let _second = second.admitted().await;
    admit_many(b, &loose, 2).await;
}

async fn the_lowest_rate_holds_for_every_run(a: &Worker, b: &Worker) {
    let _strict = admit(a, &demand(rpm(1200))).await;
    assert_paced([a, b], &demand(rpm(600_000)), 10, Duration::from_millis(50)).await;
}

async fn a_providers_wait_holds_back_the_bucket(a: &Worker, b: &Worker) {
    let wait = Duration::from_millis(600);
    let mut slots = admit_many(a, &demand(concurrency(100)), 2).await;
    let start = Instant::now();
    slots[0].settle(Settlement::Throttled { wait }).await;
    slots[1].settle(Settlement::Throttled { wait: Duration::ZERO }).await;

    admit(b, &demand(concurrency(100))).await;
    assert!(start.elapsed() >= wait);
}

async fn throttling_halves_the_slots_and_answers_restore_them(a: &Worker, b: &Worker) {
    let call = demand(concurrency(8));
    let mut throttled = admit(a, &call).await;
    throttled.settle(Settlement::Throttled { wait: Duration::ZERO }).await;
    let _slots = admit_many(b, &call, 3).await;
    let waiter = must_wait(b, &call).await;

    drop(throttled);
    drop(waiter.admitted().await);
    for _ in 0..10 {
        admit(a, &call).await.settle(Settlement::Answered { tokens: 1 }).await;
    }
    admit_many(b, &call, 5).await;
}

async fn a_rate_limit_needs_only_so_many_slots(a: &Worker, b: &Worker) {
    // Four calls a second, thought to take three seconds each, with twice the room.
    let call = demand(Limits { concurrency: 999, ..rpm(240) });
    let _slots = admit_many(a, &call, 24).await;
    let waiter = must_wait(b, &call).await;
    waiter.assert_waits().await;
}
