//! What a coordinator does unasked: publish due tasks, pass on stops, and reap silent leases.

use std::{sync::Mutex, time::Duration};

use tokio::sync::Notify;

use crate::{
    engine::{Engine, POLL, reaper::ReaperGrace},
    error::Result,
};

const SWEEP: Duration = Duration::from_secs(600);

impl Engine {
    /// Never returns. Work that fails is tried again.
    pub async fn run(&self) {
        let (wakers, grace) = (&self.wakers, Mutex::new(ReaperGrace::default()));
        let unwoken = Notify::new();
        tokio::join!(
            repeat("publish tasks", 3 * POLL, &wakers.relay, || self.publish_due()),
            repeat("pass on stops", POLL, &wakers.orders, || self.post_orders()),
            repeat("take over runs", POLL, &wakers.locks, || self.tend_locks()),
            repeat("reap leases", self.lease / 8, &unwoken, || self.reap(&grace)),
            repeat("judge canaries", 10 * POLL, &wakers.trials, || self.judge_canaries()),
            repeat("delete what has expired", SWEEP, &unwoken, || self.sweep()),
        );
    }
}

/// Says so once when some work starts to fail, and once when it recovers.
async fn repeat<F>(work: &str, every: Duration, waker: &Notify, perform: impl Fn() -> F)
where
    F: Future<Output = Result<()>>,
{
    let mut is_failing = false;
    loop {
        match (perform().await, is_failing) {
            (Err(error), false) => {
                let error = tonic::Status::from(error);
                tracing::warn!("cannot {work}, and will keep trying: {}", error.message());
                is_failing = true;
            }
            (Ok(()), true) => {
                tracing::info!("can {work} again");
                is_failing = false;
            }
            _ => {}
        }
        tokio::select! {
            biased;
            () = waker.notified(), if !is_failing => {}
            () = tokio::time::sleep(every) => {}
        }
    }
}
