//! The dashboard, the alerts and the scaler's query, in a real Prometheus.

use std::collections::BTreeSet;

use lathe_tests::{caller::Caller, cluster::ENDLESS_LEASE, services::Prometheus, wait::eventually};
use serde_json::Value;

use super::{MANUAL, NAMESPACE, render, run, tool};
use crate::{CONCURRENCY, Fixture, ROWS, id, job};

const DASHBOARD: &str = include_str!("../../../deploy/helm/files/dashboard.json");
const ALERTS: &str = include_str!("../../../deploy/helm/files/alerts.yaml");
const ALERT_TESTS: &str = include_str!("../../../deploy/prometheus/alerts.test.yaml");

/// The rest of each line that starts with the key.
fn values<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| line.trim_start().strip_prefix(key))
}

async fn shows(prometheus: &Prometheus, query: &str, holds: impl Fn(f64) -> bool) {
    let found = async || prometheus.query(query).await.into_iter().find(|&it| holds(it));
    eventually(query, found).await;
}

#[tokio::test]
#[ignore = "needs scripts/install-tools; .ci/run runs it"]
async fn every_query_returns_data_from_a_cluster_under_load() {
    let it = Fixture::new(ENDLESS_LEASE, 2, 2).await;
    let gateway = it.cluster.gateway("").await;
    let nodes = it.cluster.coordinators.iter().chain(&it.cluster.workers).chain([&gateway]);
    let prometheus = Prometheus::start(nodes.map(|node| node.http), NAMESPACE).await;
    shows(&prometheus, "sum(lathe_ready)", |ready| ready == 5.0).await;

    let priced = job(&it.provider).with("model.input_price", 1).with("model.output_price", 2);
    it.project().write_job(&priced);
    let eval = it.caught_midway("eval", 100).await;
    shows(&prometheus, "sum(lathe_call_attempts_total)", |calls| calls == 100.0).await;

    // Every task is held, so a count of the queue would say that no worker is needed.
    shows(&prometheus, r#"sum(lathe_tasks{stage="waiting"})"#, |tasks| tasks == 0.0).await;
    let chart = render("--values helm/ci/everything-values.yaml").await.exits(0).stdout;
    shows(&prometheus, values(&chart, "query: ").next().unwrap(), |tasks| tasks > 0.0).await;
    assert_eq!(it.provider.calls(), 100 + CONCURRENCY);

    let run = it.run().await;
    let stop = it.project().spawn(&format!("stop {}", id(&run)));
    shows(&prometheus, r#"sum(lathe_runs{state="stopped"})"#, |runs| runs > 0.0).await;
    it.provider.release();
    stop.finish().await.exits(0);
    eval.finish().await.exits(4);
    it.project().json(&format!("resume {}", id(&run))).await;
    shows(&prometheus, "sum(lathe_call_attempts_total)", |calls| calls == ROWS as f64).await;

    it.project().json(&format!("deploy {} --route support", id(&run))).await;
    Caller::at(gateway.http).until(1, |reply| reply.status == 200).await;

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    for panel in dashboard["panels"].as_array().unwrap().iter().filter(|it| it["type"] != "row") {
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap().replace("$namespace", NAMESPACE);
            let query = query.replace("$__rate_interval", "5m").replace("$__range", "5m");
            shows(&prometheus, &query, f64::is_finite).await;
        }
    }
    // The alerts' own tests make up their series.
    let words = ALERTS.split(|it: char| !it.is_alphanumeric() && it != '_');
    for metric in BTreeSet::from_iter(words.filter(|word| word.starts_with("lathe_"))) {
        shows(&prometheus, metric, f64::is_finite).await;
    }
}

#[tokio::test]
#[ignore = "needs scripts/install-tools; .ci/run runs it"]
async fn the_alerts_fire_when_they_should() {
    run(tool("promtool check config --syntax-only prometheus/prometheus.yaml")).await.exits(0);
    run(tool("promtool test rules prometheus/alerts.test.yaml")).await.exits(0);
}

#[test]
fn every_alert_has_a_test_and_links_to_its_entry_in_the_runbook() {
    let alerts = BTreeSet::from_iter(values(ALERTS, "- alert: "));
    assert_eq!(alerts, values(ALERT_TESTS, "- alertname: ").collect());
    assert_eq!(alerts, values(MANUAL, "### ").collect());
    let links = values(ALERTS, "runbook_url: docs/operating.md#");
    assert!(values(ALERTS, "- alert: ").map(str::to_lowercase).eq(links));
}
