//! In format 1 a prompt held its judgment, and a version had no model. Prompts and versions stand
//! in the stored JSON of versions, workflows and tasks, at any depth, so all of that is walked.

use lathe_domain::{
    id::{RunId, VersionId},
    run::State,
    version::Measurement,
};
use lathe_workflows::workflow::Workflow;
use serde_json::{Value, json};

use crate::{
    Db, Result,
    value::{self, Columns, params},
};

pub async fn convert(tx: &mut Db) -> Result<()> {
    let ids = tx
        .all(
            "SELECT id FROM versions WHERE project = :project",
            params![],
            Columns::get::<VersionId>,
        )
        .await?;
    for id in ids {
        let sql = "SELECT version FROM versions WHERE project = :project AND id = ?";
        let mut version = tx.one(sql, params![id], Columns::json).await?;
        move_judgment(&mut version, &Value::Null);
        let sql = "UPDATE versions SET version = ? WHERE project = :project AND id = ?";
        tx.execute(sql, params![value::json(&version)?, id]).await?;
    }
    let sql = "SELECT id FROM runs WHERE project = :project AND parent IS NULL ORDER BY seq";
    for root in tx.all(sql, params![], Columns::get).await? {
        convert_tree(tx, root).await?;
    }
    Ok(())
}

async fn convert_tree(tx: &mut Db, root: RunId) -> Result<()> {
    let (judgment, job) = (judgment_of(tx, root).await?, tx.job(root).await?);
    for run in tx.tree(root).await? {
        let mut machine = machine(tx, run.id).await?;
        move_judgment(&mut machine, &judgment);
        let sql = "UPDATE machines SET machine = ? WHERE project = :project AND run = ?";
        tx.execute(sql, params![value::json(&machine)?, run.id]).await?;
        // An experiment that never completed may have named a model that does not exist.
        if let Workflow::Experiment(experiment) = tx.machine(run.id).await?.workflow
            && (run.state == State::Completed
                || tx.version(experiment.version).await?.model.is_none())
        {
            let measurement = Measurement {
                scoring: experiment.scoring,
                embedder: None,
                was_bounded: job.budget.max_cost.is_some(),
            };
            tx.note_measurement(experiment.version, job.model.clone(), measurement).await?;
        }
    }
    let read = |row: &mut Columns| Ok((row.get::<String>()?, row.json()?));
    for (id, mut task) in tx
        .all(
            "SELECT id, task FROM tasks WHERE project = :project AND root = ?",
            params![root],
            read,
        )
        .await?
    {
        move_judgment(&mut task, &judgment);
        tx.execute(
            "UPDATE tasks SET task = ? WHERE project = :project AND id = ?",
            params![value::json(&task)?, id],
        )
        .await?;
    }
    Ok(())
}

async fn machine(tx: &mut Db, run: RunId) -> Result<Value> {
    tx.one(
        "SELECT machine FROM machines WHERE project = :project AND run = ?",
        params![run],
        Columns::json,
    )
    .await
}

/// All versions of a tree have one judgment: that of its first, or the one that is to bind that.
async fn judgment_of(tx: &mut Db, root: RunId) -> Result<Value> {
    let machine = machine(tx, root).await?;
    let workflow = machine["workflow"].as_object().and_then(|kinds| kinds.values().next());
    let find = |path| workflow?.pointer(path).filter(|found| !found.is_null());
    let first = find("/version").or(find("/design/start"));
    Ok(match first.and_then(|id| id.as_str()?.parse().ok()) {
        Some(id) => json!(tx.version(id).await?.default_judgment),
        None => find("/design/answer/judgment").cloned().unwrap_or(json!({"judge": "exact_match"})),
    })
}

fn move_judgment(value: &mut Value, judgment: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| move_judgment(item, judgment)),
        Value::Object(members) => {
            if members.contains_key("series")
                && let Some(Value::Object(prompt)) = members.get_mut("prompt")
                && let Some(own) = prompt.remove("judgment")
            {
                members.insert("default_judgment".into(), own);
            }
            for (key, member) in members {
                match (key.as_str(), member) {
                    ("scoring" | "brief", Value::Object(holder)) => {
                        holder.insert("judgment".into(), judgment.clone());
                    }
                    // These hold users' rows, whose columns may have any name.
                    ("inputs" | "expected" | "fields", _) => {}
                    (_, member) => move_judgment(member, judgment),
                }
            }
        }
        _ => {}
    }
}
