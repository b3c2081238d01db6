//! Other tools on the same work. Each has its default settings and the best of several numbers
//! of threads, and its start and imports are not counted.

use std::{fs::File, process::Command, time::Duration};

use lathe_tests::{project::Project, services::Postgres};
use serde_json::Value;

use crate::{
    Bench,
    provider::FastProvider,
    usage::{Usage, measure},
    workload::{ANSWER, write_rows},
};

pub const ROWS: usize = 1_000;
const THREADS: [usize; 3] = [1, 4, 16];
const SCRIPT: &str = include_str!("../peers/measure.py");

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Dspy,
    Gepa,
    DbosOnSqlite,
    DbosOnPostgres,
}

impl Peer {
    pub fn title(self) -> &'static str {
        match self {
            Self::Dspy => "DSPy Evaluate",
            Self::Gepa => "GEPA default adapter",
            Self::DbosOnSqlite => "DBOS on SQLite",
            Self::DbosOnPostgres => "DBOS on PostgreSQL",
        }
    }

    /// Its quickest run over [`ROWS`], and with how many threads.
    pub async fn at_its_best(self, bench: &Bench) -> (usize, Usage) {
        let mut runs = Vec::new();
        for threads in THREADS {
            runs.push((threads, self.measure(bench, threads).await));
        }
        runs.into_iter().min_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds)).expect("a run")
    }

    async fn measure(self, bench: &Bench, threads: usize) -> Usage {
        let in_dspys_form = format!("[[ ## label ## ]]\n{ANSWER}\n\n[[ ## completed ## ]]");
        let (name, answer, database) = match self {
            Self::Dspy => ("dspy", &*in_dspys_form, String::new()),
            Self::Gepa => ("gepa", ANSWER, String::new()),
            Self::DbosOnSqlite => ("dbos", ANSWER, "sqlite:///dbos.sqlite".into()),
            Self::DbosOnPostgres => ("dbos", ANSWER, Postgres::shared().await.new_database().await),
        };
        let (provider, project) = (FastProvider::start(answer, Duration::ZERO), Project::new(""));
        write_rows(&project, ROWS);

        let mut command = Command::new(&bench.python);
        command.args(["-c", SCRIPT, name, &provider.url, &threads.to_string(), &database]);
        // No proxy, key or collector is inherited, and LiteLLM fetches no price list.
        command.current_dir(project.path("")).env_clear().env("HOME", project.path(""));
        command.env("LITELLM_LOCAL_MODEL_COST_MAP", "True").env("DO_NOT_TRACK", "1");
        let whole = measure(command, File::create(project.path("out")).expect("a file")).await;

        let out = project.read("out");
        let own: Value = serde_json::from_str(out.lines().last().unwrap_or("")).expect("figures");
        assert_eq!(own["correct"], ROWS / 4, "{}", self.title());
        assert!(provider.take_traffic().calls >= ROWS, "{} used a cache", self.title());
        let figure = |name: &str| own[name].as_f64().expect("a figure");
        Usage { seconds: figure("seconds"), cpu_seconds: figure("cpu_seconds"), ..whole }
    }
}
