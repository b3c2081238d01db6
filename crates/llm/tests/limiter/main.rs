//! What every limiter must do, and what the one on Redis must survive.
//!
//! Load can only make a call later, so these tests assert that calls are not early, and that they
//! start at all where a wrong limiter would keep them for many minutes.

#![allow(clippy::expect_used, clippy::unwrap_used)]

mod conformance;
mod redis;

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use lathe_domain::{id::RunId, model::limits::Limits};
use lathe_llm::limiter::{Demand, Limiter, Slot};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

type Worker = Arc<dyn Limiter>;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);
/// Long enough for a call that should wait to start by mistake.
const A_WHILE: Duration = Duration::from_millis(200);
/// Outlasts [`PATIENCE`], so that no test passes because a slot expired.
const LONG_LEASE: Duration = Duration::from_secs(600);

fn concurrency(concurrency: u32) -> Limits {
    Limits { concurrency, ..Limits::default() }
}

fn rpm(rpm: u32) -> Limits {
    Limits { rpm: NonZeroU32::new(rpm), ..Limits::default() }
}

fn tpm(tpm: u32) -> Limits {
    Limits { tpm: NonZeroU32::new(tpm), ..Limits::default() }
}

/// A small call of a new run, on the one bucket that a test's calls share.
fn demand(limits: Limits) -> Demand {
    Demand { bucket: Uuid::nil(), run: RunId(Uuid::new_v4()), limits, tokens: 1 }
}

async fn eventually<T>(future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future).await.expect("it to happen")
}

async fn admit(worker: &Worker, demand: &Demand) -> Box<dyn Slot> {
    eventually(worker.admit(demand)).await
}

async fn admit_many(worker: &Worker, demand: &Demand, count: usize) -> Vec<Box<dyn Slot>> {
    futures::future::join_all((0..count).map(|_| admit(worker, demand))).await
}

/// A call that has been seen to wait. Dropping it gives up its place.
struct Waiter(AbortOnDropHandle<Box<dyn Slot>>);

impl Waiter {
    async fn assert_waits(&self) {
        sleep(A_WHILE).await;
        assert!(!self.0.is_finished(), "a call started that should wait");
    }

    async fn admitted(self) -> Box<dyn Slot> {
        eventually(self.0).await.unwrap()
    }
}

async fn must_wait(worker: &Worker, demand: &Demand) -> Waiter {
    let (worker, demand) = (worker.clone(), demand.clone());
    let call = tokio::spawn(async move { worker.admit(&demand).await });
    let waiter = Waiter(AbortOnDropHandle::new(call));
    waiter.assert_waits().await;
    waiter
}
