//! The setting of every test: a folder with the tickets and their job, and a provider for it.

use std::{ops::Deref, sync::Arc};

use lathe_tests::{
    project::{Job, Project},
    provider::{Provider, Request, Response},
    tickets::{self, optimizer::Step},
};
use serde_json::Value;

/// They split into 32 train, 24 selection and 24 test rows.
pub const ROWS: usize = 80;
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

    pub fn job(&self) -> Job {
        tickets::job(&self.provider).with("model.concurrency", CONCURRENCY)
    }

    /// The optimizer's requests for one step, oldest first.
    pub fn requests_for(&self, step: Step) -> Vec<Arc<Request>> {
        self.provider.requests().into_iter().filter(|it| Step::of(it) == Some(step)).collect()
    }
}

impl Deref for Scene {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

/// One member of every item of an array.
pub fn each(items: &Value, pointer: &str) -> Value {
    let items = items.as_array().expect("an array").iter();
    items.map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}
