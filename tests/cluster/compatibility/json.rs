//! The keys that each command prints. Below them are messages, which `buf breaking` guards.

use lathe_tests::snapshot::assert_listed;
use serde_json::Value;

use super::{
    history::{self, EPISODES},
    site::{Database, Site},
};

/// In an order in which each can succeed. A word in capitals is the id of that episode's run.
const COMMANDS: &[&str] = &[
    "init tickets.jsonl",
    "plan optimization.toml",
    "list",
    "show EXPERIMENT",
    "show OPTIMIZATION",
    "show FUSION",
    "show COMPARISON",
    "show SEARCH",
    "diff OPTIMIZATION",
    "verify OPTIMIZATION",
    "history EXPERIMENT",
    "report EXPERIMENT",
    "export EXPERIMENT --format jsonl",
    "export EXPERIMENT --format csv",
    "export AGENT --format csv",
    "export EXPERIMENT --format calls",
    "export OPTIMIZATION --format messages",
    "export OPTIMIZATION --format version",
    "export OPTIMIZATION --format rounds",
    "export OPTIMIZATION --format log",
    "export REFUSED --format log",
    "export OPTIMIZATION --format suspects",
    "export SEARCH --format log",
    "export FUSION --format artifacts",
    "project set support",
    "project list",
    "model list",
    "model disable experiment",
    "model delete experiment",
    "backup copy.db",
    "restore copy.db --data-dir other",
    "delete EXPERIMENT",
    "dataset list",
    "dataset delete DATASET",
    "man pages",
];

#[tokio::test]
async fn printed_keys_stay() {
    let site = Site::new(Database::Sqlite).await;
    let project = &site.project;
    history::files(&site).iter().for_each(|(name, text)| project.write(name, text));
    history::administer(&site).await;
    let mut ids = Vec::new();
    for episode in EPISODES.iter().filter(|it| !it.name.contains('-')) {
        ids.push((episode.name.to_uppercase(), project.json(&episode.command()).await));
    }
    let external = ids.iter().find(|(name, _)| name == "EXTERNAL").unwrap();
    ids.push(("SEARCH".into(), external.1["children"][0].clone()));
    ids.push(("DATASET".into(), project.json("dataset list").await[0].take()));

    let mut lines = Vec::new();
    for &command in COMMANDS {
        let named = |text: String, (name, it): &(String, _)| text.replace(name, crate::id(it));
        let given = ids.iter().fold(format!("{command} --json"), named);
        let printed = project.run(&given).await.exits(0).stdout;
        let keys: Vec<_> = match command.ends_with("csv") || command.ends_with("suspects") {
            true => printed.lines().next().unwrap().split(',').map(String::from).collect(),
            false => {
                let documents = serde_json::Deserializer::from_str(&printed).into_iter();
                documents.flat_map(|it| keys(&it.unwrap())).collect()
            }
        };
        assert!(!keys.is_empty(), "`lathe {command}` printed {printed}");
        lines.extend(keys.iter().map(|key| format!("lathe {command}: {key}")));
    }
    assert_listed("json.txt", lines);
}

fn keys(document: &Value) -> Vec<String> {
    match document {
        Value::Array(items) => items.iter().flat_map(keys).map(|it| format!("[]{it}")).collect(),
        Value::Object(members) => {
            // A log's events are no messages.
            let (event, kind) = (&document["event"], document["event"]["kind"].as_str());
            let inner = keys(event).into_iter().map(|it| format!(".event({}){it}", kind.unwrap()));
            members.keys().map(|key| format!(".{key}")).chain(inner).collect()
        }
        _ => Vec::new(),
    }
}
