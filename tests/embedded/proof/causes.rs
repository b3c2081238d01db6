//! A score that something other than the prompt has brought about is not credited to the prompt.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use lathe_tests::{
    provider::{Request, Response},
    tickets::{self, BILLING, PROMPT, Topic, row},
};
use serde_json::{Value, json};

use crate::scene::{ROWS, Scene, TEST, assert_contains, assert_has, goal, id};

/// A provider whose replies depend on a number that the test can set.
async fn adjustable(
    first: usize,
    script: fn(&Request, usize) -> Response,
) -> (Scene, Arc<AtomicUsize>) {
    let knob = Arc::new(AtomicUsize::new(first));
    let own = knob.clone();
    (Scene::scripted(move |request| script(request, own.load(Relaxed))).await, knob)
}

/// From the given call on, a newer model answers under the same name.
fn upgraded_at(request: &Request, call: usize) -> Response {
    let snapshot = if request.number < call { "apprentice-may" } else { "apprentice-june" };
    tickets::models(request).changed(|reply| reply.model = Some(snapshot))
}

#[tokio::test]
async fn a_diff_refuses_replies_of_two_models_under_one_name() {
    let (scene, upgrade) = adjustable(usize::MAX, upgraded_at).await;
    let baseline = scene.json("eval").await;
    assert_eq!(baseline["reported_models"], json!(["apprentice-may"]));
    upgrade.store(0, Relaxed);
    let edit = scene.job().with("prompt.text", format!("{}\n{PROMPT}", BILLING.rule()));
    let candidate = scene.evaluate(edit).await;
    let diff = |baseline: &Value| format!("diff {} {} --check", id(baseline), id(&candidate));
    scene.run(&diff(&baseline)).await.exits(2).says("\"apprentice-june\"").says("--fresh");

    scene.write_job(&scene.job());
    scene.run(&diff(&scene.json("eval --fresh").await)).await.exits(0);
}

#[tokio::test]
async fn a_search_measures_its_test_again_if_the_model_changed_during_it() {
    let (scene, upgrade) = adjustable(usize::MAX, upgraded_at).await;
    let job = scene.one_round().with("method", json!([{"name": "reflect", "strategy": "reflect"}]));
    scene.optimise(job).await;
    let calls = scene.provider.calls();
    for command in ["run", "compare"] {
        upgrade.store(scene.provider.calls() + calls - TEST, Relaxed);
        let stopped = scene.run(&format!("{command} --fresh --json")).await.exits(4).json();
        assert_has(&stopped, json!({"reason": "model_changed", "test": null}));
        let run = scene.json(&format!("resume {}", id(&stopped))).await;
        assert_has(&run, json!({"state": "completed", "usage": {"calls": calls + 2 * TEST}}));
    }
}

#[tokio::test]
async fn an_edit_to_the_agents_file_makes_another_job() {
    let scene = Scene::new().await;
    let agent = |answer: &str| format!("cat > /dev/null; echo '{{\"output\": \"{answer}\"}}'");
    let job =
        scene.job().without("model").without("optimizer").with("goal", goal("accuracy", 0.25));
    let job = job.with("agent", json!({"command": ["sh", "agent.sh"], "revision": "1"}));
    scene.write_job(&job);
    scene.write("agent.sh", agent("account"));
    let stopped = scene.run("eval --json --set budget.max_calls=9").await.exits(4).json();

    scene.write("agent.sh", agent("nothing"));
    scene.run(&format!("resume {}", id(&stopped))).await.exits(2).says("agent.sh has changed");
    assert_eq!(scene.run("eval --check --json").await.exits(3).json()["usage"]["calls"], ROWS);
    scene.write("agent.sh", agent("account"));
    assert_eq!(scene.json("eval --check").await["id"], stopped["id"]);
}

fn long_job(scene: &Scene) {
    let system = "Think about the topic of the ticket. ".repeat(200);
    scene.write_job(&scene.job().with("prompt.system", system));
}

#[tokio::test]
async fn a_server_that_cuts_prompts_stops_the_run_and_leaves_no_reply_behind() {
    for window in [500, 1_024] {
        let (scene, knob) =
            adjustable(window, |request, window| match request.input_tokens() > window {
                true => Response::text("what?").changed(|reply| reply.input_tokens = Some(window)),
                false => tickets::models(request),
            })
            .await;
        long_job(&scene);
        let stopped = scene.run("eval --json").await.exits(4).json();
        assert_has(&stopped, json!({"reason": "configuration", "cells": {"pending": ROWS}}));
        assert_contains(&stopped["message"], "larger context window");
        assert!(scene.provider.calls() < ROWS / 2, "{}", scene.provider.calls());

        knob.store(8_192, Relaxed);
        assert_eq!(scene.json("eval").await["metrics"]["accuracy"], 0.25);
    }
}

#[tokio::test]
async fn a_cached_prefix_thrifty_tokens_or_a_made_up_count_is_no_cut() {
    let counts: [fn(&Request) -> usize; 3] = [
        |request| {
            if request.transcript().starts_with("Think") { 200 } else { request.input_tokens() }
        },
        |request| request.input_tokens() / 2,
        |_| 300,
    ];
    for count in counts {
        let scene = Scene::scripted(move |request| {
            tickets::models(request).changed(|reply| reply.input_tokens = Some(count(request)))
        })
        .await;
        long_job(&scene);
        assert_eq!(scene.json("eval").await["metrics"]["accuracy"], 0.25);
        assert!(
            (ROWS + 1..=ROWS + 2).contains(&scene.provider.calls()),
            "{}",
            scene.provider.calls()
        );
    }
}

#[tokio::test]
async fn a_column_that_gives_the_answer_away_is_sent_only_if_the_job_lists_it() {
    let scene = Scene::new().await;
    scene.write_rows(
        tickets::FILE,
        (1..=ROWS).map(|ticket| {
            let (label, queue) = (Topic::of(ticket).label, format!("Q{}", ticket % 4));
            json!({"text": row(ticket)["text"], "routing": format!("routed to {label}"), "queue": queue, "label": label})
        }),
    );
    let init = scene.run("init tickets.jsonl --force --json").await.says("\"routing\", \"queue\"");
    assert_eq!(init.json()["inputs"], json!(["text"]));

    for column in ["routing", "queue"] {
        let job = scene.job().with("prompt.text", format!("{{{{{column}}}}} {{{{text}}}}"));
        scene.write_job(&job);
        for command in ["run", "eval"] {
            scene.run(command).await.exits(2).says("dataset.inputs").says(column);
        }
        let run = scene.evaluate(job.with("dataset.inputs", json!(["text", column]))).await;
        assert_eq!(run["warnings"], json!([]));
    }
}

#[tokio::test]
async fn answers_that_seldom_repeat_are_not_listed_for_a_search() {
    let scene = Scene::new().await;
    let job = scene.one_round().with("dataset.expected", "email").with("output.values", "dataset");
    scene.write_job(&job);
    scene.run("run").await.exits(2).says("output.values").says("test rows' own");
}
