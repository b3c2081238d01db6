//! `make bench`: `lathe` beside its peers, against a fake provider. It reads /proc, so it needs
//! Linux.

#![allow(clippy::expect_used, clippy::panic)]

mod bare;
mod crowd;
mod gaps;
mod gateway;
mod grouping;
mod latency;
mod limits;
mod lookup;
mod peers;
mod provider;
mod scale;
mod stop;
mod throughput;
mod usage;
mod verdict;
mod workload;

use std::path::PathBuf;

use lathe_tests::{
    cluster::{Cluster, Urls},
    services::Redis,
};

/// As in `lathe`, so that the bare loop is not the slower for want of it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "usage: lathe-bench LATHE PYTHON [BENCHMARK...]";
const ALL: [&str; 14] = [
    "embedded",
    "cluster",
    "latency",
    "slow-rows",
    "verdict",
    "gaps",
    "scale",
    "large-rows",
    "grouping",
    "lookup",
    "gateway",
    "crowd",
    "limits",
    "stop",
];

/// The programs to measure.
pub struct Bench {
    pub lathe: PathBuf,
    /// One that has the peers.
    pub python: PathBuf,
}

impl Bench {
    /// Two coordinators, with a database, a virtual host and a Redis of their own.
    pub async fn cluster(&self, workers: usize) -> (Cluster, Redis) {
        let redis = Redis::start().await;
        let urls = Urls::shared(&redis).await;
        (Cluster::launch(&self.lathe, urls, 15, 2, workers).ready().await, redis)
    }
}

#[tokio::main]
async fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [lathe, python, chosen @ ..] = &arguments[..] else { panic!("{USAGE}") };
    if lathe == bare::COMMAND {
        return bare::run(python, chosen).await;
    }
    lathe_llm::allow_many_connections();
    let [lathe, python] = [lathe, python].map(|it| std::path::absolute(it).expect("a path"));
    let bench = &Bench { lathe, python };
    let chosen = chosen.iter().map(String::as_str);
    for name in if chosen.len() == 0 { ALL.into() } else { Vec::from_iter(chosen) } {
        println!("\n== {name}");
        match name {
            "embedded" => throughput::embedded(bench).await,
            "cluster" => throughput::cluster(bench).await,
            "latency" => latency::measure(bench).await,
            "gaps" => gaps::measure(bench).await,
            "slow-rows" => latency::with_slow_rows(bench).await,
            "verdict" => verdict::measure(bench).await,
            "scale" => scale::many_rows(bench).await,
            "large-rows" => scale::large_rows(bench).await,
            "grouping" => grouping::measure(),
            "lookup" => lookup::measure(),
            "gateway" => gateway::measure(bench).await,
            "crowd" => crowd::measure(bench).await,
            "limits" => limits::measure(&bench.cluster(3).await.0).await,
            "stop" => stop::measure(&bench.cluster(3).await.0).await,
            _ => panic!("there is no benchmark \"{name}\"; choose among {ALL:?}"),
        }
    }
}
