//! A PostgreSQL that is behind a pooler, takes no writes, or has been migrated by a later version.

use lathe_tests::{
    cluster::{Cluster, ENDLESS_LEASE, Urls},
    services::{PgBouncer, Postgres, Redis},
};

use crate::{CONCURRENCY, Fixture, lathe};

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

#[tokio::test]
#[ignore = "needs pgbouncer; see scripts/install-services"]
async fn a_search_runs_through_pgbouncer_and_leaves_its_sessions_as_they_were() {
    let postgres = Postgres::shared().await;
    for (pool_mode, option) in [("session", ""), ("transaction", "?statement-cache-capacity=0")] {
        let pooler = PgBouncer::start(&postgres.new_database().await, pool_mode).await;
        let it =
            Fixture::on(|urls| urls.database = pooler.url() + option, ENDLESS_LEASE, 1, 1).await;
        let run = it.project().json("run --set search.max_rounds=1").await;
        assert_eq!(run["best"]["score"], 0.5, "{pool_mode}");

        let show = ["--tuples-only", "--command", "SHOW idle_in_transaction_session_timeout"];
        let limit = postgres.tool("psql", &[&[&*pooler.url()], &show[..]].concat()).await;
        assert_eq!(limit.trim(), "0", "{pool_mode}");
    }
}

#[tokio::test]
async fn a_role_that_may_not_create_tables_is_told_the_grant() {
    let (redis, postgres) = (Redis::start().await, Postgres::shared().await);
    let mut urls = Urls::shared(&redis).await;
    let owner = urls.database.clone();
    let execute = async |sql| postgres.tool("psql", &[&owner, "--command", sql]).await;
    execute("CREATE ROLE guest LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC").await;
    urls.database = owner.replace("lathe@", "guest@");
    let cluster = Cluster::launch(lathe(), urls, ENDLESS_LEASE, 1, 1);
    let why = cluster.coordinators[0].wait_for("/readyz", 503).await;
    assert!(why.contains("GRANT ALL ON SCHEMA public"), "{why}");

    execute("GRANT ALL ON SCHEMA public TO guest").await;
    cluster.ready().await;
}
