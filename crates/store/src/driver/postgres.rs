//! PostgreSQL, through sqlx.

use std::{path::Path, time::Duration};

use futures::TryStreamExt;
use lathe_domain::access::is_loopback;
use sqlx::{
    AssertSqlSafe, Either, Executor, PgPool, PgTransaction, Row, TypeInfo, ValueRef,
    postgres::{PgConnectOptions, PgPoolOptions, PgRow, PgSslMode},
};

use super::{Purpose, Response};
use crate::{
    Error, Result, Trouble,
    value::{Array, Columns, Param, Value},
};

const WRITERS: u32 = 12;
const READERS: u32 = 6;
/// A coordinator that freezes or is cut off would otherwise keep its trees locked until it is back.
const IDLE_LIMIT: &str = "idle_in_transaction_session_timeout = '15s'";
/// Every query is written for an index. But a run makes a table a thousand times as large before
/// PostgreSQL has analysed it again, and a plan for the small table would read all of the large one,
/// once for each slice. A plan that cannot do without a scan then counts as dear enough to compile.
///
/// Walking a primary key for the sake of its order would do the same, which is why a query that
/// finds a few rows by another index says `ORDER BY seq + 0`.
const PLANNING: [&str; 3] = ["enable_seqscan = off", "enable_bitmapscan = off", "jit = off"];

#[derive(Clone)]
pub struct Pool {
    writers: PgPool,
    readers: PgPool,
    /// Unset for a pooler that gives each transaction another connection, and loses what was
    /// prepared on the last.
    keeps_statements: bool,
}

pub struct Link {
    transaction: PgTransaction<'static>,
    keeps_statements: bool,
}

impl Pool {
    /// Connects on first use.
    pub fn new(url: &str, ca_file: Option<&Path>, allows_plaintext: bool) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            let message = "its URL must look like postgres://USER:PASSWORD@HOST/DATABASE";
            return Err(sqlx::Error::Configuration(message.into()).into());
        }
        let mut url = url::Url::parse(url).map_err(|it| sqlx::Error::Configuration(it.into()))?;
        let has_own = url.query_pairs().any(|(key, _)| key == "sslrootcert");
        if let Some(path) = ca_file.filter(|_| !has_own) {
            url.query_pairs_mut().append_pair("sslrootcert", &path.to_string_lossy());
        }
        // PgBouncer refuses a connection that sets this, and no query of ours reads a float.
        let options = url.as_str().parse::<PgConnectOptions>()?.extra_float_digits(None);
        let options = if allows_plaintext { options } else { checked(options) };
        let pool = |connections| {
            PgPoolOptions::new()
                .max_connections(connections)
                .acquire_timeout(Duration::from_secs(5))
                .test_before_acquire(false)
                .connect_lazy_with(options.clone())
        };
        let keeps_statements = !url
            .query_pairs()
            .any(|(key, value)| key == "statement-cache-capacity" && value == "0");
        Ok(Self { writers: pool(WRITERS), readers: pool(READERS), keeps_statements })
    }

    /// Even a read is a transaction, and the settings are its own, since behind a pooler the session is
    /// shared with others.
    pub async fn link(&self, purpose: Purpose) -> Result<Link> {
        let (pool, begin) = match purpose {
            Purpose::Read => (&self.readers, "BEGIN READ ONLY"),
            Purpose::Snapshot => (&self.readers, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
            Purpose::Write => (&self.writers, "BEGIN"),
        };
        let settings =
            PLANNING.into_iter().chain((purpose == Purpose::Write).then_some(IDLE_LIMIT));
        let begin = settings.fold(begin.to_owned(), |begin, it| format!("{begin}; SET LOCAL {it}"));
        // A BEGIN that is abandoned halfway would leave its connection inside a transaction, so it
        // runs on a task of its own.
        let pool = pool.clone();
        let begun = tokio::spawn(async move { pool.begin_with(AssertSqlSafe(begin)).await }).await;
        let transaction = begun.map_err(|_| sqlx::Error::PoolClosed)??;
        Ok(Link { transaction, keeps_statements: self.keeps_statements })
    }
}

/// `prefer`, which is the default, and even `require` give the password to whoever answers.
fn checked(options: PgConnectOptions) -> PgConnectOptions {
    let host = options.get_host();
    let is_local = options.get_socket().is_some() || host.starts_with('/') || is_loopback(host);
    match options.get_ssl_mode() {
        PgSslMode::Allow | PgSslMode::Prefer | PgSslMode::Require if !is_local => {
            options.ssl_mode(PgSslMode::VerifyFull)
        }
        _ => options,
    }
}

impl Link {
    pub async fn run(&mut self, sql: &str, params: Vec<Param>) -> Result<Response> {
        let query = sqlx::query(AssertSqlSafe(sql)).persistent(self.keeps_statements);
        let query = params.into_iter().fold(query, |query, param| match param {
            Param::Integer(value) => query.bind(value),
            Param::Text(value) => query.bind(value),
            Param::Bytes(value) => query.bind(value),
            Param::Array(Array::Integers(values)) => query.bind(values),
            Param::Array(Array::Texts(values)) => query.bind(values),
            Param::Array(Array::Bytes(values)) => query.bind(values),
        });
        let (mut results, mut response) = (self.transaction.fetch_many(query), Response::default());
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
        self.transaction.execute(sqlx::raw_sql(AssertSqlSafe(script))).await?;
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.transaction.commit().await?)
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

/// The error's own words, with the remedy where they do not suggest one.
pub fn explain(error: &sqlx::Error) -> String {
    let database = error.as_database_error();
    let advice = match database.and_then(|error| error.code()).as_deref() {
        // The pool keeps a refused connection to itself, and says only that it waited.
        None if matches!(error, sqlx::Error::PoolTimedOut) => {
            "; PostgreSQL is overloaded, down, or not at --database-url"
        }
        None if matches!(error, sqlx::Error::Tls(_))
            || error.to_string().contains("certificate") =>
        {
            "; give PostgreSQL a certificate that --ca-file vouches for, or give --allow-plaintext \
             if the network is safe"
        }
        Some("42501") => {
            "; make lathe's role the database's owner, or run GRANT ALL ON SCHEMA public TO that role"
        }
        Some("42P05" | "26000") => {
            "; behind a pooler in transaction mode, add ?statement-cache-capacity=0 to --database-url"
        }
        _ => "",
    };
    format!(
        "{}{advice}",
        database.map_or_else(|| error.to_string(), |error| error.message().into())
    )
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

#[test]
fn another_machine_must_show_its_certificate_unless_the_url_says_otherwise() {
    for (url, mode) in [
        ("db/lathe", "VerifyFull"),
        ("db/lathe?sslmode=require", "VerifyFull"),
        ("localhost/lathe?host=db", "VerifyFull"),
        ("db/lathe?sslmode=disable", "Disable"),
        ("db/lathe?sslmode=verify-ca", "VerifyCa"),
        ("127.0.0.1/lathe", "Prefer"),
        ("db/lathe?host=/run/postgresql", "Prefer"),
    ] {
        let options = checked(format!("postgres://me:secret@{url}").parse().unwrap());
        assert_eq!(format!("{:?}", options.get_ssl_mode()), mode, "{url}");
    }
}
