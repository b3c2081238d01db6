//! A worker and a coordinator of different releases say so, and share no task.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use lathe_proto::work::RELEASE;
use lathe_tests::cluster::ENDLESS_LEASE;
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
};

use crate::Fixture;

#[tokio::test]
async fn a_worker_waits_for_its_release_and_leaves_when_that_is_gone() {
    let mut it = Fixture::new(ENDLESS_LEASE, 1, 0).await;
    let differs = Arc::new(AtomicBool::new(true));
    let address = relay(it.cluster.server.replace("http://", ""), differs.clone()).await;
    it.cluster.add_worker(&format!("--server {address}"));
    let (worker, other) = (&it.cluster.workers[0], other_release());

    let why = format!("the worker is lathe \"{RELEASE}\" and the coordinator is lathe \"{other}\"");
    let says_so = async || worker.wait_for("/readyz", 503).await.contains("no coordinator answers");
    lathe_tests::wait::eventually("the cause", async || says_so().await.then_some(())).await;
    worker.process().wait_for_stderr(&why).await;
    differs.store(false, SeqCst);
    worker.wait_for("/readyz", 200).await;

    differs.store(true, SeqCst);
    it.project().json("eval --detach").await;
    it.cluster.workers[0].exit().await.exits(2).says(&format!("the worker is lathe \"{other}\""));
    assert_eq!(it.provider.calls(), 0);
}

fn other_release() -> String {
    RELEASE.replace(|it: char| it.is_ascii_digit(), "9")
}

/// Stands before the coordinator. While `differs` holds, each side hears of another release.
async fn relay(coordinator: String, differs: Arc<AtomicBool>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((worker, _)) = listener.accept().await {
            let coordinator = TcpStream::connect(&coordinator).await.unwrap();
            let (worker, coordinator) = (worker.into_split(), coordinator.into_split());
            tokio::spawn(pass(worker.0, coordinator.1, differs.clone()));
            tokio::spawn(pass(coordinator.0, worker.1, differs.clone()));
        }
    });
    address
}

async fn pass(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    differs: Arc<AtomicBool>,
) -> io::Result<()> {
    // As a field, after its length, and not as part of a sentence.
    let field = |release: &str| [&[release.len() as u8], release.as_bytes()].concat();
    let (ours, other, mut bytes) =
        (field(RELEASE), field(&other_release()), Vec::with_capacity(1 << 16));
    while from.read_buf(&mut bytes).await? > 0 {
        while differs.load(SeqCst)
            && let Some(at) = bytes.windows(ours.len()).position(|it| it == ours)
        {
            bytes[at..][..ours.len()].copy_from_slice(&other);
        }
        to.write_all(&bytes).await?;
        bytes.clear();
    }
    Ok(())
}
