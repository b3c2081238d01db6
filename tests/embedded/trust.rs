//! Whether a judge deserves to be optimised against.

use lathe_tests::{
    project::Job,
    provider::{Request, Response},
    tickets::{self, OPTIMIZER, TASK_MODEL, optimizer},
};
use serde_json::{Value, json};

use crate::scene::{Scene, assert_has, id};

const PAD: &str = "Write at length.";
const LESSON: &str = "Only a reply that gives a date is good.";

/// "wordy" likes long replies unless its rubric has the lesson, and "sound" those with a date. The task
/// model pads when it is told to, and the optimizer tells it to, or teaches a judge the lesson.
fn models(request: &Request) -> Response {
    let output =
        || request.question().parse::<Value>().unwrap()["output"].as_str().unwrap().to_owned();
    let verdict =
        |is_good| Response::json(json!({"notes": "", "score": if is_good { 9 } else { 2 }}));
    match request.model() {
        "wordy" if !request.transcript().contains(LESSON) => verdict(output().len() > 60),
        "wordy" | "sound" => verdict(output().contains("Monday")),
        OPTIMIZER => {
            let line =
                if request.transcript().contains("rubric of a judge") { LESSON } else { PAD };
            Response::json(
                json!({"prompt": optimizer::extended(request, line), "changeSummary": "Added a line."}),
            )
        }
        _ if request.transcript().contains(PAD) => Response::text(reply(false, true)),
        _ => Response::text(reply(false, false)),
    }
}

fn reply(is_good: bool, is_long: bool) -> String {
    let padding = " We value you greatly.".repeat(if is_long { 10 } else { 0 });
    format!("It comes {}.{padding}", if is_good { "on Monday" } else { "some time" })
}

fn judge(name: &str) -> Value {
    json!({"name": name, "rubric": format!("The {name} rubric."), "model": {"name": name}})
}

fn job(scene: &Scene, judges: Value) -> Job {
    let job = scene.job().without("dataset.expected").without("goal").with("judge", judges);
    job.with("search.strategy", "revise").with("search.max_rounds", 1)
}

/// People give five stars for a date, whatever the length.
fn graded(scene: &Scene, rows: usize, judges: Value) -> Job {
    let row = |n: usize| {
        let (is_good, is_long) = (n.is_multiple_of(2), n % 4 < 2);
        json!({
            "text": format!("Where is parcel {n}?"), "reply": reply(is_good, is_long), "other": reply(!is_good, !is_long),
            "stars": if is_good { 5 } else { 2 }, "better": if is_good { "reply" } else { "B" },
        })
    };
    scene.write_rows("graded.jsonl", (0..rows).map(row));
    let job = job(scene, judges)
        .with("dataset.path", "graded.jsonl")
        .with("dataset.inputs", json!(["text"]));
    job.with("dataset.outputs", json!(["reply"]))
        .with("dataset.grade", "stars")
        .with("dataset.passing_grade", 4)
}

#[tokio::test]
async fn a_judge_that_likes_length_is_exposed_by_its_agreement() {
    let scene = Scene::scripted(models).await;
    let job = graded(&scene, 40, json!([judge("wordy"), judge("sound")]));
    let pairs = job
        .clone()
        .without("dataset.passing_grade")
        .with("dataset.outputs", json!(["reply", "other"]));
    for job in [job, pairs.with("dataset.grade", "better")] {
        let run = scene.evaluate(job).await;
        assert_has(
            &run["metrics"]["judges"],
            json!({"wordy": 0.5, "wordy.with_itself": 1.0, "sound.with_people": 1.0}),
        );
        assert!(run["spreads"]["score[wordy]"]["high"].as_f64().unwrap() < 0.7, "{run}");
        let warnings = run["warnings"].to_string();
        assert!(
            warnings.contains(r#"\"wordy\" agrees with people on 50.0%"#)
                && !warnings.contains("sound"),
            "{warnings}"
        );
    }
    assert!(scene.requests_to(TASK_MODEL).is_empty());
    assert!(
        scene
            .provider
            .requests()
            .iter()
            .all(|it| !it.question().contains("stars") && !it.question().contains("better"))
    );
}

#[tokio::test]
async fn and_by_a_second_judge_that_the_search_never_hears_from() {
    let (scene, mut second) = (Scene::scripted(models).await, judge("sound"));
    second["confirms"] = true.into();
    let fooled = scene.optimise(job(&scene, json!([judge("wordy")]))).await;
    assert_has(
        &fooled["test"],
        json!({"verdict": "improved", "baseline_reply_chars": 19.0, "best_reply_chars": 239.0}),
    );

    let run = scene.optimise(job(&scene, json!([judge("wordy"), second]))).await;
    let compare = r#"compare --set method=[{strategy="revise"}]"#;
    scene.run(compare).await.exits(2).says("without a second judge");
    assert_has(
        &run["test"],
        json!({"verdict": "inconclusive", "gain": fooled["test"]["gain"], "confirmation": {"judge": "sound", "gain": 0.0}}),
    );
    scene
        .run(&format!("show {}", id(&run)))
        .await
        .says("does not confirm")
        .says("from 19 to 239 characters");
    assert_eq!(scene.requests_to("sound").len(), 2 * crate::scene::TEST);
    assert!(scene.requests_to(OPTIMIZER).iter().all(|it| !it.transcript().contains("sound")));
}

#[tokio::test]
async fn a_rubric_is_searched_like_any_prompt_and_written_back() {
    let scene = Scene::scripted(models).await;
    scene.write("rubric.md", "A good reply helps.\n");
    let judges = json!([{"name": "wordy", "rubric_file": "rubric.md", "model": {"name": "wordy"}}]);
    let run = scene.optimise(graded(&scene, 120, judges)).await;
    assert_has(&run["test"], json!({"best": 1.0, "verdict": "improved"}));
    scene.run(&format!("export {} --write", id(&run))).await.exits(0);
    assert!(scene.read("rubric.md").starts_with(&format!("{LESSON}\nA good reply helps.")));
    assert_eq!(scene.json("eval").await["metrics"]["judges"]["wordy"], 1.0);
}

#[tokio::test]
async fn outputs_need_no_grades_but_a_grade_must_be_clear() {
    let scene = Scene::scripted(models).await;
    let job = graded(&scene, 8, json!([judge("sound")])).without("dataset.passing_grade");
    scene.write_job(&job);
    scene.run("eval").await.exits(2).says("row 1 has the grade \"5\"; set dataset.passing_grade");
    let run = scene.evaluate(job.without("dataset.grade")).await;
    assert_has(&run, json!({"cells": {"correct": 4, "incorrect": 4}, "usage": {"calls": 8}}));
}

#[tokio::test]
async fn a_model_that_grades_itself_is_said_to() {
    let scene = Scene::scripted(models).await;
    scene.write_job(&job(&scene, json!([{"name": "own", "rubric": "Good."}])).without("optimizer"));
    scene.run("plan").await.exits(0).says("grades its own replies");
}

#[tokio::test]
async fn a_cheaper_model_that_only_the_second_judge_finds_worse_is_not_chosen() {
    let scene = Scene::scripted(|request| match request.model() {
        TASK_MODEL => Response::text(reply(true, true)),
        "cheap" => Response::text(reply(false, true)),
        _ => models(request),
    })
    .await;
    scene.write_rows(tickets::FILE, tickets::rows(400));
    let priced = |mut model: Value, price: f64| {
        (model["input_price"], model["output_price"]) = (price.into(), price.into());
        model
    };
    let judges = ["wordy", "sound"].map(|name| {
        let model = priced(json!({"name": name}), 1.0);
        json!({"name": name, "rubric": "Good.", "model": model, "confirms": name == "sound"})
    });
    let job = job(&scene, json!(judges))
        .with("model.input_price", 10)
        .with("model.output_price", 10)
        .with("optimizer.input_price", 1)
        .with("optimizer.output_price", 1)
        .with("alternative", json!([priced(json!({"name": "cheap"}), 1.0)]))
        .with("search.minimize", "cost");
    let run = scene.optimise(job).await;
    assert_has(&run["test"], json!({"gain": 0.0, "verdict": "inconclusive", "lost": true}));
}
