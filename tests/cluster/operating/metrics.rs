//! `/metrics`, read directly.

use std::collections::{BTreeMap, BTreeSet};

use lathe_tests::{
    cluster::{Cluster, ENDLESS_LEASE, Node, Urls, get},
    project::Project,
    provider::{Provider, Response},
    services::{Redis, free_port},
    tickets,
    wait::eventually,
};
use rustix::process::Signal;

use crate::{Fixture, ROWS, furnish, id, job, lathe};

const REFERENCE: &str = include_str!("../../../docs/operating.md");

struct Page(String);

impl Page {
    async fn of(node: &Node) -> Self {
        Self(node.wait_for("/metrics", 200).await)
    }

    fn series(&self) -> BTreeMap<&str, f64> {
        let lines = self.0.lines().filter(|line| line.starts_with("lathe_"));
        let pairs = lines.map(|line| line.rsplit_once(' ').unwrap());
        pairs.map(|(series, value)| (series, value.parse().unwrap())).collect()
    }

    /// Over the series whose names hold all of these, which have spaces between.
    fn sum(&self, parts: &str) -> f64 {
        let mut series = self.series();
        series.retain(|name, _| parts.split(' ').all(|part| name.contains(part)));
        assert!(!series.is_empty(), "no series has {parts}");
        series.values().sum()
    }
}

async fn rises(node: &Node, parts: &str) -> Page {
    eventually(parts, async || Some(Page::of(node).await).filter(|it| it.sum(parts) > 0.0)).await
}

#[tokio::test]
async fn every_mode_starts_with_the_series_of_the_manual_at_zero() {
    let it = Fixture::new(ENDLESS_LEASE, 1, 1).await;
    let (project, port) = (Project::new(lathe()), free_port());
    let _serve = project.spawn(&format!("serve --listen 127.0.0.1:0 --http 127.0.0.1:{port}"));
    // Its gateway hears of the routes a moment after it has started.
    let is_current = |page: &Page| page.sum("lathe_routes_current") == 1.0;
    let page = async || get(port, "/metrics", 200).await.map(Page).filter(is_current);
    let serve = eventually("the routes", page).await;
    let coordinator = rises(&it.cluster.coordinators[0], "lathe_ready").await;
    let worker = rises(&it.cluster.workers[0], "lathe_ready").await;

    for (page, roles) in [(&serve, 3.0), (&coordinator, 1.0), (&worker, 1.0)] {
        assert!(page.series().keys().eq(serve.series().keys()));
        assert_eq!([page.sum("lathe_role"), page.sum("lathe_ready")], [roles; 2]);
        // Even an idle worker makes RPCs.
        let may_move = ["lathe_role", "lathe_ready", "lathe_routes_current", "lathe_rpc"];
        for (name, value) in page.series() {
            assert!(value == 0.0 || may_move.iter().any(|it| name.starts_with(it)), "{name}");
        }
    }
    assert_eq!(worker.sum("lathe_rpc"), 0.0);

    // Each as its name and labels.
    let exported = BTreeSet::from_iter(serve.series().into_keys().filter_map(|series| {
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        let labels = labels.split(',').filter_map(|it| Some(it.split_once('=')?.0));
        let is_repeat = name.ends_with("_bucket") || name.ends_with("_sum");
        (!is_repeat).then(|| (name.trim_end_matches("_count"), Vec::from_iter(labels)))
    }));
    let rows = REFERENCE.lines().filter(|line| line.starts_with("| `lathe_"));
    let documented = BTreeSet::from_iter(rows.map(|row| {
        let mut cells = row.split('|').skip(1).map(|cell| cell.split('`').skip(1).step_by(2));
        (cells.next().unwrap().next().unwrap(), Vec::from_iter(cells.next().unwrap()))
    }));
    assert_eq!(exported, documented);
}

#[tokio::test]
async fn the_metrics_follow_a_run_and_agree_with_its_ledger() {
    let mut it = Fixture::new(ENDLESS_LEASE, 1, 0).await;
    let priced = job(&it.provider).with("model.input_price", 1).with("model.output_price", 2);
    it.project().write_job(&priced);
    it.provider.answer_with(|request| match request.number {
        300 => Response::error(429, "slow down").header("retry-after-ms", "1"),
        _ => tickets::models(request),
    });
    let run = it.project().json("eval --detach").await;
    let page = rises(&it.cluster.coordinators[0], "lathe_oldest_task experiment").await;
    let backlog = page.sum("lathe_backlog");
    assert_eq!([page.sum("lathe_runs running"), page.sum("lathe_tasks waiting")], [1.0, backlog]);

    it.provider.hold_after(0);
    it.cluster.add_worker("");
    let (coordinator, worker) = (&it.cluster.coordinators[0], &it.cluster.workers[0]);
    assert_eq!(rises(coordinator, "lathe_tasks running").await.sum("lathe_backlog"), backlog);
    it.provider.wait_for(|traffic| traffic.held > 0).await;
    let stop = it.project().spawn(&format!("stop {}", id(&run)));
    assert_eq!(rises(coordinator, "lathe_tasks stopping").await.sum("lathe_backlog"), 0.0);
    it.provider.release();
    stop.finish().await.exits(0);
    rises(coordinator, "lathe_stop_latency_seconds_count").await;

    let usage = it.project().json(&format!("resume {}", id(&run))).await["usage"].clone();
    it.project().write_job(&priced.with("dataset.seed", 1));
    assert_eq!(it.project().json("eval").await["usage"]["reused"], ROWS);
    it.project().run("show 00000000").await.exits(2);

    let (rows, page) = (ROWS as f64, Page::of(worker).await);
    for (parts, expected) in [
        ("lathe_call_attempts_total answered", rows),
        ("lathe_call_attempts_total throttled", 1.0),
        ("lathe_call_duration_seconds_count", rows),
        ("lathe_reused_replies_total", rows),
        ("lathe_tokens_total input", usage["input_tokens"].as_f64().unwrap()),
        ("lathe_tokens_total output", usage["output_tokens"].as_f64().unwrap()),
        ("lathe_cost_usd_total", usage["cost_usd"].as_f64().unwrap()),
    ] {
        let found = page.sum(&format!("{parts} {}", tickets::TASK_MODEL));
        assert!(found > 0.0 && (found - expected).abs() < 1e-9, "{parts}: {found}, not {expected}");
    }
    assert!(page.sum("lathe_limiter_wait_seconds_count") > rows);
    let page = Page::of(coordinator).await;
    assert_eq!([page.sum("lathe_runs completed"), page.sum("lathe_tasks")], [2.0, 0.0]);
    assert_eq!(page.sum("lathe_rpcs_total GetRun refused"), 1.0);
}

#[tokio::test]
async fn a_dead_worker_shows_as_expired_leases() {
    let mut it = Fixture::new(3, 1, 1).await;
    let _eval = it.caught_midway("eval", 0).await;
    it.cluster.workers[0].end(Signal::KILL).await;
    rises(&it.cluster.coordinators[0], "lathe_lease_expiries_total").await;
}

#[tokio::test]
async fn a_broker_that_refuses_shows_as_outbox_lag() {
    let (redis, provider) = (Redis::start().await, Provider::start(tickets::models).await);
    let urls = Urls::shared(&redis).await;
    let urls = Urls { amqp: format!("{}-missing", urls.amqp), ..urls };
    let cluster = Cluster::launch(lathe(), urls, ENDLESS_LEASE, 1, 0);
    furnish(&cluster.project, &provider);
    cluster.project.json("eval --detach").await;
    let page = rises(&cluster.coordinators[0], "lathe_outbox_lag_seconds").await;
    assert_eq!(page.sum("lathe_ready"), 0.0);
}
