//! Providers as they really behave. No fault of theirs may become a score.

mod adapting;
mod caching;
mod errors;
mod images;
mod protocols;
mod replies;
mod routes;
mod thinking;
mod tools;
mod waiting;

use lathe_tests::{
    project::{Job, Output},
    provider::{Request, Response},
    vendors::KEY,
};
use serde_json::{Value, json};

use crate::scene::{ROWS, Scene};

/// A scene whose job evaluates the tickets with a key, after `change`.
async fn scene(
    script: impl Fn(&Request) -> Response + Send + Sync + 'static,
    change: impl FnOnce(Job) -> Job,
) -> Scene {
    let mut scene = Scene::scripted(script).await;
    scene.project.set_env("TEST_KEY", KEY);
    scene.write_job(&change(scene.job().without("goal").with("model.api_key_env", "TEST_KEY")));
    scene
}

async fn cells(scene: &Scene, run: &Value) -> Vec<Value> {
    let id = run["id"].as_str().unwrap();
    scene.run(&format!("export {id} --format jsonl")).await.exits(0).json_lines()
}

/// The score of an undisturbed evaluation, in which the model knows one topic of four.
#[track_caller]
fn assert_usual_score(run: &Value) {
    let cells = &run["cells"];
    assert_eq!([&cells["correct"], &cells["incorrect"]], [ROWS / 4, 3 * ROWS / 4], "{run}");
}

#[track_caller]
fn assert_stopped(output: Output, reason: &str, done: usize) {
    let run = output.exits(4).json();
    assert_eq!(run["reason"], reason, "{run}");
    assert_eq!([&run["cells"]["pending"], &run["cells"]["failed"]], [ROWS - done, 0], "{run}");
}

fn completion(message: Value, finish_reason: &str, usage: Value) -> Response {
    let choice = json!({"message": message, "finish_reason": finish_reason});
    Response::raw(200, json!({"choices": [choice], "usage": usage}))
}

fn on_anthropic(job: Job) -> Job {
    job.with("model.provider", "anthropic")
}

/// Asks for a label by a schema.
fn labelling(job: Job) -> Job {
    job.with("output.field", "label").with("output.values", "dataset")
}

fn warnings(run: &Value) -> String {
    run["warnings"].to_string()
}
