//! The store of every format so far must open, read the same, and finish its runs for the same calls.
//!
//! A format's folder holds its jobs and, for each database, a dump and a transcript: the commands
//! that were given on a copy of the dump, with what they printed and paid.

use std::{fs, path::Path};

use lathe_tests::snapshot;
use serde_json::{Value, json};

use super::{
    history::{self, EPISODES},
    site::{Database, Site, job_of},
};

/// These are for people, or go by the date.
const UNSETTLED: [&str; 5] =
    ["detail", "forecast_calls", "message", "monthly_cost_usd", "warnings"];
/// What a run must come to. Its times, and the words of the optimizer's prompts, may differ.
const OUTCOME: [&str; 11] = [
    "/id",
    "/state",
    "/reason",
    "/usage/calls",
    "/usage/unanswered",
    "/cells",
    "/metrics/score",
    "/best/version",
    "/test/gain",
    "/answer",
    "/methods/0/version",
];

#[tokio::test]
async fn sqlite_of_every_format() {
    check(Database::Sqlite, "sqlite").await;
}

#[tokio::test]
async fn postgres_of_every_format() {
    check(Database::Postgres, "postgres").await;
}

#[tokio::test]
async fn a_reply_that_format_1_got_without_its_temperature_is_not_reused() {
    let folder = snapshot::folder().join("format-1");
    let dump = fs::read_to_string(folder.join("sqlite.sql")).unwrap();
    let warning = r#""warnings":["apprentice refuses a temperature, so none is sent.""#;
    let adapted = dump.replace(r#""warnings":[]"#, &format!("{warning}]"));
    for (dump, is_reused) in [(dump, true), (adapted, false)] {
        let site = restore(Database::Sqlite, &folder.join("jobs"), &dump).await;
        let plan = site.project.json("plan --eval experiment.toml --set dataset.seed=1").await;
        assert_eq!(plan["cells_stored"] != 0, is_reused, "{plan}");
    }
}

#[tokio::test]
async fn a_winner_of_format_1_is_never_tested_on_the_rows_that_it_saw() {
    for (database, name) in [(Database::Sqlite, "sqlite"), (Database::Postgres, "postgres")] {
        let folder = snapshot::folder().join("format-1");
        let dump = fs::read_to_string(folder.join(format!("{name}.sql"))).unwrap();
        let mut site = restore(database, &folder.join("jobs"), &dump).await;
        site.work();
        let project = &site.project;
        let runs = project.json("list").await;
        let old =
            runs.as_array().unwrap().iter().find(|run| run["name"] == "optimization").unwrap();
        let prompts = project.json("prompt list optimization").await;
        assert_eq!(prompts["chosen"], old["best"]["version"]);

        let test_rows = async |run: &Value| {
            let experiment = run["test"]["best_experiment"].as_str().unwrap();
            let cells =
                project.run(&format!("export {experiment} --format jsonl")).await.json_lines();
            std::collections::BTreeSet::from_iter(cells.iter().map(|cell| cell["row"].as_u64()))
        };
        let set = format!("--set prompt={{version={}}}", old["best"]["version"]);
        let new = project.json(&format!("run optimization.toml --set dataset.seed=99 {set}")).await;
        assert!(test_rows(&new).await.is_subset(&test_rows(old).await));
        assert!(new["test"]["looks"].as_u64() > old["test"]["looks"].as_u64());

        let evaluate =
            async |more: &str| project.json(&format!("eval optimization.toml {more}")).await;
        let (baseline, winner) = (evaluate("").await, evaluate(&set).await);
        let diff =
            project.json(&format!("diff {} {}", crate::id(&baseline), crate::id(&winner))).await;
        assert!(
            diff["seen_rows"].as_u64() > Some(0)
                && diff["rows"].as_u64() <= old["test"]["rows"].as_u64()
        );
    }
}

async fn check(database: Database, name: &str) {
    let migrations = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/store/migrations");
    let newest = fs::read_dir(migrations).unwrap().count();
    for format in 1..=newest {
        let folder = snapshot::folder().join(format!("format-{format}"));
        let [dump, transcript] = ["sql", "jsonl"].map(|it| folder.join(format!("{name}.{it}")));
        if !dump.exists() {
            assert!(
                format == newest && snapshot::is_renewing(),
                "run `make guards` for format {format}"
            );
            let (sql, lines) = record(database, &folder.join("jobs")).await;
            fs::write(&transcript, String::from_iter(lines.iter().map(|it| format!("{it}\n"))))
                .and_then(|()| fs::write(&dump, sql))
                .unwrap();
        }

        let dump = fs::read_to_string(dump).unwrap();
        let mut site = restore(database, &folder.join("jobs"), &dump).await;
        let transcript = fs::read_to_string(transcript).unwrap();
        let lines = transcript.lines().map(|line| line.parse::<Value>().unwrap());
        let (sequels, readings): (Vec<_>, Vec<_>) = lines.partition(|it| it["job"].is_string());
        let compare = |then: &Value, now: Value| {
            if let Some(change) = change(then, &now) {
                panic!("format {format}, `lathe {}`: {change}", then["command"].as_str().unwrap());
            }
        };
        for then in &readings {
            let command = then["command"].as_str().unwrap();
            let mut then = then.clone();
            // A diff is worked out anew, and its interval now holds 0 if the sign test fails.
            if format == 1 && command.starts_with("diff") {
                for within in ["/prints/0/lift", "/prints/0/gates/0/figures"] {
                    then.pointer_mut(within).and_then(Value::as_object_mut).unwrap().remove("low");
                }
            }
            compare(&then, read(&site, command).await);
        }
        site.work();
        for then in &sequels {
            let [job, command] = ["job", "command"].map(|key| then[key].as_str().unwrap());
            let now = finish(&site, job, command).await;
            // Format 1 divided and scored rows otherwise, so its completed runs are no answer.
            if format == 1 && then["pays"] == 0 && !command.starts_with("fuse") {
                assert_ne!(now["outcome"]["/id"], then["outcome"]["/id"], "{command}");
                assert!(!command.starts_with("eval") || now["pays"] == 0, "{now}");
            } else if format == 1
                && ["optimization-killed", "comparison-killed", "external-killed"].contains(&job)
            {
                // These go on with today's strategies and layout of examples, so they try other candidates.
                let (then, now) = (&then["outcome"], &now["outcome"]);
                assert_eq!([&now["/id"], &now["/state"]], [&then["/id"], &then["/state"]]);
                assert!(now["/test/gain"].as_f64() >= then["/test/gain"].as_f64(), "{now}");
                assert_none_is_paid_twice(&site, now["/id"].as_str().unwrap()).await;
            } else {
                compare(then, now);
            }
        }
    }
}

async fn assert_none_is_paid_twice(site: &Site, run: &str) {
    let mut calls = site.project.run(&format!("export {run} --format calls")).await.json_lines();
    calls.retain(|call| !call["unanswered"].as_bool().unwrap());
    let ids = std::collections::HashSet::<_>::from_iter(
        calls.iter().map(|call| call["id"].as_str().unwrap()),
    );
    assert_eq!(ids.len(), calls.len());
}

/// A dump and its transcript, by this version.
async fn record(database: Database, jobs: &Path) -> (String, Vec<Value>) {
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

    let (mut site, mut lines) = (restore(database, jobs, &dump).await, Vec::new());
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

async fn restore(database: Database, jobs: &Path, dump: &str) -> Site {
    let mut site = Site::new(database).await;
    for file in fs::read_dir(jobs).unwrap().map(Result::unwrap) {
        site.project.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    site.load(dump).await;
    site.open();
    site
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

async fn read(site: &Site, command: &str) -> Value {
    let printed = site.project.run(command).await.exits(0).stdout;
    let documents = serde_json::Deserializer::from_str(&printed).into_iter::<Value>();
    json!({"command": command, "prints": Value::from_iter(documents.map(|it| settled(it.unwrap())))})
}

/// Gives the job again, which must find its run by its identity.
async fn finish(site: &Site, job: &str, command: &str) -> Value {
    let run = site.project.json(command).await;
    let outcome = OUTCOME.iter().filter_map(|&at| Some((at, run.pointer(at)?.clone())));
    json!({"command": command, "job": job, "pays": site.calls(job), "outcome": Value::from_iter(outcome)})
}

fn settled(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(settled).collect(),
        Value::Object(members) => {
            // Beside a gate, a reason is a sentence.
            let is_ruling = members.contains_key("gate");
            let is_settled =
                |key: &str| !(UNSETTLED.contains(&key) || is_ruling && key == "reason");
            let kept = members.into_iter().filter(|(key, _)| is_settled(key));
            kept.map(|(key, member)| (key, settled(member))).collect()
        }
        scalar => scalar,
    }
}

/// The first thing that is not as it was. An object may have gained members.
fn change(then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then.iter().find_map(|(key, then)| {
            let change = now.get(key).map_or(Some(" is gone".into()), |now| change(then, now));
            Some(format!(".{key}{}", change?))
        }),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            let mut pairs = then.iter().zip(now).enumerate();
            pairs.find_map(|(at, (then, now))| Some(format!("[{at}]{}", change(then, now)?)))
        }
        _ => (then != now).then(|| format!(" was {then}, and is now {now}")),
    }
}
