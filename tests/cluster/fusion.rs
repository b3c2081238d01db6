//! Fusion on a cluster: alone over gRPC, and as the child of a search.

use lathe_proto::{
    error::as_invalid,
    transport::Transport,
    v1::{self, run::Details},
};
use lathe_tests::{
    cluster::ENDLESS_LEASE,
    council::{self, EVALUATOR, MERGER, SLOTS, rewriters},
    project::Process,
    provider::Response,
    tickets::{self, BILLING, REFUND, SHIPPING},
    wait::eventually,
};
use serde_json::Value;

use crate::{Fixture, id, job};

/// Returns once the three slots of the first round wait for their drafts.
async fn drafting() -> (Fixture, Process) {
    let it = Fixture::new(ENDLESS_LEASE, 1, 2).await;
    it.provider.answer_with(rewriters([BILLING, REFUND, SHIPPING], &[BILLING, REFUND, SHIPPING]));
    it.project().write_rows(tickets::FILE, tickets::rows(40));
    it.project().write_job(&council::seated(job(&it.provider).with("search.strategy", "fusion")));
    it.provider.hold(|request| council::slot(request).is_some());
    let follower = it.project().spawn("run --json");
    it.provider.wait_for(|traffic| traffic.held == SLOTS.len()).await;
    (it, follower)
}

fn fusions(run: &Value) -> Vec<&Value> {
    let children = run["children"].as_array().unwrap().iter();
    children.filter(|child| child["kind"] == "fusion").map(|child| &child["state"]).collect()
}

fn calls_to(it: &Fixture, model: &str) -> usize {
    it.provider.requests().iter().filter(|request| request.model() == model).count()
}

#[tokio::test]
async fn stop_and_resume_of_a_search_reach_its_fusion() {
    let (it, follower) = drafting().await;
    let run = it.project().json(&format!("stop {}", id(&it.run().await))).await;
    assert_eq!(fusions(&run), ["stopped"]);
    it.provider.release();
    follower.finish().await.exits(4);
    assert_eq!(calls_to(&it, EVALUATOR), 0);

    let run = it.project().json(&format!("resume {}", id(&run))).await;
    assert_eq!(
        (fusions(&run)[0].as_str(), &run["reason"]),
        (Some("completed"), &"goals_met".into())
    );
    let seats = SLOTS.into_iter().chain([EVALUATOR, MERGER]);
    assert_eq!(Vec::from_iter(seats.map(|model| calls_to(&it, model))), [1; 5]);
}

#[tokio::test]
async fn cancel_of_a_search_drops_its_fusions_calls() {
    let (it, follower) = drafting().await;
    let run = it.project().json(&format!("cancel {}", id(&it.run().await))).await;
    assert_eq!(fusions(&run), ["cancelled"]);
    it.provider.wait_for(|traffic| traffic.in_flight == 0).await;
    follower.finish().await.exits(1);
    assert_eq!(calls_to(&it, EVALUATOR), 0);
}

#[tokio::test]
async fn over_grpc_a_failed_slot_aborts_its_siblings_and_the_history_tells() {
    let it = Fixture::new(ENDLESS_LEASE, 1, 2).await;
    let mut client = Transport::remote(&it.cluster.server, None).unwrap().control();
    let model = |name: &str| v1::Model { name: Some(name.into()), ..Default::default() };
    let request = |question: &str| v1::CreateRunRequest {
        kind: v1::Kind::Fusion.into(),
        job: Some(v1::Job {
            name: "route".into(),
            model: Some(v1::Model { base_url: Some(it.provider.url()), ..model("usual") }),
            fusion: Some(v1::FusionSpec {
                question: Some(question.into()),
                slots: SLOTS.map(model).into(),
                evaluator: Some(model(EVALUATOR)),
                ..Default::default()
            }),
            ..Default::default()
        }),
        ..Default::default()
    };
    let refusal = client.create_run(request(" ")).await.unwrap_err();
    assert_eq!(as_invalid(&refusal).unwrap().field, "fusion.question");

    it.provider.answer_with(|_| Response::error(400, "No badgers."));
    it.provider.hold(|_| true);
    let run = client.create_run(request("How?")).await.unwrap().into_inner().run.unwrap().id;
    it.provider.wait_for(|traffic| traffic.held == SLOTS.len()).await;
    it.provider.hold(|request| request.model() != SLOTS[0]);
    it.provider.wait_for(|traffic| traffic.in_flight == 0).await;
    let failed = eventually("the run to rest", async || {
        let run = client.get_run(v1::GetRunRequest { id: run.clone() }).await.unwrap();
        run.into_inner().run.filter(v1::Run::is_at_rest)
    });
    assert!(failed.await.message().contains("No badgers."));

    it.provider.answer_with(council::models);
    it.provider.release();
    it.project().run(&format!("resume {run}")).await.exits(0);
    let done = client.get_run(v1::GetRunRequest { id: run.clone() }).await.unwrap().into_inner();
    let Some(Details::Fusion(fusion)) = done.run.unwrap().details else { panic!("no fusion") };
    let merge = v1::GetArtifactRequest { run: run.clone(), name: "merge.txt".into() };
    let merge = client.get_artifact(merge).await.unwrap().into_inner().text;
    assert_eq!([fusion.answer(), &merge], [council::ANSWER; 2]);

    let events = client.list_events(v1::ListEventsRequest { run, ..Default::default() }).await;
    let told: Vec<_> =
        events.unwrap().into_inner().events.into_iter().map(|it| it.detail).collect();
    let milestones =
        ["slot-1 started", "slot-3 aborted", "stage candidates_complete", "stage merging"];
    let places = milestones.map(|it| told.iter().position(|detail| detail == it).unwrap());
    assert!(places.is_sorted(), "{told:?}");
}
