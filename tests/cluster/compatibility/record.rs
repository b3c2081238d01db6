//! Making the dump and the transcript of this version's format.

use std::{fs, path::Path};

use serde_json::Value;

use super::{
    history::{self, EPISODES},
    site::{Database, Site, job_of},
    transcript::{finish, read},
};

/// A dump and its transcript, by this version.
pub async fn record(database: Database, jobs: &Path) -> (String, Vec<Value>) {
    let mut original = Site::new(database).await;
    fs::create_dir_all(jobs).unwrap();
    for (name, text) in history::files(&original) {
        original.project.write(&name, &text);
        fs::write(jobs.join(name), text).unwrap();
    }
    original.work();
    history::administer(&original).await;
    let paid = history::play(&original).await;
    let dump = original.dump().await;

    let (mut site, mut lines) = (Site::restore(database, jobs, &dump).await, Vec::new());
    for command in readings(&site).await {
        lines.push(read(&site, &command).await);
    }
    site.work();
    for episode in EPISODES {
        let Some(command) = episode.sequel() else { continue };
        lines.push(finish(&site, episode.name, &command).await);
    }

    // Later versions are held to these numbers of calls, so they must be right.
    for request in site.provider.requests() {
        let is_repeat = paid.iter().any(|it| it.uri == request.uri && it.body == request.body);
        assert!(!is_repeat, "{} paid again for {}", job_of(&request), request.body);
    }
    let had_reservation = |it: &Value| it["outcome"]["/usage/unanswered"].as_u64() > Some(0);
    assert!(lines.iter().any(had_reservation), "the dump holds no open reservation");
    (dump, lines)
}

/// The commands that change nothing.
async fn readings(site: &Site) -> Vec<String> {
    let runs = site.project.json("list").await;
    let lists =
        ["dataset", "model", "project"].into_iter().chain(site.has_tokens().then_some("token"));
    let lists = lists.map(|it| format!("{it} list --json"));
    let of_run = |run: &Value| {
        let id = crate::id(run);
        let more: &[&str] = match run["name"].as_str().unwrap() {
            "experiment" => &["export --format jsonl", "history --json"],
            "experiment-killed" => &["export --format jsonl", "export --format calls"],
            "optimization" => &["export --format version", "export --format log", "diff --json"],
            "optimization-killed" => &["export --format rounds", "verify --json"],
            "pareto" => &["export --format version", "diff --json"],
            "agent" => &["export --format jsonl"],
            "fusion" | "review" => &["export --format artifacts"],
            "comparison" | "external" => &["export --format messages", "verify --json"],
            _ => &[],
        };
        Vec::from_iter(["show --json"].iter().chain(more).map(|it| format!("{it} {id}")))
    };
    lists.chain(runs.as_array().unwrap().iter().flat_map(of_run)).collect()
}
