//! `lathe fuse`.

mod answers;
mod bad_input;
mod failures;
mod inspection;
mod strategy;

use std::collections::BTreeMap;

use lathe_tests::{
    council::{self, CODE, READ, reviewers},
    project::Job,
    provider::{Request, Response},
};
use serde_json::Value;

use crate::scene::{Scene, id};

const FUSE: &str = "fuse How?";
const VALIDATE: &str = "fuse Sound? --profile validate --evidence pay.txt";

async fn scene(
    script: impl Fn(&Request) -> Response + Send + Sync + 'static,
    change: impl FnOnce(Job) -> Job,
) -> Scene {
    let scene = Scene::scripted(script).await;
    scene.write_job(&change(council::job(&scene.provider)));
    scene.write("pay.txt", CODE);
    scene
}

/// The usual models, but for one.
fn except(
    model: &'static str,
    script: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> impl Fn(&Request) -> Response + Send + Sync + 'static {
    move |request| if request.model() == model { script(request) } else { council::models(request) }
}

/// Their texts, by name.
async fn artifacts(scene: &Scene, run: &Value) -> BTreeMap<String, String> {
    let output = scene.run(&format!("export {} --format artifacts", id(run))).await.exits(0);
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    output.json_lines()[1..].iter().map(|it| (text(&it["name"]), text(&it["text"]))).collect()
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}
