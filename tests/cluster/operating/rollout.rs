//! A rolling update.

use std::collections::HashSet;

use lathe_tests::{cluster::ENDLESS_LEASE, tickets};
use rustix::process::Signal;

use crate::{CONCURRENCY, Fixture, ROWS, job};

impl Fixture {
    /// Lets some calls through, and returns once every slot is held again.
    async fn advance(&self) {
        let answered = self.provider.calls() + 20;
        self.provider.hold_after(answered);
        self.provider.wait_for(|traffic| traffic.calls == answered + CONCURRENCY).await;
    }
}

#[tokio::test]
async fn replacing_every_process_in_turn_repeats_no_call() {
    // No lease can expire, so every task must be handed back.
    let mut it = Fixture::new(ENDLESS_LEASE, 2, 2).await;
    // With prices, each call has a reservation to be settled too.
    let priced = job(&it.provider).with("model.input_price", 1).with("model.output_price", 2);
    it.project().write_job(&priced);
    let eval = it.caught_midway("eval", 20).await;

    for turn in 0..2 {
        it.cluster.add_worker("");
        it.cluster.workers[turn + 2].wait_for("/readyz", 200).await;
        it.cluster.workers[turn].process().signal(Signal::TERM);
        it.cluster.workers[turn].process().wait_for_stderr("shutting down").await;
        it.advance().await;
        it.cluster.workers[turn].exit().await.exits(0);

        // This one leaves with replies on their way to it.
        it.provider.hold_after(it.provider.calls());
        it.cluster.coordinators[turn].end(Signal::TERM).await.exits(0);
        it.advance().await;
        it.cluster.coordinators[turn].start_again(&it.cluster.project);
        it.cluster.coordinators[turn].wait_for("/readyz", 200).await;
    }

    assert!(it.provider.calls() < ROWS, "the run is still going");
    it.finishes(eval, 0).await;
    let asked: HashSet<_> = it.provider.requests().iter().map(|it| tickets::asked(it)).collect();
    assert_eq!(asked.len(), ROWS);
}
