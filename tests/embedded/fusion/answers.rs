//! A question, from the command line to its answer.

use std::{fs::File, process::Command};

use lathe_domain::digest::sha256;
use lathe_tests::{
    council::{self, ANSWER, DRAFTS, EVALUATOR, MERGER, SLOTS},
    provider::Response,
};
use serde_json::{Value, json};

use super::{FUSE, artifacts, except, parsed, scene};
use crate::scene::{assert_contains, assert_has, each, id};

#[tokio::test]
async fn the_answer_alone_goes_to_standard_output_and_is_paid_for_once() {
    let scene = scene(council::models, |job| job).await;
    let output = scene.run(FUSE).await.exits(0).says("marten completed").says("5 calls");
    assert_eq!(output.stdout, format!("{ANSWER}\n"));

    let run = scene.json(FUSE).await;
    assert_has(&run, json!({"kind": "fusion", "answer": ANSWER, "degraded": false}));
    assert_eq!(each(&run["seats"], "/draft"), json!([DRAFTS[0], DRAFTS[1], DRAFTS[2], null, null]));
    assert_eq!(scene.run(&format!("export {}", id(&run))).await.stdout, output.stdout);
    assert_eq!(scene.provider.calls(), 5);
    let [first, second, third] = SLOTS.map(|it| scene.requests_to(it)[0].body["messages"].clone());
    assert!(first == second && second == third);
    assert_eq!(council::shown(&scene.requests_to(MERGER)[0])["evaluation"], {
        council::evaluation(&scene.requests_to(EVALUATOR)[0])
    });

    for again in ["fuse Why?", "fuse How? --fresh"] {
        assert_ne!(scene.json(again).await["id"], run["id"]);
    }
    assert_eq!(scene.provider.calls(), 15);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_question_can_be_piped_in_and_one_model_fills_every_seat() {
    let scene = scene(
        |request| match request.schema() {
            Some(_) => Response::json(council::evaluation(request)),
            None => Response::text(ANSWER),
        },
        |job| job.without("fusion"),
    )
    .await;
    scene.write("question.txt", "How do I\nget there?\n");
    let output = Command::new(env!("CARGO_BIN_EXE_lathe"))
        .arg("fuse")
        .env_clear()
        .current_dir(scene.path(""))
        .stdin(File::open(scene.path("question.txt")).unwrap())
        .output();
    assert_eq!(output.unwrap().stdout, format!("{ANSWER}\n").as_bytes());
    let requests = scene.requests_to("usual");
    assert_eq!((requests.len(), requests[0].question()), (5, "How do I\nget there?"));
}

/// The same drafts under the same labels must give the same requests, whoever wrote them and when.
#[tokio::test]
async fn evaluator_and_merger_learn_no_model_slot_or_order() {
    let scene = scene(council::models, |job| job).await;
    let mut seen = Vec::new();
    for (seed, last) in [(1, SLOTS[0]), (2, SLOTS[2])] {
        // The labels depend on the seed alone, so a first run tells who gets which.
        let command = format!("{FUSE} --fresh --set fusion.seed={seed}");
        let labels = each(&scene.json(&command).await["seats"], "/label");
        let drafts = labels.clone();
        scene.provider.answer_with(move |request| match council::slot(request) {
            Some(slot) => Response::text(format!("Text {}.", drafts[slot].as_str().unwrap())),
            None => council::models(request),
        });
        scene.provider.hold(move |request| request.model() == last);
        let process = scene.spawn(&command);
        for other in SLOTS.iter().filter(|it| **it != last) {
            process.wait_for_stderr(&format!("{other} completed")).await;
        }
        scene.provider.release();
        process.finish().await.exits(0);
        let body = |model| scene.requests_to(model).pop().unwrap().body.clone();
        seen.push((labels, [EVALUATOR, MERGER].map(body)));
    }
    assert_ne!(seen[0].0, seen[1].0);
    assert_eq!(seen[0].1, seen[1].1);
    for body in &seen[0].1 {
        let said = body["messages"].to_string();
        assert!(SLOTS.iter().chain(&["slot", "openai"]).all(|it| !said.contains(it)), "{said}");
    }
}

#[tokio::test]
async fn the_artifacts_are_written_out_with_a_manifest_of_their_hashes() {
    let scene = scene(council::models, |job| job).await;
    let run = scene.json(&format!("{FUSE} --context Raining. --evidence pay.txt")).await;
    let export = format!("export {} --out kept", id(&run));
    scene.run(&export).await.exits(0);
    let manifest = parsed(&scene.read("kept/manifest.json"));
    assert_has(&manifest["run"], json!({"state": "completed", "profile": "brainstorm"}));
    let listed = manifest["artifacts"].as_array().unwrap();
    for artifact in listed {
        let text = scene.read(&format!("kept/{}", artifact["name"].as_str().unwrap()));
        assert_has(artifact, json!({"bytes": text.len(), "sha256": sha256(&text)}));
    }
    // Input, budget, labels and blind input, and each seat's prompt, response and output.
    assert_eq!(listed.len(), 4 + 5 * 3);

    let prompt = parsed(&scene.read("kept/slot-2/attempt-1/prompt.json"));
    let sent = &scene.requests_to(SLOTS[1])[0];
    assert_eq!(prompt["messages"], sent.body["messages"]);
    assert!(sent.question().contains("Raining.") && sent.question().contains("total / 0"));
    let response = parsed(&scene.read("kept/slot-2/attempt-1/response-01.json"));
    let expected = json!({"reply": {"text": DRAFTS[1]}, "tokens": {"input": sent.input_tokens()}});
    assert_has(&response, expected);
    scene.run(&export).await.exits(2).says("not empty");
}

#[tokio::test]
async fn a_bill_above_the_forecast_and_a_tight_window_only_warn() {
    let greedy = except(SLOTS[1], |_| {
        let usage = json!({"prompt_tokens": 9_000, "completion_tokens": 2});
        Response::raw(200, json!({"choices": [{"message": {"content": "Fly."}}], "usage": usage}))
    });
    let scene = scene(greedy, |job| job.with("fusion.merger.context_window", 128_000)).await;
    let run = scene.json(FUSE).await;
    let warnings = Value::from(run["warnings"].to_string());
    assert_contains(&warnings, "marten billed 9000 input tokens for slot-2");
    assert_contains(&warnings, "beaver has room for 88000");
    assert_contains(&warnings, "heron has no context_window");

    let artifacts = artifacts(&scene, &run).await;
    assert_eq!(artifacts.keys().filter(|name| name.contains("calibration")).count(), 1);
    let prompt = sha256(&artifacts["slot-2/attempt-1/prompt.json"]);
    let forecast = (scene.requests_to(SLOTS[1])[0].transcript().len() - 1).div_ceil(2);
    assert_has(
        &parsed(&artifacts["slot-2/attempt-1/calibration.json"]),
        json!({"billed_tokens": 9000, "forecast_tokens": forecast, "prompt_sha256": prompt}),
    );
}
