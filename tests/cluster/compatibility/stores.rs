//! The store of every format so far must open, read the same, and finish its runs for the same calls.
//!
//! A format's folder holds its jobs and, for each database, a dump and a transcript: the commands
//! that were given on a copy of the dump, with what they printed and paid.

use std::fs;

use lathe_tests::{snapshot, wait::eventually};
use serde_json::Value;

use super::{
    record::record,
    site::{DATABASE, Database, Site},
    transcript::{change, finish, read},
};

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
        let site = Site::restore(Database::Sqlite, &folder.join("jobs"), &dump).await;
        let plan = site.project.json("plan --eval experiment.toml --set dataset.seed=1").await;
        assert_eq!(plan["cells_stored"] != 0, is_reused, "{plan}");
    }
}

#[tokio::test]
async fn a_winner_of_format_1_is_never_tested_on_the_rows_that_it_saw() {
    for (database, name) in [(Database::Sqlite, "sqlite"), (Database::Postgres, "postgres")] {
        let folder = snapshot::folder().join("format-1");
        let dump = fs::read_to_string(folder.join(format!("{name}.sql"))).unwrap();
        let mut site = Site::restore(database, &folder.join("jobs"), &dump).await;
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

async fn sqlite_of_format_1() -> Site {
    let folder = snapshot::folder().join("format-1");
    let dump = fs::read_to_string(folder.join("sqlite.sql")).unwrap();
    Site::restore(Database::Sqlite, &folder.join("jobs"), &dump).await
}

#[tokio::test]
async fn a_backup_ahead_of_an_upgrade_migrates_neither_file() {
    let site = sqlite_of_format_1().await;
    site.project.json("backup copy.db").await;
    for file in [DATABASE, "copy.db"] {
        let database = rusqlite::Connection::open(site.project.path(file)).unwrap();
        assert_eq!(
            database.query_row("SELECT max(format) FROM formats", [], |it| it.get(0)),
            Ok(1)
        );
    }
}

#[tokio::test]
async fn a_kill_in_the_midst_of_a_migration_changes_nothing() {
    let mut site = sqlite_of_format_1().await;
    let (before, path) = (site.dump().await, site.project.path(DATABASE));
    let execute = |sql| rusqlite::Connection::open(&path).unwrap().execute_batch(sql).unwrap();
    // After its scripts, the migration meets a write that never ends, and spills into the log.
    execute(
        "CREATE TABLE filler (bytes);
         CREATE TRIGGER endless AFTER UPDATE ON machines BEGIN INSERT INTO filler
             WITH RECURSIVE ever(n) AS (SELECT 1 UNION ALL SELECT n FROM ever) SELECT zeroblob(99) FROM ever;
         END",
    );
    let process = site.project.spawn("list");
    let log = path.with_extension("db-wal");
    eventually("a spill", async || (fs::metadata(&log).ok()?.len() > 1 << 20).then_some(())).await;
    process.kill().await;

    execute("DROP TRIGGER endless; DROP TABLE filler");
    assert!(site.dump().await == before);
    assert_eq!(site.project.json("list").await.as_array().unwrap().len(), 16);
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
        let mut site = Site::restore(database, &folder.join("jobs"), &dump).await;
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
            // A diff is worked out anew, and format 1's interval took no account of the sign test.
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
