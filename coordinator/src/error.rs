//! What can go wrong in a request, and how a client is told.

use lathe_domain::{
    access::Right,
    invalid::Invalid,
    run::{Command, State},
};
use lathe_proto::error::{ErrorReason, invalid};
use lathe_store::{Db, NumberedVersion};
use tonic::Status;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("there is no {what} \"{id}\"{}", listing(what))]
    NotFound { what: &'static str, id: String },
    #[error("the run is {state}, so it cannot be told to {command}{}", remedy(*.state))]
    Refused { command: Command, state: State },
    /// Says what stands in the way, and what to do about it.
    #[error("{0}")]
    Precondition(String),
    #[error("this server needs a token; give one in LATHE_TOKEN or --token")]
    NoToken,
    #[error("the token is unknown or revoked, or has expired; ask an admin for another")]
    BadToken,
    #[error("this takes the token of {}", .0.holder())]
    Forbidden(Right),
    #[error("only the role {0} may change this route")]
    NoDeployer(String),
    #[error("only the token that started this run may delete it, or an admin's")]
    NotMaker,
    #[error("this server offers no such method; the client may be newer than it")]
    UnknownMethod,
    #[error("the project's quota of active runs is {0}; wait for one to end, or stop one")]
    TooManyRuns(u32),
    #[error(transparent)]
    Vault(#[from] lathe_vault::Error),
    #[error(transparent)]
    Store(#[from] lathe_store::Error),
    #[error("cannot use the run's lock file: {0}; the data folder must be writable and have room")]
    Lock(#[from] std::io::Error),
    #[error(transparent)]
    Queue(#[from] lathe_queue::Unavailable),
    #[error("the coordinator is shutting down")]
    ShuttingDown,
    #[error(transparent)]
    Status(#[from] Status),
}

impl Error {
    /// Blames a key of the job for a name that stands for nothing, or for more than one thing.
    pub fn about(self, key: &str) -> Self {
        match self {
            Self::NotFound { .. } => Invalid::new(key, self).into(),
            Self::Invalid(invalid) => Invalid::new(key, invalid.message).into(),
            other => other,
        }
    }
}

fn listing(what: &str) -> &'static str {
    match what {
        "run" => "; `lathe list` shows those there are",
        "route" => "; `lathe route list` shows those there are",
        "dataset" => "; `lathe dataset list` shows those there are",
        _ => "",
    }
}

fn remedy(state: State) -> &'static str {
    match state {
        State::Running => "; `lathe watch` follows it",
        State::Stopped | State::Failed => "; it can be resumed or cancelled",
        State::Cancelled => "; give its job again to start anew",
        State::Completed => "; give its job with --fresh to start anew",
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let reason = match &error {
            Error::Invalid(cause) => return invalid(cause),
            Error::Status(status) => return status.clone(),
            Error::NotFound { .. } => ErrorReason::NotFound,
            Error::Refused { .. } => ErrorReason::IllegalTransition,
            Error::Precondition(_) => ErrorReason::Precondition,
            Error::NoToken | Error::BadToken => ErrorReason::BadToken,
            Error::Forbidden(_) | Error::NoDeployer(_) | Error::NotMaker => ErrorReason::Forbidden,
            Error::UnknownMethod => ErrorReason::UnknownMethod,
            Error::TooManyRuns(_) => ErrorReason::TooManyRuns,
            Error::Vault(_) => ErrorReason::VaultFailed,
            Error::Store(lathe_store::Error::NoRun(_)) => ErrorReason::NotFound,
            Error::Store(lathe_store::Error::RowsDeleted) => ErrorReason::RowsDeleted,
            // A newer replica can take the request, so no worker may drop a paid reply over it.
            Error::Store(lathe_store::Error::Trouble(lathe_store::Trouble::TooNew { .. })) => {
                ErrorReason::StoreUnavailable
            }
            Error::Store(cause) if cause.is_transient() => ErrorReason::StoreUnavailable,
            Error::Queue(_) => ErrorReason::QueueUnavailable,
            Error::ShuttingDown => ErrorReason::ShuttingDown,
            Error::Store(_) | Error::Lock(_) => ErrorReason::StoreFailed,
        };
        reason.status(error.to_string())
    }
}

pub async fn find_version(db: &mut Db, id: &str) -> Result<NumberedVersion> {
    unique("version", id, db.find_versions(id).await?)
}

/// The one thing that an id or its prefix names.
pub fn unique<T>(what: &'static str, id: &str, mut found: Vec<T>) -> Result<T> {
    match found.pop() {
        Some(only) if found.is_empty() => Ok(only),
        Some(_) => {
            let message = format!("more than one {what} starts with \"{id}\"; give more of its id");
            Err(Invalid::new("id", message).into())
        }
        None => Err(Error::NotFound { what, id: lathe_domain::text::clip(id, 160) }),
    }
}
