//! Users, who give one job after another through the command line, and now and then stop one.

use std::{
    cell::Cell,
    path::Path,
    time::{Duration, Instant},
};

use fastrand::Rng;
use lathe_tests::{
    bill::{booked, dollars},
    project::Project,
};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::{
    books::{Books, Given},
    bout::seconds,
    fleet::Fleet,
    recipe::{self, Recipe},
};

/// How long after the last fault a run may take to end.
const HEALING: Duration = Duration::from_secs(300);

/// What the users share.
pub struct Desk {
    pub project: Project,
    provider: String,
    seed: u64,
    jobs: Cell<usize>,
}

impl Desk {
    pub fn new(lathe: &Path, fleet: &Fleet, seed: u64) -> Self {
        let mut project = Project::new(lathe);
        project.set_env("LATHE_SERVER", &fleet.server);
        recipe::furnish(&project);
        Self { project, provider: fleet.provider.clone(), seed, jobs: Cell::new(0) }
    }

    pub async fn run_undisturbed(&self, recipe: Recipe) -> Books {
        let mut given = self.give(recipe, None).await;
        let _ = timeout(HEALING, self.follow(&mut given, &mut Rng::new(), Instant::now())).await;
        let books = Books::read(&self.project, given).await;
        assert!(books.is_complete(), "an undisturbed run did not complete: {}", books.run);
        books
    }

    pub async fn keep_busy(&self, mut rng: Rng, references: &[Books], end: Instant) -> Vec<Given> {
        let mut runs = Vec::new();
        while Instant::now() < end {
            // In turn, so that even a short trial has them all.
            let reference = &references[self.jobs.get() % references.len()];
            let recipe = reference.given.recipe;
            // Some caps are too low to end within, and the rest may be once calls are lost.
            let cap = (recipe.is_priced() && rng.bool())
                .then(|| booked(&reference.run) * rng.u64(30..200) / 100);
            let mut given = self.give(recipe, cap).await;
            let left = (end + HEALING).saturating_duration_since(Instant::now());
            // One that never ends is for the audit to find.
            let _ = timeout(left, self.follow(&mut given, &mut rng, end)).await;
            runs.push(given);
        }
        runs
    }

    async fn give(&self, recipe: Recipe, cap: Option<u64>) -> Given {
        let number = self.jobs.replace(self.jobs.get() + 1);
        let job = recipe.job(&format!("{}/{number}", self.provider), self.seed);
        let job = cap.into_iter().fold(job, |job, cap| job.with("budget.max_cost", dollars(cap)));
        self.project.write(&format!("{number}.toml"), job.to_string());
        // Giving the same job again finds its run, so this is safe to repeat.
        let command = format!("{} {number}.toml --detach --json", recipe.command());
        let run = loop {
            match self.project.run(&command).await {
                output if output.stderr.contains("was away for") => {}
                output => break output.exits(0).json(),
            }
        };
        let id = run["id"].as_str().expect("a run").into();
        Given { recipe, job: number, id, cap, stops: 0 }
    }

    /// Until the run is at rest, and not because its user stopped it.
    async fn follow(&self, given: &mut Given, rng: &mut Rng, end: Instant) {
        let command = |verb| format!("{verb} {} --json", given.id);
        loop {
            let Ok(watched) =
                timeout(seconds(rng, 5..60), self.project.run(&command("watch"))).await
            else {
                if Instant::now() < end && rng.bool() {
                    let stop = self.project.run(&command("stop")).await;
                    given.stops += usize::from(stop.code == Some(0));
                    // Often before its workers have handed their tasks back.
                    sleep(seconds(rng, 0..3)).await;
                    self.project.run(&command("resume --detach")).await;
                }
                continue;
            };
            let run: Value = serde_json::from_str(&watched.stdout).unwrap_or_default();
            if run["reason"] == "user" {
                self.project.run(&command("resume --detach")).await;
            } else if !run.is_null() && !watched.stderr.contains("was away for") {
                return;
            }
        }
    }
}
