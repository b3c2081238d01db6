//! The database, which is the only truth: SQLite on one machine, PostgreSQL in a cluster.
//!
//! Every query is a method of [`Db`], written once for both. Each names its project in plain
//! SQL, and `tests/store/projects.rs` holds every statement in the source to that.

mod adaptations;
mod alarm;
mod artifacts;
mod backup;
mod batches;
mod calls;
mod cells;
mod census;
mod charges;
mod connect;
mod datasets;
mod db;
mod deletion;
mod dialect;
mod driver;
mod events;
mod format;
mod images;
mod labels;
mod ledger;
mod migrate;
mod outcomes;
mod pages;
mod parts;
mod pools;
mod projects;
mod registrations;
mod route_log;
mod routes;
mod runs;
mod searches;
mod seen;
mod splits;
mod statement;
mod tasks;
mod tokens;
mod trouble;
mod value;
mod versions;

pub use artifacts::ListedArtifact;
pub use calls::BookedCall;
pub use census::TaskCount;
pub use connect::Store;
pub use datasets::{ListedDataset, Upload};
pub use db::Db;
pub use driver::sqlite::{Clock, at_length};
pub use events::{Entry, EventKind};
pub use labels::{StoredLabel, Topic};
pub use outcomes::{Arms, RowFilter};
pub use projects::Expense;
pub use routes::{EndedTrial, RouteEvent};
pub use runs::{NewRun, Origin, Run};
pub use seen::RecordNumber;
pub use splits::Placed;
pub use tasks::{LeaseEnd, Scope, StoredTask};
pub use tokens::Token;
pub use trouble::Trouble;
pub use versions::NumberedVersion;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database failed: {0}")]
    Sqlite(rusqlite::Error),
    #[error("the database failed: {}", driver::postgres::explain(.0))]
    Postgres(sqlx::Error),
    #[error(transparent)]
    Trouble(#[from] Trouble),
    #[error("the upload stalled for an hour, and was discarded; send it again")]
    UploadStalled,
    #[error("a query for one project was made outside any: {0}")]
    NoProject(String),
    #[error("there is no run {0}")]
    NoRun(lathe_domain::id::RunId),
    #[error("the run's dataset has been deleted; give its job again, which uploads the rows anew")]
    RowsDeleted,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Whether trying again later can help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Sqlite(error) => driver::sqlite::is_transient(error),
            Self::Postgres(error) => driver::postgres::is_transient(error),
            Self::Trouble(trouble) => !trouble.is_final(),
            _ => false,
        }
    }
}
