//! One suite that both databases pass.

#![allow(clippy::expect_used, clippy::unwrap_used)]

/// Runs each of these functions of a `Database` on SQLite and on PostgreSQL.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        on_both!(@ sqlite: $($test)*);
        on_both!(@ postgres: $($test)*);
    };
    (@ $database:ident: $($test:ident)*) => {
        mod $database {$(
            #[tokio::test]
            async fn $test() -> lathe_store::Result<()> {
                super::$test(&crate::database::Database::$database().await).await
            }
        )*}
    };
}

mod database;
mod fixtures;
mod labels;
mod ledger;
mod projects;
mod records;
mod rows;
mod runs;
mod tasks;
mod transactions;
mod versions;
