//! What each page is drawn from. A run goes to its template as `lathe --json` prints it, beside
//! whatever else has to be read or worked out.

mod controls;
pub mod library;
mod results;
mod search;

use lathe_proto::v1::{self, run::Details};
use lathe_workflows::fusion::{Seat, names};
pub use results::{RowQuery, Rows};
use serde_json::{Value, json};

use crate::{
    diff::Diff,
    reader::{Reader, Result},
};

const RUNS_A_PAGE: i32 = 25;

pub struct View {
    pub template: &'static str,
    pub values: Value,
}

pub async fn runs(reader: &Reader, page_token: &str) -> Result<View> {
    let request = v1::ListRunsRequest {
        page_size: RUNS_A_PAGE,
        page_token: page_token.into(),
        ..Default::default()
    };
    let page = reader.control().list_runs(request).await?.into_inner();
    let values =
        json!({"runs": page.runs, "next": page.next_page_token, "is_first": page_token.is_empty()});
    Ok(View { template: "runs.html", values })
}

pub async fn run(reader: &Reader, id: &str, rows: &Rows) -> Result<View> {
    let run = reader.run(id).await?;
    let (template, mut values) = match &run.details {
        Some(Details::Optimization(it)) => {
            ("optimization.html", search::values(reader, &run.id, it, rows).await?)
        }
        Some(Details::Experiment(it)) => {
            let results = results::values(reader, (&run.id, it), None, rows).await?;
            let version = reader.version(&it.version).await?;
            ("experiment.html", json!({"results": results, "version": version}))
        }
        Some(Details::Fusion(it)) => ("fusion.html", fusion(reader, &run.id, it).await?),
        Some(Details::Comparison(it)) => ("comparison.html", comparison(reader, it, rows).await?),
        Some(Details::External(it)) => {
            let version = match &it.best_version {
                Some(id) => Some(reader.version(id).await?),
                None => None,
            };
            ("external.html", json!({"version": version}))
        }
        None => ("run.html", json!({})),
    };
    values["controls"] = controls::values(reader, &run).await?;
    values["run"] = json!(run);
    Ok(View { template, values })
}

/// One row in an experiment, and in its baseline if one is named.
pub async fn row(reader: &Reader, id: &str, position: u32, baseline: Option<&str>) -> Result<View> {
    let mut arms = Vec::new();
    for id in baseline.into_iter().chain([id]) {
        let (run, row) = (reader.run(id).await?, reader.row(id, position).await?);
        let payloads = row.dispatch.iter().flat_map(|dispatch| &dispatch.payloads);
        let payloads: Vec<_> = payloads.map(|json| parsed(json)).collect();
        arms.push(
            json!({"run": run, "cells": row.cells, "dispatch": row.dispatch, "payloads": payloads}),
        );
    }
    Ok(View { template: "row.html", values: json!({"arms": arms}) })
}

async fn comparison(reader: &Reader, comparison: &v1::Comparison, rows: &Rows) -> Result<Value> {
    let mut chosen = json!({});
    for method in &comparison.methods {
        if let Some(id) = &method.version {
            let change = Diff::between(reader, &comparison.baseline_version, id).await?;
            chosen[&method.name] = json!({"change": change, "version": reader.version(id).await?});
        }
    }
    let first = comparison.methods.first().and_then(|method| method.test_experiment.as_ref());
    let results = match first.zip(comparison.test.as_ref()) {
        Some((id, test)) => {
            let (experiment, before) = (reader.experiment(id).await?, &test.baseline_experiment);
            results::values(reader, (id, &experiment), Some(before), rows).await?
        }
        None => Value::Null,
    };
    Ok(json!({"chosen": chosen, "results": results}))
}

async fn fusion(reader: &Reader, id: &str, fusion: &v1::Fusion) -> Result<Value> {
    let evaluator = fusion.seats.iter().find(|seat| seat.name == Seat::Evaluator.as_str());
    let evaluation = match evaluator.is_some_and(|seat| seat.status == "completed") {
        true => reader.artifact(id, &Seat::Evaluator.output()).await?,
        false => String::new(),
    };
    let input = reader.artifact(id, names::INPUT).await?;
    Ok(json!({"input": parsed(&input), "evaluation": parsed(&evaluation)}))
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}
