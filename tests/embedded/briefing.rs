//! What the optimizer is told when it revises, and what becomes of its rewrites.

use std::collections::BTreeSet;

use lathe_tests::{
    provider::Response,
    tickets::{
        self, TASK_MODEL, TOPICS,
        optimizer::{Step, extended, records, section},
    },
};
use serde_json::{Value, json};

use crate::scene::{Scene, assert_contains, assert_has, each, id};

#[tokio::test]
async fn rewrites_are_written_at_once_and_their_gains_joined() {
    let scene = Scene::new().await;
    let run = scene.optimise(scene.job().with("search.strategy", "revise")).await;
    let standings = each(&run["rounds"][0]["candidates"], "/standing");
    assert_eq!(
        standings,
        json!([
            "better",
            "runner_up",
            "runner_up",
            "runner_up",
            "runner_up",
            "runner_up",
            "better"
        ])
    );
    assert_has(&run, json!({"best": {"round": 1}, "test": {"best": 1.0}}));
    for topic in &TOPICS[1..] {
        assert_eq!(run["best"]["prompt"].to_string().matches(&topic.rule()).count(), 1);
    }
}

#[tokio::test]
async fn it_learns_of_the_task_model_and_why_a_candidate_lost() {
    const RAMBLE: &str = "Explain at length.";
    let scene = Scene::scripted(|request| match Step::of(request) {
        Some(_) => Response::json(json!({"prompt": extended(request, RAMBLE)})),
        None if request.transcript().contains(RAMBLE) => Response::cut_off("Well, first"),
        None => tickets::models(request),
    })
    .await;
    let job = scene
        .job()
        .with("search.strategy", "revise")
        .with("search.max_rounds", 2)
        .with("model.max_output_tokens", 16);
    let run = scene.optimise(job.with("output.field", "label")).await;
    assert!(run["warnings"].to_string().contains("max_output_tokens"), "{}", run["warnings"]);

    let request = scene.requests_for(Step::Revise).pop().unwrap();
    let format = section(&request, "answer_format").unwrap();
    assert!(format.contains(TASK_MODEL) && format.contains("after 16 tokens"), "{format}");
    assert!(!request.transcript().contains("chain_of_thought"));
    let history = records(&request, "earlier_rounds");
    assert_eq!(history[0], json!({"name": "baseline", "score": 0.25}));
    assert_has(
        &history[1],
        json!({"parent": "baseline", "change": -0.25, "unreadableReplies": {"cut_off": history[1]["rows"]}}),
    );
    assert!(section(&request, "losing_rewrite").unwrap().contains(RAMBLE));
    assert_has(
        &records(&request, "losing_rewrite")[0],
        json!({"expected": "account", "error": "cut_off"}),
    );
    assert_has(
        &records(&request, "confusion_counts")[0],
        json!({"predicted": "account", "rows": 8}),
    );
    assert_eq!(records(&request, "right_rows")[0]["predicted"], "account");
    assert!(
        section(&request, "goals_and_scores")
            .unwrap()
            .contains(r#""refund":{"precision":0.0,"recall":0.0"#)
    );
}

#[tokio::test]
async fn what_is_rewritten_is_what_is_shown() {
    let scene = Scene::new().await;
    let (instruction, text) = tickets::PROMPT.split_once("\n\n").unwrap();
    let job = scene
        .job()
        .with("search.strategy", "revise")
        .with("prompt.system", instruction)
        .with("prompt.text", text);
    let run = scene.optimise(job).await;
    let request = scene.requests_for(Step::Revise).remove(0);
    assert_eq!(section(&request, "current_prompt"), Some(instruction));
    assert!(!request.transcript().contains("fixed_system_message"));
    let told = scene.run(&format!("show {}", id(&run))).await.exits(0).stdout;
    assert!(told.contains(&format!("+ {}", tickets::REFUND.rule())), "{told}");
}

#[tokio::test]
async fn lost_labels_and_placeholders_are_put_back_without_asking_again() {
    let rules = TOPICS[1].rule();
    let scene =
        Scene::replacing(Step::Revise, move |_| Response::json(json!({"prompt": rules}))).await;
    let run = scene.optimise(scene.one_round().with("search.strategy", "revise")).await;
    let labels = "The labels are: account, billing, refund, shipping";
    assert_eq!(run["best"]["prompt"], format!("{}\n{labels}\n\n{{{{text}}}}", TOPICS[1].rule()));
    assert_eq!(run["rounds"][0]["candidates"][0]["patched"], json!(["text"]));
    assert!(scene.requests_for(Step::Revise).iter().all(|request| request.messages().count() == 2));
}

#[tokio::test]
async fn an_unusable_optimizer_costs_its_candidates_and_not_the_run() {
    for strategy in ["revise", "reflect", "rules", "pareto"] {
        let scene = Scene::scripted(|request| match Step::of(request) {
            Some(_) => Response::text("No."),
            None => tickets::models(request),
        })
        .await;
        let run = scene.optimise(scene.one_round().with("search.strategy", strategy)).await;
        assert_eq!(run["test"]["verdict"], "unchanged");
        assert_contains(&json!(run["warnings"].to_string()), "could not be written");
    }
}

#[tokio::test]
async fn examples_fit_their_schema_and_show_the_models_own_reasoning() {
    let scene = Scene::scripted(|request| {
        let (ticket, is_shown) = (tickets::asked(request), request.messages().count() > 2);
        let topic = if is_shown || ticket % 8 < 4 {
            tickets::Topic::of(ticket)
        } else {
            tickets::Topic::of(ticket + 1)
        };
        Response::json(
            json!({"reasoning": format!("It is about the {}.", topic.cue), "label": topic.label}),
        )
    })
    .await;
    let job = scene
        .one_round()
        .with("search.strategy", "examples")
        .with("output", json!({"field": "label", "reasoning": true}));
    scene.optimise(job).await;
    let mut shown = BTreeSet::new();
    for request in scene.provider.requests() {
        for turn in request.messages().filter(|message| message.role == "assistant") {
            let reply: Value = turn.content.parse().unwrap();
            assert_eq!(Vec::from_iter(reply.as_object().unwrap().keys()), ["reasoning", "label"]);
            shown.insert(reply["reasoning"].to_string());
        }
    }
    assert!(
        TOPICS.iter().all(|topic| shown.contains(&format!("\"It is about the {}.\"", topic.cue))),
        "{shown:?}"
    );
}
