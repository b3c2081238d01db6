//! A PostgreSQL that takes no writes, or that a later version has migrated.

use lathe_tests::{cluster::ENDLESS_LEASE, services::Postgres};

use crate::{CONCURRENCY, Fixture};

async fn fixture() -> (Fixture, impl AsyncFn(&str)) {
    let mut url = String::new();
    let it = Fixture::on(|urls| url.clone_from(&urls.database), ENDLESS_LEASE, 1, 1).await;
    let execute = async move |sql: &str| {
        Postgres::shared().await.tool("psql", &[&url, "--command", sql]).await;
    };
    (it, execute)
}

/// A trigger raises the error that PostgreSQL would.
async fn outlasts_refusals(condition: &str, message: &str) {
    let (it, execute) = fixture().await;
    let eval = it.caught_midway("eval", 100).await;
    execute(&format!(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE {condition}; END';
         CREATE TRIGGER refusal BEFORE INSERT ON calls EXECUTE FUNCTION refuse()"
    ))
    .await;
    it.provider.release();
    it.cluster.workers[0].process().wait_for_stderr(message).await;
    assert_eq!(it.provider.calls(), 100 + CONCURRENCY);

    execute("DROP TRIGGER refusal ON calls").await;
    it.finishes(eval, 0).await;
}

#[tokio::test]
async fn workers_keep_their_paid_replies_while_the_disk_is_full() {
    outlasts_refusals("disk_full", "the disk is full at PostgreSQL; make room").await;
}

#[tokio::test]
async fn workers_keep_their_paid_replies_while_the_database_is_read_only() {
    outlasts_refusals("read_only_sql_transaction", "the database cannot be written to").await;
}

#[tokio::test]
async fn a_coordinator_leaves_a_newer_format_whether_it_runs_or_starts() {
    let (mut it, execute) = fixture().await;
    execute("INSERT INTO formats VALUES (99)").await;
    let coordinator = &mut it.cluster.coordinators[0];
    coordinator.exit().await.exits(1).says("format 99").says("upgrade lathe");
    coordinator.start_again(&it.cluster.project);
    coordinator.exit().await.exits(1).says("format 99").says("upgrade lathe");
}
