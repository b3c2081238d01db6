//! Judges score what has no single right answer, and their failures are never scores.

use lathe_tests::{
    project::Job,
    provider::{Request, Response},
    tickets::{self, OPTIMIZER, TASK_MODEL, asked, optimizer},
};
use serde_json::{Value, json};

use crate::scene::{ROWS, Scene, assert_contains, assert_has, id};

const JUDGE: &str = "critic";
const ADVICE: &str = "Thank the customer.";

/// The task model is polite only if told to be, the judge asks for that in its notes, and the
/// optimizer passes on whatever notes it is shown.
fn models(request: &Request) -> Response {
    match request.model() {
        JUDGE => match request.question().contains("Thanks") {
            true => Response::json(json!({"notes": "", "facts": 10, "tone": 10})),
            false => Response::json(json!({"notes": ADVICE, "facts": 8, "tone": 2})),
        },
        OPTIMIZER => Response::json(match optimizer::records(request, "error_bucket").first() {
            Some(sample) => json!({
                "errorPatterns": [{"label": "cold", "reason": "It is curt."}],
                "suggestedChanges": [{"section": "tone", "change": sample["notes"]["quality"]}],
            }),
            None => optimizer::reply(request),
        }),
        _ if request.transcript().contains(ADVICE) => Response::text("Thanks! It is on its way."),
        _ => Response::text("It is on its way."),
    }
}

fn judge(tone_weight: u32) -> Value {
    json!({
        "name": "quality",
        "rubric": "A reply is true and warm.",
        "model": {"name": JUDGE},
        "dimensions": [{"name": "facts"}, {"name": "tone", "weight": tone_weight, "description": "Warmth."}],
    })
}

fn job(scene: &Scene) -> Job {
    let job = scene.job().without("dataset.expected").without("goal");
    job.with("prompt.text", "Answer this ticket.\n\n{{text}}").with("judge", json!([judge(2)]))
}

fn judged_tickets(request: &Request) -> Response {
    match request.model() {
        JUDGE => models(request),
        _ => tickets::models(request),
    }
}

#[tokio::test]
async fn a_rubric_scores_free_text_and_never_sees_the_prompt() {
    let scene = Scene::scripted(models).await;
    let run = scene.evaluate(job(&scene)).await;
    assert_has(&run["cells"], json!({"incorrect": ROWS}));
    let score = |pointer| (run.pointer(pointer).unwrap().as_f64().unwrap() * 1e6).round() / 1e6;
    let pointers =
        ["/metrics/score", "/metrics/judges/quality.facts", "/spreads/score[quality]/low"];
    // All 80 rows score alike, which rules out other scores on more than 4.5% of rows.
    assert_eq!(pointers.map(score), [0.4, 0.8, 0.381974]);

    let asked = &scene.requests_to(JUDGE)[0];
    let told = asked.transcript();
    assert!(told.contains("true and warm") && told.contains("\"tone\": Warmth."), "{told}");
    assert!(told.contains("on its way") && !told.contains("Answer this ticket"), "{told}");
    assert_eq!(asked.schema().unwrap()["required"], json!(["notes", "facts", "tone"]));
    assert_eq!(asked.body["max_tokens"], 800);

    let shown = scene.run(&format!("show {}", id(&run))).await.exits(0);
    shown.says("Score 40.0% (95% interval").says("    tone").says("judge");
    scene.run("list").await.exits(0).says("40.0%");
    let csv = scene.run(&format!("export {} --format csv", id(&run))).await.exits(0);
    csv.says("score,score.quality,score.quality.facts,score.quality.tone,notes").says(ADVICE);
}

#[tokio::test]
async fn a_cap_in_a_judges_extra_body_takes_the_place_of_the_usual_one() {
    let (scene, mut capped) = (Scene::scripted(models).await, judge(1));
    capped["model"]["extra_body"] = json!({"max_tokens": 5_000});
    scene.evaluate(job(&scene).with("judge", json!([capped]))).await;
    assert_eq!(scene.requests_to(JUDGE)[0].body["max_tokens"], 5_000);
}

#[tokio::test]
async fn a_new_judge_rescores_stored_outputs_and_a_new_weight_costs_nothing() {
    let scene = Scene::scripted(models).await;
    let first = scene.evaluate(job(&scene)).await;
    let reweighed = scene.evaluate(job(&scene).with("judge", json!([judge(1)]))).await;
    assert_has(&reweighed, json!({"usage": {"calls": 0}, "metrics": {"score": 0.5}}));
    let (before, after) = (scene.cells(&first).await, scene.cells(&reweighed).await);
    assert_eq!(before[0]["receipts"].as_array().unwrap().len(), 2);
    assert_eq!(before[0]["receipts"], after[0]["receipts"]);

    let mut stricter = judge(1);
    (stricter["name"], stricter["rubric"]) = (json!("strict"), json!("Be strict."));
    let run = scene.evaluate(job(&scene).with("judge", json!([judge(1), stricter]))).await;
    assert_has(&run["usage"], json!({"calls": ROWS, "reused": ROWS}));
    assert_eq!(scene.requests_to(TASK_MODEL).len(), ROWS);
}

#[tokio::test]
async fn a_judge_that_fails_leaves_a_receipt_and_no_score_until_it_is_asked_again() {
    let scene = Scene::scripted(|request| match (request.model(), asked(request)) {
        (JUDGE, 1) => Response::text("Rather good, I would say."),
        (JUDGE, 2) => Response::json(json!({"notes": "", "facts": 11, "tone": 1})),
        (JUDGE, 3) => Response::json(json!({"notes": "", "facts": 1})),
        _ => models(request),
    })
    .await;
    scene.provider.hold(|request| request.model() == JUDGE && asked(request) == 4);
    let code = json!({"name": "code", "revision": 1, "command": ["/bin/echo", r#"{"score": 1}"#]});
    let mut impatient = judge(1);
    impatient["model"]["timeout_seconds"] = json!(5);
    let run = scene.evaluate(job(&scene).with("judge", json!([code, impatient]))).await;
    assert_has(&run, json!({"cells": {"failed": 4}, "coverage": 0.95, "metrics": {"score": 0.75}}));
    assert_eq!(run["spreads"]["score[code]"]["rows"], ROWS - 4);

    let cells = scene.cells(&run).await;
    let errors = ["unreadable", "gave 11 for \"facts\"", "lacks \"tone\"", "no reply within 5 s"];
    for (cell, error) in cells.as_array().unwrap().iter().zip(errors) {
        assert_contains(&cell["cause"], error);
        assert_has(
            cell,
            json!({
                "score": null,
                "scores": [],
                "reply": "It is on its way.",
                "failure": {"stage": "judge", "judge": "quality", "scores": [{"judge": "code"}]},
            }),
        );
    }
    assert_eq!(cells[0]["failure"]["usage"]["calls"], 3);

    scene.provider.answer_with(models);
    scene.provider.release();
    let calls = scene.provider.calls();
    let run = scene.json(&format!("resume {}", id(&run))).await;
    assert_eq!((&run["coverage"], scene.provider.calls()), (&json!(1.0), calls + 4));
}

#[tokio::test]
async fn judges_may_take_some_rows_only_and_stand_beside_a_built_in_judgment() {
    let scene = Scene::scripted(judged_tickets).await;
    let mut narrow = judge(1);
    narrow["only"] = json!({"label": ["Refund", "account"]});
    let job = scene.job().without("goal").with("judge", json!([narrow]));
    scene.write_job(&job);
    scene.run("eval").await.exits(2).says("no judge takes row 1");

    let run = scene.evaluate(job.with("output.judge", "exact_match")).await;
    assert_eq!(scene.requests_to(JUDGE).len(), ROWS / 2);
    assert!(scene.requests_to(JUDGE)[0].question().contains("\"expected\""));
    let judges = json!({"exact_match": 0.25, "quality": 0.5});
    assert_has(&run["metrics"], json!({"accuracy": 0.25, "score": 0.25, "judges": judges}));
}

#[tokio::test]
async fn a_search_raises_a_judges_score_from_its_notes() {
    let scene = Scene::scripted(models).await;
    let goal = json!([{"judge": "quality", "dimension": "tone", "at_least": 0.9}]);
    let run = scene.optimise(job(&scene).with("goal", goal)).await;
    assert_has(
        &run,
        json!({
            "measure": "score[quality.tone]",
            "reason": "goals_met",
            "test": {"best": 1.0, "verdict": "improved"},
        }),
    );
    assert_contains(&run["best"]["prompt"], ADVICE);
    let told = scene.requests_for(optimizer::Step::Bucket)[0].transcript();
    assert!(told.contains("true and warm") && told.contains("\"quality.tone\""), "{told}");
}

#[tokio::test]
async fn a_malformed_judge_is_refused_before_any_call() {
    let scene = Scene::scripted(models).await;
    let with = |key: &str, value: Value| {
        let mut judge = judge(1);
        judge[key] = value;
        job(&scene).with("judge", json!([judge]))
    };
    let refusals = [
        (with("name", json!(" ")), "judge[0].name"),
        (
            job(&scene).with("judge", json!([judge(1), judge(2)])),
            "judge[1].name: \"quality\" is taken",
        ),
        (with("rubric", json!("")), "judge[0].rubric"),
        (with("scale", json!(5)), "judge[0].scale"),
        (with("dimensions", json!([{"name": "a"}, {"name": "a"}])), "dimensions[1].name"),
        (with("dimensions", json!([{"name": "a", "weight": 0}])), "dimensions[0].weight"),
        (with("dimensions", json!([{"name": "notes"}])), "dimensions[0].name"),
        (with("command", json!(["true"])), "or else a command"),
        (with("only", json!({"lable": "x"})), "did you mean \"label\""),
        (
            job(&scene).with("goal", json!([{"dimension": "wit", "above": 0}])),
            "\"facts\", \"tone\"",
        ),
        (scene.job().with("goal", json!([{"judge": "tone", "above": 0}])), "has no [[judge]]"),
        (job(&scene).with("experiment.repetitions", 0), "experiment.repetitions"),
    ];
    for (job, message) in refusals {
        scene.write_job(&job);
        scene.run("eval").await.exits(2).says(message);
    }
    assert_eq!(scene.provider.calls(), 0);
}

#[tokio::test]
async fn the_example_runs() {
    let scene = Scene::scripted(|request| match request.schema() {
        Some(_) => Response::json(json!({"notes": "Curt.", "faithful": 10, "tone": 2.5})),
        None => Response::text("It is on its way."),
    })
    .await;
    let (example, url) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/replies"), scene.provider.url());
    let run = scene.json(&format!("eval {example}/lathe.toml --set model.base_url={url}")).await;
    assert_has(&run, json!({"usage": {"calls": 48}, "metrics": {"score": 0.75}}));
}

#[tokio::test]
async fn a_spent_budget_does_not_wait_for_the_vote_to_be_judged() {
    let scene = Scene::scripted(judged_tickets).await;
    let job = scene.job().with("search.strategy", "auto").with("judge", json!([judge(1)]));
    scene.write_job(&job.with("budget.max_calls", 150));
    scene.run("run").await.exits(4);

    let run = scene.newest_run().await;
    assert_has(&run, json!({"reason": "budget", "test": {"baseline": 0.0, "neighbours": null}}));
}
