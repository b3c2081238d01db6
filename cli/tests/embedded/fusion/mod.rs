//! `lathe fuse`.

mod answers;
mod bad_input;
mod failures;
mod inspection;
mod strategy;

use std::collections::BTreeMap;

use lathe_tests::{
    council::{self, has_tools, review, tool_calls, tool_results},
    project::Job,
    provider::{Request, Response},
};
use serde_json::Value;

use crate::scene::{Scene, id};

const FUSE: &str = "fuse How?";
const VALIDATE: &str = "fuse Sound? --profile validate --evidence pay.py";
const CODE: &str = "def pay(total):\n    return total / 0\n";
const READ: (&str, &str) = ("read", r#"{"name": "pay.py"}"#);

async fn scene(
    script: impl Fn(&Request) -> Response + Send + Sync + 'static,
    change: impl FnOnce(Job) -> Job,
) -> Scene {
    let scene = Scene::scripted(script).await;
    scene.write_job(&change(council::job(&scene.provider)));
    scene.write("pay.py", CODE);
    scene
}

/// The usual models, but for one.
fn except(
    model: &'static str,
    script: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> impl Fn(&Request) -> Response + Send + Sync + 'static {
    move |request| if request.model() == model { script(request) } else { council::models(request) }
}

/// Each slot reads the code and finds its fault. The first also finds a slight one.
fn reviewers(request: &Request) -> Response {
    let findings = [("minor", "No docstring."), ("critical", "Divides by zero.")];
    match council::slot(request) {
        Some(_) if has_tools(request) && tool_results(request).is_empty() => tool_calls(&[READ]),
        Some(slot) => Response::json(review(&findings[slot.min(1)..])),
        None => council::models(request),
    }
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
