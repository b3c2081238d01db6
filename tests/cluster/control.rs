//! Stop, resume and cancel, from a client down to the workers' calls.

use lathe_tests::{cluster::ENDLESS_LEASE, wait::eventually};
use serde_json::Value;

use crate::{CONCURRENCY, Fixture, id};

/// Past the baseline, and into the first round's experiment on train.
const MIDWAY: usize = 150;

fn last_child(run: &Value) -> &Value {
    run["children"].as_array().unwrap().last().unwrap()
}

#[tokio::test]
async fn stop_and_resume_reach_the_whole_tree_and_repeat_no_call() {
    let it = Fixture::new(ENDLESS_LEASE, 2, 3).await;
    let follower = it.caught_midway("run", MIDWAY).await;
    let run = it.run().await;

    // Through a child, and at a coordinator that no worker is listening to.
    let other = it.cluster.server.split(',').nth(1).unwrap();
    it.project().json(&format!("stop {} --server {other}", id(last_child(&run)))).await;
    // Only the tasks with a call in flight are still held.
    eventually("the stop to reach the workers", async || {
        (it.run().await["active_tasks"].as_u64()? <= CONCURRENCY as u64).then_some(())
    })
    .await;
    it.provider.release();
    let stopped = follower.finish().await.exits(4).json();
    assert_eq!([&stopped["state"], &stopped["reason"]], ["stopped", "user"]);
    assert_eq!(last_child(&stopped)["state"], "stopped");
    assert_eq!(stopped["usage"]["calls"], it.provider.calls());

    let done = it.project().json(&format!("resume {}", id(&run))).await;
    assert_eq!([&done["reason"], &done["test"]["verdict"]], ["goals_met", "improved"]);
    let mut bodies: Vec<_> = it.provider.requests().iter().map(|it| it.body.to_string()).collect();
    bodies.sort();
    bodies.dedup();
    assert_eq!(
        [bodies.len(), it.provider.calls()],
        [done["usage"]["calls"].as_u64().unwrap() as usize; 2]
    );
}

#[tokio::test]
async fn cancel_drops_the_calls_in_flight_for_good() {
    let it = Fixture::new(ENDLESS_LEASE, 1, 2).await;
    let follower = it.caught_midway("run", MIDWAY).await;
    let run = it.project().json(&format!("cancel {}", id(&it.run().await))).await;
    assert_eq!([&run["state"], &last_child(&run)["state"]], ["cancelled"; 2]);

    it.provider.wait_for(|traffic| traffic.in_flight == 0).await;
    assert_eq!(follower.finish().await.exits(1).json()["best"]["round"], 0);
    it.project().run(&format!("resume {}", id(&run))).await.exits(2).says("cancelled");
}

#[tokio::test]
async fn a_cancelled_child_uses_up_its_round_only() {
    let it = Fixture::new(ENDLESS_LEASE, 1, 2).await;
    let follower = it.caught_midway("run", MIDWAY).await;
    it.project().json(&format!("cancel {}", id(last_child(&it.run().await)))).await;
    it.provider.release();

    let run = follower.finish().await.exits(0).json();
    assert_eq!(run["rounds"][0]["candidates"][0]["standing"], "failed");
    assert_eq!((&run["reason"], run["rounds"].as_array().unwrap().len()), (&"goals_met".into(), 4));
}

#[tokio::test]
async fn a_key_that_the_workers_lack_stops_the_run() {
    let it = Fixture::new(ENDLESS_LEASE, 1, 1).await;
    let output = it.project().run("eval --set model.api_key_env=NO_SUCH_KEY").await;
    output.exits(4).says("NO_SUCH_KEY is not set");
    assert_eq!(it.provider.calls(), 0);
}
