//! A provider's batch outlives the workers and coordinators that see to it.

use lathe_tests::{
    bill::{Bill, booked, dollars, priced},
    provider::Mishap,
    tickets,
    wait::eventually,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{Fixture, id, job};

const ROWS: usize = 80;
const CAP: u64 = 10_000_000;

async fn shop(vendor: &str) -> (Fixture, Bill) {
    let (it, bill) = (Fixture::new(3, 1, 1).await, Bill::default());
    it.project().write_rows(tickets::FILE, tickets::rows(ROWS));
    let till = bill.clone();
    it.provider.answer_with(move |request| till.charge(request, tickets::models(request)));
    let job =
        priced(job(&it.provider), "model").with("model.provider", vendor).with("model.batch", true);
    it.project()
        .write_job(&job.with("model.max_output_tokens", 3).with("budget.max_cost", dollars(CAP)));
    (it, bill)
}

#[tokio::test]
async fn a_lost_reply_and_a_kill_at_any_step_buy_each_row_once() {
    let try_every_step = async |vendor| {
        let (mut it, bill) = shop(vendor).await;
        let (mut step, mut steps) = (0, usize::MAX);
        // The first run has no kill, and counts the steps.
        while step <= steps {
            let (calls, billed) = (it.provider.calls(), bill.total());
            it.provider.batches().suffer(&[Mishap::LosesReply]);
            it.provider.batches().hang_at(step);
            let eval = it.project().spawn("eval --fresh --json");
            if step > 0 {
                it.provider.batches().hangs().await;
                it.cluster.workers[step - 1].end(Signal::KILL).await;
                it.cluster.add_worker("");
            }
            let run = eval.finish().await.exits(0).json();
            assert_eq!(
                it.provider.batches().sizes(),
                vec![ROWS; step + 1],
                "{vendor}, step {step}"
            );
            assert_eq!((it.provider.calls() - calls, booked(&run)), (ROWS, bill.total() - billed));
            (step, steps) = (step + 1, steps.min(it.provider.batches().steps()));
        }
    };
    tokio::join!(try_every_step("openai"), try_every_step("anthropic"));
}

/// Starts an evaluation, and returns it once all that it does is wait for its batch.
async fn waiting_run(it: &Fixture) -> Value {
    it.provider.batches().hold(true);
    it.project().json("eval --detach").await;
    let is_waiting = async || {
        Some(it.run().await).filter(|run| run["waiting"].is_string() && run["active_tasks"] == 0)
    };
    eventually("the wait", is_waiting).await
}

#[tokio::test]
async fn a_waiting_batch_holds_no_worker_and_a_cancel_reaches_it() {
    let (it, bill) = shop("openai").await;
    let run = waiting_run(&it).await;
    assert_eq!(run["open_batches"], 1);

    it.project().json(&format!("cancel {}", id(&run))).await;
    let run =
        eventually("its end", async || Some(it.run().await).filter(|run| run["open_batches"] == 0))
            .await;
    assert_eq!((it.provider.batches().cancelled(), &run["usage"]["calls"]), (1, &json!(ROWS / 2)));
    assert_eq!(booked(&run), bill.total());
}

#[tokio::test]
async fn a_run_cannot_be_deleted_until_its_provider_has_heard_of_the_cancel() {
    let (mut it, bill) = shop("openai").await;
    let run = waiting_run(&it).await;
    it.cluster.workers[0].end(Signal::TERM).await;
    let cancel = it.project().spawn(&format!("cancel {}", id(&run)));
    cancel.wait_for_stderr("Waiting until a worker has cancelled the batch").await;
    let delete = format!("delete {}", id(&run));
    it.project().run(&delete).await.exits(2).says("try again shortly");

    it.cluster.add_worker("");
    cancel.finish().await.exits(0);
    it.project().delete_once_allowed(id(&run)).await;
    assert_eq!(it.provider.batches().cancelled(), 1);
    let projects = it.project().json("project list").await;
    assert_eq!(projects[0]["monthly_cost_usd"], dollars(bill.total()));
}

#[tokio::test]
async fn a_run_deleted_while_its_provider_is_cancelling_is_booked_at_its_worst() {
    let (it, bill) = shop("openai").await;
    it.provider.batches().suffer(&[Mishap::Lingers]);
    let run = waiting_run(&it).await;
    it.project().run(&format!("cancel {}", id(&run))).await.exits(0).says("still cancelling");
    it.project().delete_once_allowed(id(&run)).await;
    let booked = it.project().json("project list").await[0]["monthly_cost_usd"].as_f64().unwrap();

    // A batch that runs to its end shows what the provider might yet have billed.
    it.provider.batches().hold(false);
    it.project().json("eval").await;
    assert_eq!((it.provider.batches().cancelled(), it.provider.calls()), (1, ROWS));
    assert!(booked >= dollars(bill.total()), "{booked}");
}
