//! Seats that fail, and processes that die.

use lathe_tests::{
    council::{self, ANSWER, EVALUATOR, MERGER, SLOTS, tool_results},
    project::Job,
    provider::{Request, Response},
};
use serde_json::json;

use super::{FUSE, VALIDATE, artifacts, except, reviewers, scene};
use crate::scene::{assert_contains, assert_has, each, id};

fn scored(request: &Request) -> Response {
    let mut evaluation = council::evaluation(request);
    evaluation["candidate_assessments"][1]["score"] = 9.into();
    Response::json(evaluation)
}

fn is_repair(request: &Request) -> bool {
    request.question().starts_with("That is invalid")
}

#[tokio::test]
async fn a_failed_slot_aborts_its_sibling_and_a_resume_keeps_the_finished_draft() {
    let scene = scene(except(SLOTS[1], |_| Response::error(400, "No badgers.")), capped).await;
    scene.provider.hold(|request| request.model() != SLOTS[0]);
    let process = scene.spawn(&format!("{FUSE} --json"));
    process.wait_for_stderr("kestrel completed").await;
    scene.provider.wait_for(|traffic| traffic.held == 2).await;
    scene.provider.hold(|request| request.model() == SLOTS[2]);

    // It ends although the sibling's call is never answered.
    let run = process.finish().await.exits(1).json();
    let failure = json!({"state": "failed", "stage": "drafting", "failed_seat": "slot-2"});
    assert_has(&run, failure);
    assert_contains(&run["message"], "No badgers.");
    assert_has(&run["usage"], json!({"calls": 2, "unanswered": 1, "estimated": true}));
    let statuses = json!(["completed", "failed", "aborted", "pending", "pending"]);
    assert_eq!(each(&run["seats"], "/status"), statuses);

    scene.provider.answer_with(council::models);
    scene.provider.release();
    let run = scene.json(&format!("resume {}", id(&run))).await;
    assert_has(&run, json!({"answer": ANSWER, "degraded": false, "failed_seat": null}));
    assert_eq!(SLOTS.map(|model| scene.requests_to(model).len()), [1, 2, 2]);
}

#[tokio::test]
async fn a_quorum_of_two_goes_on_without_one_slot_but_not_without_two() {
    let scene =
        scene(council::models, |job| job.with("fusion.quorum", 2).with("model.retries", 0)).await;
    for (failure, error) in [
        (Response::error(401, "Unknown key."), "Unknown key."),
        (Response::error(502, "Away."), "Away."),
        (Response::cut_off("Take the"), "cut off"),
        (Response::text(" "), "is empty"),
    ] {
        scene.provider.answer_with(except(SLOTS[0], move |_| failure.clone()));
        let run =
            scene.run(&format!("{FUSE} --fresh --json")).await.exits(0).says("degraded").json();
        assert_has(&run, json!({"answer": ANSWER, "degraded": true}));
        assert_contains(&run["seats"][0]["error"], error);
        let shown = council::shown(&scene.requests_to(EVALUATOR).pop().unwrap());
        assert_eq!(each(&shown["drafts"], "/candidate_id"), json!(["A", "B"]));
    }
    scene.provider.answer_with(|request| match council::slot(request) {
        Some(0 | 1) => Response::text(""),
        _ => council::models(request),
    });
    scene.run(&format!("{FUSE} --fresh")).await.exits(1).says("is empty");
}

#[tokio::test]
async fn an_invalid_evaluation_gets_one_repair_and_a_resume_asks_anew() {
    let scene = scene(except(EVALUATOR, scored), |job| job).await;
    let run = scene.run(&format!("{FUSE} --json")).await.exits(1).json();
    assert_has(
        &run,
        json!({"reason": "evaluation_invalid", "stage": "evaluating", "answer": null}),
    );
    let asked = scene.requests_to(EVALUATOR);
    assert_eq!((asked.len(), scene.provider.calls()), (2, 5));
    assert!(asked[1].question().contains("$.candidate_assessments[1].score is unknown"));
    assert!(asked[1].transcript().starts_with(&asked[0].transcript()));

    scene.provider.answer_with(except(EVALUATOR, |request| match is_repair(request) {
        true => council::models(request),
        false => scored(request),
    }));
    let run = scene.json(&format!("resume {}", id(&run))).await;
    assert_eq!(each(&run["seats"], "/attempts"), json!([1, 1, 1, 4, 1]));
    assert_eq!((&run["answer"], scene.provider.calls()), (&json!(ANSWER), 8));
}

#[tokio::test]
async fn a_resume_asks_anew_if_the_repair_itself_is_refused() {
    let refusing = |first: fn(&Request) -> Response| {
        except(EVALUATOR, move |request| {
            if is_repair(request) { Response::error(400, "No") } else { first(request) }
        })
    };
    let scene = scene(refusing(scored), |job| job).await;
    assert_eq!(scene.run(&format!("{FUSE} --json")).await.exits(1).json()["reason"], "call_failed");
    scene.provider.answer_with(refusing(council::models));
    assert_eq!(scene.json(FUSE).await["answer"], ANSWER);
}

#[tokio::test]
async fn an_oversized_draft_is_kept_whole_and_never_passed_on() {
    // Fifty bytes, and over a hundred as a JSON string.
    let long = "\"".repeat(50);
    let script = except(SLOTS[2], |_| Response::text("\"".repeat(50)));
    let scene = scene(script, |job| job.with("fusion.max_draft_bytes", 100)).await;
    let run = scene.run(&format!("{FUSE} --json")).await.exits(1).json();
    assert_has(&run, json!({"reason": "output_too_large", "failed_seat": "slot-3"}));
    assert_contains(&run["message"], "wrote 102 bytes, and fusion.max_draft_bytes is 100");
    let artifacts = artifacts(&scene, &run).await;
    assert_eq!(
        super::parsed(&artifacts["slot-3/attempt-1/response-01.json"])["reply"]["text"],
        long
    );
    assert!(scene.requests_to(EVALUATOR).is_empty());
}

#[tokio::test]
async fn a_prompt_that_has_outgrown_its_window_is_not_sent() {
    let script = except(SLOTS[0], |_| Response::text("x".repeat(20_000)));
    let scene = scene(script, |job| job.with("fusion.merger.context_window", 8_192)).await;
    let run = scene.run(&format!("{FUSE} --json")).await.exits(1).json();
    assert_has(&run, json!({"reason": "window_exceeded", "stage": "merging"}));
    assert!(scene.requests_to(MERGER).is_empty());
}

/// A job with a budget books the calls that it drops.
fn capped(job: Job) -> Job {
    job.with("budget.max_calls", 100)
}

#[tokio::test]
async fn a_step_ends_at_its_deadline_and_its_call_is_booked() {
    let scene = scene(council::models, |job| capped(job).with("fusion.timeout_seconds", 1)).await;
    scene.provider.hold(|_| true);
    let output = scene.run(&format!("{FUSE} --json")).await;
    let run = output.exits(1).says("raise fusion.timeout_seconds").json();
    assert!(run["usage"]["unanswered"].as_u64() >= Some(scene.provider.calls() as u64), "{run}");
}

#[tokio::test]
async fn the_budget_stops_a_fusion_and_a_larger_one_lets_it_finish() {
    let scene = scene(council::models, |job| job).await;
    scene.run(&format!("{FUSE} --set budget.max_cost=1")).await.exits(2).says("input_price");
    let output = scene.run(&format!("{FUSE} --set budget.max_calls=4 --json")).await;
    let run = output.exits(4).json();
    assert_has(&run, json!({"reason": "budget", "stage": "merging", "usage": {"calls": 4}}));
    let run = scene.json(&format!("resume {} --max-calls 5", id(&run))).await;
    assert_eq!((&run["answer"], scene.provider.calls()), (&json!(ANSWER), 5));
}

/// The states between these are passed within one transaction, where a kill finds none of them.
#[tokio::test]
async fn a_kill_in_any_state_repeats_only_the_calls_in_flight() {
    let scene = scene(
        |request| match request.model() {
            EVALUATOR if !is_repair(request) => scored(request),
            _ => reviewers(request),
        },
        |job| job,
    )
    .await;
    type Gate = fn(&Request) -> bool;
    let kills: [(Gate, usize, &str); 6] = [
        (|_| true, 3, "expect"),
        (|it| !tool_results(it).is_empty(), 3, "expect"),
        (|it| it.model() == SLOTS[2] || it.model() == SLOTS[1], 2, "kestrel completed"),
        (|it| it.model() == EVALUATOR, 1, "pike completed"),
        (is_repair, 1, "sent back for repair"),
        (|it| it.model() == MERGER, 1, "heron completed"),
    ];
    let mut lost = 0;
    for (gate, in_flight, progress) in kills {
        scene.provider.hold(gate);
        let process = scene.spawn(VALIDATE);
        process.wait_for_stderr(progress).await;
        scene.provider.wait_for(|traffic| traffic.held == in_flight).await;
        process.kill().await;
        scene.provider.wait_for(|traffic| traffic.in_flight == 0).await;
        lost += in_flight;
    }
    scene.provider.release();
    assert_eq!(scene.json(VALIDATE).await["answer"], ANSWER);
    // Two turns a slot, the evaluation and its repair, and the merge.
    assert_eq!(scene.provider.calls(), 9 + lost);
}
