//! `make bench`: a cluster of three workers on real services, against a fake provider.

#![allow(clippy::expect_used)]

mod limits;
mod stop;

use std::path::PathBuf;

use lathe_tests::{
    cluster::{Cluster, Urls},
    services::Redis,
};

#[tokio::main]
async fn main() {
    let lathe = std::env::args_os().nth(1).map(PathBuf::from).expect("the path of lathe");
    let lathe = lathe.canonicalize().expect("a built lathe");
    let redis = Redis::start().await;
    let cluster = Cluster::launch(&lathe, Urls::shared(&redis).await, 15, 2, 3).ready().await;
    limits::measure(&cluster).await;
    stop::measure(&cluster).await;
}
