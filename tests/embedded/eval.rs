//! One experiment over a whole dataset.

use lathe_tests::{provider::Response, tickets};
use serde_json::{Value, json};

use crate::scene::{CONCURRENCY, ROWS, Scene, assert_contains, assert_has, each, goal};

#[tokio::test]
async fn reports_cells_metrics_and_cost() {
    let scene = Scene::new().await;
    let job = scene.job().with("model.input_price", 2).with("model.output_price", 10);
    let run = scene.evaluate(job).await;

    let input: usize = scene.provider.requests().iter().map(|it| it.input_tokens()).sum();
    let output = 2 * ROWS;
    assert_has(
        &run,
        json!({
            "kind": "experiment", "name": "tickets", "state": "completed", "children": [],
            "cells": {
                "total": 80, "correct": 20, "incorrect": 60, "unparsed": 0, "failed": 0, "pending": 0,
            },
            "metrics": {
                "accuracy": 0.25, "precision": 0.0625, "recall": 0.25, "f1": 0.1,
                "classes": {
                    "account": {"precision": 0.25, "recall": 1.0, "f1": 0.4, "support": 20},
                    "refund": {"precision": 0.0, "recall": 0.0, "f1": 0.0, "support": 20},
                },
            },
            "usage": {
                "calls": ROWS, "input_tokens": input, "output_tokens": output,
                "cost_usd": (2 * input + 10 * output) as f64 / 1e6,
            },
        }),
    );
    assert_eq!(scene.provider.requests()[0].uri, "/v1/chat/completions");
    assert_eq!(scene.provider.requests()[0].header("authorization"), None);
}

#[tokio::test]
async fn check_exits_with_3_only_for_an_unmet_goal() {
    let scene = Scene::new().await;
    assert_eq!(scene.run("eval --check --json").await.exits(3).json()["goals_met"], false);
    scene.write_job(&scene.job().with("goal", goal("recall", 0.25)));
    assert_eq!(scene.json("eval --check").await["goals_met"], true);
    scene.write_job(&scene.job().without("goal"));
    assert_eq!(scene.json("eval").await["goals_met"], Value::Null);
}

#[tokio::test]
async fn fills_its_slots_and_no_more() {
    let scene = Scene::new().await;
    let process = scene.spawn_held("eval", 10).await;
    scene.provider.release();
    process.finish().await.exits(0);
    assert_eq!(scene.provider.traffic().peak_in_flight, CONCURRENCY);
}

#[tokio::test]
async fn a_reply_that_the_prompt_is_answerable_for_scores_as_wrong() {
    let scene = Scene::scripted(|request| match tickets::asked(request) {
        1 => Response::text("<think>Hm.</think> ```json\n{\"label\": \" BILLING \"}\n```"),
        2 => Response::text("refund"),
        3 => Response::cut_off(r#"{"label": "shipping"}"#),
        4 => Response::json(json!({"topic": "account"})),
        _ => Response::error(400, "This model's maximum context length is 8 tokens."),
    })
    .await;
    scene.write_rows(tickets::FILE, tickets::rows(5));
    let run = scene.evaluate(scene.job().with("output.field", "label")).await;
    assert_has(&run, json!({"cells": {"correct": 1, "unparsed": 4}, "metrics": {"accuracy": 0.2}}));
    let causes = json!([null, "not_json", "cut_off", "no_decision", "too_long"]);
    assert_eq!(each(&scene.cells(&run).await, "/cause"), causes);
}

#[tokio::test]
async fn each_judge_has_its_own_idea_of_right() {
    let scene = Scene::scripted(|request| Response::text(request.question())).await;
    let rows = [("yes", "yes"), ("YES", "yes"), ("oh yes", "yes"), ("7", "no"), ("2", "no")];
    let rows = rows.map(|(text, label)| json!({"text": text, "label": label}));
    scene.write_rows(tickets::FILE, rows);
    let (right, wrong, unread) = ("correct", "incorrect", "unparsed");
    let judges = [
        (json!({"judge": "exact_match"}), [right, right, wrong, wrong, wrong]),
        (json!({"judge": "contains"}), [right, right, right, wrong, wrong]),
        (json!({"judge": "equals"}), [right, wrong, wrong, wrong, wrong]),
        (
            json!({"judge": "enum_match", "values": "dataset"}),
            [right, right, unread, unread, unread],
        ),
        (json!({"judge": "threshold", "threshold": 7}), [unread, unread, unread, right, wrong]),
    ];
    for (output, grades) in judges {
        let job = scene.job().with("prompt.text", "{{text}}").with("output", output.clone());
        let run = scene.evaluate(job).await;
        assert_eq!(each(&scene.cells(&run).await, "/grade"), json!(grades), "{output}");
    }
}

#[tokio::test]
async fn without_answers_it_only_records() {
    let scene = Scene::new().await;
    scene.write_rows(tickets::FILE, tickets::rows(2));
    let run = scene.evaluate(scene.job().without("dataset.expected").without("goal")).await;
    assert_has(&run, json!({"cells": {"recorded": 2}, "metrics": {"accuracy": null}}));
    assert_eq!(each(&scene.cells(&run).await, "/reply"), json!(["account", "account"]));
}

#[tokio::test]
async fn rows_without_an_answer_are_set_aside() {
    let scene = Scene::new().await;
    scene.write("some.csv", "text,label\n\"#4, \"\"{{label}}\"\"\",account\n#5, \n#6,refund\n");
    let run = scene.evaluate(scene.job().with("dataset.path", "some.csv")).await;
    assert_has(&run, json!({"cells": {"total": 2, "correct": 1}}));
    assert_contains(&run["warnings"][0], "Set aside 1 row with no \"label\", first at row 2");
    let questions = scene.provider.requests();
    assert!(questions.iter().any(|it| it.question().ends_with("#4, \"{{label}}\"")));
}
