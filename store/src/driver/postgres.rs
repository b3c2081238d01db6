//! PostgreSQL, through sqlx.

use std::{path::Path, time::Duration};

use futures::TryStreamExt;
use sqlx::{
    AssertSqlSafe, Either, Executor, PgConnection, PgPool, PgTransaction, Postgres, Row, TypeInfo,
    ValueRef,
    pool::PoolConnection,
    postgres::{PgPoolOptions, PgRow},
};

use super::{Purpose, Response};
use crate::{
    Error, Result, Trouble,
    value::{Columns, Param, Value},
};

const WRITERS: u32 = 12;
const READERS: u32 = 6;
/// A coordinator that freezes or is cut off would otherwise keep its trees locked until it is back.
const LIMIT_SILENCE: &str = "SET idle_in_transaction_session_timeout = '15s'";

#[derive(Clone)]
pub struct Pool {
    writers: PgPool,
    readers: PgPool,
}

pub enum Link {
    Connection(PoolConnection<Postgres>),
    Transaction(PgTransaction<'static>),
}

impl Pool {
    /// Connects on first use. `ca_file` stands in for an `sslrootcert` that the URL lacks.
    pub fn new(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            let message = "its URL must look like postgres://USER:PASSWORD@HOST/DATABASE";
            return Err(sqlx::Error::Configuration(message.into()).into());
        }
        let mut url = url::Url::parse(url).map_err(|it| sqlx::Error::Configuration(it.into()))?;
        let has_own = url.query_pairs().any(|(key, _)| key == "sslrootcert");
        if let Some(path) = ca_file.filter(|_| !has_own) {
            url.query_pairs_mut().append_pair("sslrootcert", &path.to_string_lossy());
        }
        let pool = |connections| {
            PgPoolOptions::new()
                .max_connections(connections)
                .acquire_timeout(Duration::from_secs(5))
                .test_before_acquire(false)
        };
        let writers = pool(WRITERS).after_connect(|connection, _| {
            Box::pin(async move { connection.execute(LIMIT_SILENCE).await.map(drop) })
        });
        Ok(Self {
            writers: writers.connect_lazy(url.as_str())?,
            readers: pool(READERS).connect_lazy(url.as_str())?,
        })
    }

    pub async fn link(&self, purpose: Purpose) -> Result<Link> {
        let (pool, begin) = match purpose {
            Purpose::Read => return Ok(Link::Connection(self.readers.acquire().await?)),
            Purpose::Snapshot => (&self.readers, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
            Purpose::Write => (&self.writers, "BEGIN"),
        };
        // A BEGIN that is abandoned halfway would leave its connection inside a transaction, so it
        // runs on a task of its own.
        let pool = pool.clone();
        let begun = tokio::spawn(async move { pool.begin_with(begin).await }).await;
        Ok(Link::Transaction(begun.map_err(|_| sqlx::Error::PoolClosed)??))
    }
}

impl Link {
    pub async fn run(&mut self, sql: &str, params: Vec<Param>) -> Result<Response> {
        let query = sqlx::query(AssertSqlSafe(sql));
        let query = params.into_iter().fold(query, |query, param| match param {
            Param::Integer(value) => query.bind(value),
            Param::Text(value) => query.bind(value),
            Param::Bytes(value) => query.bind(value),
        });
        let (mut results, mut response) =
            (self.connection().fetch_many(query), Response::default());
        while let Some(result) = results.try_next().await? {
            match result {
                Either::Left(done) => response.changed += done.rows_affected(),
                Either::Right(row) => {
                    response.rows.push(Columns::new((0..row.len()).map(|at| value(&row, at)))?);
                }
            }
        }
        Ok(response)
    }

    pub async fn run_script(&mut self, script: &str) -> Result<()> {
        self.connection().execute(sqlx::raw_sql(AssertSqlSafe(script))).await?;
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        if let Self::Transaction(transaction) = self {
            transaction.commit().await?;
        }
        Ok(())
    }

    fn connection(&mut self) -> &mut PgConnection {
        match self {
            Self::Connection(connection) => connection,
            Self::Transaction(transaction) => transaction,
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error.as_database_error().and_then(|it| it.code()).as_deref() {
            Some("53100") => Trouble::Full(" at PostgreSQL").into(),
            Some("25006") => {
                Trouble::ReadOnly("point lathe at PostgreSQL's primary, and let that take writes")
                    .into()
            }
            _ => Self::Postgres(error),
        }
    }
}

pub fn is_transient(error: &sqlx::Error) -> bool {
    use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls};
    match error {
        // The classes for connections, conflicts, resources and shutdowns; and too long a silence.
        Database(error) => error.code().is_some_and(|code| {
            ["08", "40", "53", "57", "25P03"].iter().any(|it| code.starts_with(it))
        }),
        other => matches!(other, Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed),
    }
}

fn value(row: &PgRow, at: usize) -> Result<Value> {
    let raw = row.try_get_raw(at)?;
    Ok(match raw.type_info().name() {
        _ if raw.is_null() => Value::Null,
        "INT8" => Value::Integer(row.try_get_unchecked(at)?),
        "INT4" => Value::Integer(row.try_get_unchecked::<i32, _>(at)?.into()),
        "BYTEA" => Value::Bytes(row.try_get_unchecked(at)?),
        _ => Value::Text(row.try_get(at)?),
    })
}
