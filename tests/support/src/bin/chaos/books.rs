//! All that the store holds of one run's tree, read as a user would.

use lathe_tests::project::Project;
use serde_json::{Value, json};

use crate::recipe::Recipe;

/// What a user knows of a run.
pub struct Given {
    pub recipe: Recipe,
    pub job: usize,
    pub id: String,
    /// In the bill's unit.
    pub cap: Option<u64>,
    pub stops: usize,
}

pub struct Books {
    pub given: Given,
    pub run: Value,
    pub calls: Vec<Value>,
    /// Each with those of its cells that have a result.
    pub experiments: Vec<(Value, Vec<Value>)>,
}

impl Books {
    pub async fn read(project: &Project, given: Given) -> Self {
        let export = async |id: &str, format| {
            project.run(&format!("export {id} --format {format}")).await.exits(0).json_lines()
        };
        let run = project.json(&format!("show {}", given.id)).await;
        let (mut unread, mut experiments) = (vec![run.clone()], Vec::new());
        while let Some(run) = unread.pop() {
            for child in run["children"].as_array().into_iter().flatten() {
                unread.push(project.json(&format!("show {}", text(&child["id"]))).await);
            }
            if run["kind"] == "experiment" {
                let mut cells = export(text(&run["id"]), "jsonl").await;
                cells.retain(|cell| cell["grade"] != "pending");
                experiments.push((run, cells));
            }
        }
        Self { calls: export(&given.id, "calls").await, given, run, experiments }
    }

    pub fn is_complete(&self) -> bool {
        self.run["state"] == "completed"
    }

    /// All that it found, without what depends on when it ran or on what was lost. A version's id
    /// goes by its job's URL, and an interval by how many jobs have looked at the same test.
    pub fn result(&self) -> Value {
        let pick = |from: &Value, members: &[&str]| -> Value {
            members.iter().map(|member| json!(from.pointer(member))).collect()
        };
        let outcome = pick(&self.run, &["/reason", "/metrics", "/answer", "/test/gain"]);
        let best =
            pick(&self.run["best"], &["/system", "/prompt", "/examples", "/retrieval", "/metrics"]);
        let methods = self.run["methods"].as_array().into_iter().flatten();
        let methods =
            methods.map(|it| pick(it, &["/name", "/rank", "/score", "/over_baseline/gain"]));
        let mut experiments = Vec::from_iter(self.experiments.iter().map(|(run, cells)| {
            let cells = cells.iter().map(|cell| pick(cell, &["/row", "/grade", "/reply"]));
            json!([run["name"], Value::from_iter(cells)]).to_string()
        }));
        experiments.sort();
        json!([outcome, best, Value::from_iter(methods), experiments])
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
