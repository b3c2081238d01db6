//! The two databases' drivers, behind the few operations that the rest is made of.

pub mod postgres;
pub mod sqlite;
pub mod sqlite_file;

use crate::{
    Result,
    dialect::Dialect,
    value::{Columns, Param},
};

#[derive(Clone)]
pub enum Pool {
    Sqlite(sqlite::Pool),
    Postgres(postgres::Pool),
}

/// What a connection is taken for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Snapshot,
    Write,
}

/// A connection on loan. If it is dropped inside a transaction, that rolls back.
pub enum Link {
    Sqlite(sqlite::Link),
    Postgres(postgres::Link),
}

/// What a statement gave.
#[derive(Default)]
pub struct Response {
    pub rows: Vec<Columns>,
    pub changed: u64,
}

impl Pool {
    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite(_) => Dialect::Sqlite,
            Self::Postgres(_) => Dialect::Postgres,
        }
    }

    pub async fn link(&self, purpose: Purpose) -> Result<Link> {
        match self {
            Self::Sqlite(pool) => pool.link(purpose).await.map(Link::Sqlite),
            Self::Postgres(pool) => pool.link(purpose).await.map(Link::Postgres),
        }
    }
}

impl Link {
    /// Statements are assembled from our own literals; values are only ever bound.
    pub async fn run(&mut self, sql: &str, params: Vec<Param>) -> Result<Response> {
        match self {
            Self::Sqlite(link) => link.run(sql, params).await,
            Self::Postgres(link) => Box::pin(link.run(sql, params)).await,
        }
    }

    pub async fn run_script(&mut self, script: &str) -> Result<()> {
        match self {
            Self::Sqlite(link) => link.run_script(script),
            Self::Postgres(link) => link.run_script(script).await,
        }
    }

    pub async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(link) => link.commit(),
            Self::Postgres(link) => link.commit().await,
        }
    }
}
