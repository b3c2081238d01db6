//! Rows a second when the provider takes no time, beside the peers.

use std::time::Duration;

use lathe_tests::project::{Job, Project};

use crate::{
    Bench, bare,
    peers::{self, Peer},
    usage::{Parts, Usage},
    workload::{eval, job, provider, with_budget, write_rows},
};

const ROWS: usize = 100_000;
const CLUSTER_ROWS: usize = 40_000;
/// The last is the one that the ratios are of.
const CONCURRENCIES: [usize; 3] = [16, 64, 256];

#[derive(Clone, Copy, Default)]
struct Speed {
    rows_a_second: f64,
    cpu_ms: f64,
}

pub async fn embedded(bench: &Bench) {
    header();
    let provider = &provider(Duration::ZERO);
    let fresh = |job: &Job| {
        let project = Project::new(&bench.lathe);
        write_rows(&project, ROWS);
        project.write_job(job);
        project
    };
    let (mut ours, mut limit) = Default::default();
    for concurrency in CONCURRENCIES {
        let project = fresh(&job(&provider.url, concurrency));
        let usage = bare::measure_in(&project, &provider.url, concurrency, ROWS).await;
        provider.take_traffic();
        limit = line("bare HTTP loop", concurrency, ROWS, usage);
        ours = line("lathe", concurrency, ROWS, eval(&project, provider, ROWS).await.usage);
    }
    let capped = fresh(&with_budget(job(&provider.url, 256)));
    line("lathe, with a budget", 256, ROWS, eval(&capped, provider, ROWS).await.usage);

    let mut others = vec![("the bare loop", limit)];
    for peer in [Peer::Dspy, Peer::Gepa, Peer::DbosOnSqlite] {
        let (threads, usage) = peer.at_its_best(bench).await;
        others.push((peer.title(), line(peer.title(), threads, peers::ROWS, usage)));
    }
    others.into_iter().for_each(|(title, theirs)| ratios(ours, title, theirs));
}

/// Our CPU is that of every process and service. DBOS's is without its database's.
pub async fn cluster(bench: &Bench) {
    header();
    let peer = Peer::DbosOnPostgres;
    let (threads, usage) = peer.at_its_best(bench).await;
    let theirs = line(peer.title(), threads, peers::ROWS, usage);

    let (provider, (cluster, _redis)) = (&provider(Duration::ZERO), &bench.cluster(3).await);
    write_rows(&cluster.project, CLUSTER_ROWS);
    let measure = async |title, concurrency, job: Job| {
        cluster.project.write_job(&job);
        let before = Parts::so_far(Some(cluster));
        let usage = eval(&cluster.project, provider, CLUSTER_ROWS).await.usage;
        let parts = before.until_now(Some(cluster));
        let cpu_seconds = usage.cpu_seconds + parts.0.values().sum::<f64>();
        let speed = line(title, concurrency, CLUSTER_ROWS, Usage { cpu_seconds, ..usage });
        parts.print_per(CLUSTER_ROWS);
        speed
    };
    let mut ours = Speed::default();
    for concurrency in CONCURRENCIES {
        ours = measure("lathe, all parts", concurrency, job(&provider.url, concurrency)).await;
    }
    measure("lathe, with a budget", 256, with_budget(job(&provider.url, 256))).await;
    ratios(ours, peer.title(), theirs);
}

fn header() {
    println!("                         concurrency   rows/s  CPU ms a row  peak MB");
}

fn line(title: &str, concurrency: usize, rows: usize, usage: Usage) -> Speed {
    let (rows_a_second, cpu_ms) =
        (rows as f64 / usage.seconds, usage.cpu_seconds * 1e3 / rows as f64);
    let peak = usage.peak_mb;
    println!("{title:<24} {concurrency:>11} {rows_a_second:>8.0} {cpu_ms:>13.3} {peak:>8.0}");
    Speed { rows_a_second, cpu_ms }
}

fn ratios(ours: Speed, title: &str, theirs: Speed) {
    let (rate, cpu) = (ours.rows_a_second / theirs.rows_a_second, ours.cpu_ms / theirs.cpu_ms);
    println!("against {title}: {rate:.2} times the rows a second, on {cpu:.3} times the CPU");
}
