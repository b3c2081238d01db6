//! Opening a database, and what concurrent users of it see.

use futures::future::try_join_all;
use lathe_store::{Error, Result, Store, Trouble};
use lathe_tests::{services::Postgres, wait::eventually};

use crate::{database::Database, fixtures::add_root};

on_both!(
    processes_that_start_together_migrate_once,
    a_newer_format_is_refused,
    what_is_committed_outlasts_the_store,
    a_dropped_transaction_rolls_back,
    a_snapshot_sees_one_moment,
    a_tree_has_one_writer_at_a_time,
    a_name_is_held_by_one_transaction_at_a_time,
    the_clock_is_in_unix_milliseconds,
);

async fn processes_that_start_together_migrate_once(database: &Database) -> Result<()> {
    let stores = try_join_all((0..8).map(|_| database.open())).await?;
    let mut tx = stores[0].begin().await?;
    let root = add_root(&mut tx).await?;
    tx.commit().await?;
    for store in stores {
        assert_eq!(store.read().await?.running_roots().await?, [root]);
    }
    Ok(())
}

async fn a_newer_format_is_refused(database: &Database) -> Result<()> {
    database.open().await?;
    database.execute("INSERT INTO formats VALUES (99)").await?;
    let error = database.open().await.err().unwrap();
    assert!(matches!(error, Error::Trouble(Trouble::TooNew { found: 99, .. })), "{error}");
    assert!(!error.is_transient());
    Ok(())
}

async fn what_is_committed_outlasts_the_store(database: &Database) -> Result<()> {
    let store = database.open().await?;
    let mut tx = store.begin().await?;
    let root = add_root(&mut tx).await?;
    tx.commit().await?;
    drop(store);
    assert_eq!(database.begin().await?.running_roots().await?, [root]);
    Ok(())
}

async fn a_dropped_transaction_rolls_back(database: &Database) -> Result<()> {
    let store = database.open().await?;
    add_root(&mut store.begin().await?).await?;
    assert_eq!(store.begin().await?.running_roots().await?, []);
    Ok(())
}

async fn a_snapshot_sees_one_moment(database: &Database) -> Result<()> {
    let store = database.open().await?;
    let (mut snapshot, mut reader) = (store.snapshot().await?, store.read().await?);
    assert_eq!(snapshot.running_roots().await?, []);

    let mut tx = store.begin().await?;
    let root = add_root(&mut tx).await?;
    assert_eq!(reader.running_roots().await?, []);
    tx.commit().await?;

    assert_eq!(reader.running_roots().await?, [root]);
    assert_eq!(snapshot.running_roots().await?, []);
    Ok(())
}

async fn a_tree_has_one_writer_at_a_time(database: &Database) -> Result<()> {
    let mut tx = database.begin().await?;
    let root = add_root(&mut tx).await?;
    tx.commit().await?;

    let append = async |_| {
        let mut tx = database.begin().await?;
        tx.lock(root).await?;
        let mut machine = tx.machine(root).await?;
        machine.warnings.push("one more".into());
        tx.set_machine(root, &machine).await?;
        tx.commit().await
    };
    try_join_all((0..8).map(append)).await?;

    let mut db = database.begin().await?;
    assert_eq!(db.machine(root).await?.warnings.len(), 1 + 8);
    assert_eq!(db.run(root).await?.revision, 8);
    Ok(())
}

async fn a_name_is_held_by_one_transaction_at_a_time(database: &Database) -> Result<()> {
    let add_if_first = async |_| {
        let mut tx = database.begin().await?;
        tx.take_turn("the job").await?;
        if tx.running_roots().await?.is_empty() {
            add_root(&mut tx).await?;
        }
        tx.commit().await
    };
    try_join_all((0..8).map(add_if_first)).await?;
    assert_eq!(database.begin().await?.running_roots().await?.len(), 1);
    Ok(())
}

async fn the_clock_is_in_unix_milliseconds(database: &Database) -> Result<()> {
    let ours = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let (before, now) = (ours(), database.begin().await?.now().await?);
    assert!((before - 1..=ours() + 1).contains(&now), "{now} after {before}");
    Ok(())
}

#[tokio::test]
async fn a_crash_of_postgres_is_transient_and_loses_no_commit() -> Result<()> {
    let mut postgres = Postgres::start().await;
    let store = Store::postgres(&postgres.url(), None, false)?;
    let mut tx = store.begin().await?;
    let root = add_root(&mut tx).await?;
    tx.commit().await?;

    let mut tx = store.begin().await?;
    postgres.restart().await;
    let error = add_root(&mut tx).await.unwrap_err();
    assert!(error.is_transient(), "{error}");

    let reconnect = async || {
        store.begin().await.inspect_err(|error| assert!(error.is_transient(), "{error}")).ok()
    };
    assert_eq!(eventually("a connection", reconnect).await.running_roots().await?, [root]);
    Ok(())
}

#[tokio::test]
async fn a_writer_that_falls_silent_loses_its_lock_and_may_try_again() -> Result<()> {
    let store = Database::postgres().await.open().await?;
    let mut silent = store.begin().await?;
    silent.take_turn("name").await?;
    let taken = async || store.begin().await.ok()?.take_turn("name").await.ok();
    eventually("the lock", taken).await;
    assert!(silent.commit().await.is_err_and(|error| error.is_transient()));
    Ok(())
}
