//! The setting of every test: a folder with the tickets and their job, and a provider for it.

use std::{collections::BTreeSet, ops::Deref, sync::Arc};

use lathe_tests::{
    project::{Job, Process, Project},
    provider::{Provider, Request, Response},
    tickets::{self, optimizer::Step},
};
use serde_json::{Value, json};

pub const TRAIN: usize = 32;
pub const SELECTION: usize = 24;
pub const TEST: usize = 24;
pub const ROWS: usize = TRAIN + SELECTION + TEST;
pub const CONCURRENCY: usize = 4;

pub struct Scene {
    pub project: Project,
    pub provider: Provider,
}

impl Scene {
    pub async fn new() -> Self {
        Self::scripted(tickets::models).await
    }

    pub async fn scripted(script: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let mut project = Project::new(env!("CARGO_BIN_EXE_lathe"));
        // Whatever waits out a lease hangs.
        project.set_env("LATHE_LEASE_SECONDS", 3600);
        let scene = Self { project, provider: Provider::start(script).await };
        scene.write_rows(tickets::FILE, tickets::rows(ROWS));
        scene.write_job(&scene.job());
        scene
    }

    /// With the usual models, but for the optimizer's replies to one step.
    pub async fn replacing(
        step: Step,
        script: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        Self::scripted(move |request| match Step::of(request) == Some(step) {
            true => script(request),
            false => tickets::models(request),
        })
        .await
    }

    pub fn job(&self) -> Job {
        tickets::job(&self.provider).with("model.concurrency", CONCURRENCY)
    }

    /// The shortest search that finds a better prompt.
    pub fn one_round(&self) -> Job {
        self.job().with("search.max_rounds", 1)
    }

    /// Runs a search that must complete.
    pub async fn optimise(&self, job: Job) -> Value {
        self.write_job(&job);
        self.json("run").await
    }

    /// Runs an experiment that must complete.
    pub async fn evaluate(&self, job: Job) -> Value {
        self.write_job(&job);
        self.json("eval").await
    }

    /// Starts a command, and returns once `calls` are answered and every slot waits at the gate.
    pub async fn spawn_held(&self, arguments: &str, calls: usize) -> Process {
        self.provider.hold_after(calls);
        let process = self.spawn(arguments);
        self.provider.wait_for(|traffic| traffic.held == CONCURRENCY).await;
        process
    }

    pub async fn newest_run(&self) -> Value {
        self.json("list").await[0].take()
    }

    /// The optimizer's requests for one step, oldest first.
    pub fn requests_for(&self, step: Step) -> Vec<Arc<Request>> {
        self.provider.requests().into_iter().filter(|it| Step::of(it) == Some(step)).collect()
    }

    pub fn requests_to(&self, model: &str) -> Vec<Arc<Request>> {
        self.provider.requests().into_iter().filter(|it| it.model() == model).collect()
    }

    pub async fn cells(&self, run: &Value) -> Value {
        self.run(&format!("export {} --format jsonl", id(run))).await.exits(0).json_lines().into()
    }

    /// The tickets that a search holds out for selection and test.
    pub async fn held_out(&self, run: &Value) -> BTreeSet<usize> {
        serde_json::from_value(each(&self.cells(run).await, "/row")).unwrap()
    }
}

impl Deref for Scene {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

pub fn id(run: &Value) -> &str {
    run["id"].as_str().expect("a run")
}

/// One member of every item of an array.
pub fn each(items: &Value, pointer: &str) -> Value {
    let items = items.as_array().expect("an array").iter();
    items.map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

/// One member of every round's first candidate.
pub fn by_round(run: &Value, member: &str) -> Value {
    each(&run["rounds"], &format!("/candidates/0/{member}"))
}

/// Asserts that `actual` has all that `expected` has. Objects may have more.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    fn like(actual: &Value, expected: &Value) -> Value {
        match (actual, expected) {
            (Value::Object(has), Value::Object(wanted)) => {
                let member = |(key, it)| Some((key, like(has.get::<String>(key)?, it)));
                Value::from_iter(wanted.iter().filter_map(member))
            }
            (Value::Array(has), Value::Array(wanted)) if has.len() == wanted.len() => {
                has.iter().zip(wanted).map(|(has, wanted)| like(has, wanted)).collect()
            }
            _ => actual.clone(),
        }
    }
    let relevant = like(actual, &expected);
    assert!(relevant == expected, "expected {expected}\n but got {relevant}");
}

#[track_caller]
pub fn assert_contains(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(part)), "no {part:?} in {text}");
}

pub fn goal(metric: &str, at_least: f64) -> Value {
    json!([{"metric": metric, "at_least": at_least}])
}
