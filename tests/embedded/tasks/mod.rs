//! The kinds of task besides one label a row, from their files to their scores.

mod conversations;
mod guessed;
mod refusals;
mod results;

use std::{fs, path::Path};

use lathe_tests::{
    project::Job,
    provider::{Request, Response},
};
use serde_json::Value;

use crate::scene::Scene;

/// Copies an example's files into the scene, and returns the rows of those that are JSON Lines.
fn example(scene: &Scene, name: &str) -> Vec<Value> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(name);
    let mut rows = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let text = fs::read_to_string(&path).unwrap();
        scene.write(path.file_name().unwrap().to_str().unwrap(), &text);
        if path.extension().unwrap() == "jsonl" {
            rows.extend(text.lines().map(|line| line.parse::<Value>().unwrap()));
        }
    }
    rows
}

/// The row whose `column` ends the request.
fn asked<'a>(rows: &'a [Value], column: &str, request: &Request) -> &'a Value {
    let is_asked = |row: &&Value| {
        request.question().contains(&format!("\n\n{}", row[column].as_str().unwrap()))
    };
    rows.iter().filter(is_asked).max_by_key(|row| row[column].as_str().unwrap().len()).unwrap()
}

/// Evaluates the scene's `lathe.toml` on its provider, paying for every reply.
async fn evaluate(scene: &Scene) -> Value {
    scene.json(&format!("eval --fresh --set model.base_url={}", scene.provider.url())).await
}

/// A scene whose model answers each of these rows with its `reply`, and a job for it.
async fn echoing(rows: &[Value]) -> (Scene, Job) {
    let scene = Scene::scripted(|request| {
        Response::text(request.question().split("\n\nReply with").next().unwrap())
    })
    .await;
    scene.write_rows("rows.jsonl", rows.to_vec());
    let job = scene.job().without("goal").with("dataset.path", "rows.jsonl");
    (scene, job.with("dataset.expected", "label").with("prompt.text", "{{reply}}"))
}
