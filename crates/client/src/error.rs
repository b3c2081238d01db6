//! What a client has to tell its user.

use lathe_proto::error::{ErrorReason, as_invalid};
use tonic::{Code, Status};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    /// Something that the user gave is wrong, and nothing has been spent.
    pub is_input: bool,
}

/// Something to say on the way, which stops nothing.
pub enum Notice {
    Note(String),
    Warning(String),
}

pub type Notify<'a> = &'a (dyn Fn(Notice) + Sync);

impl Error {
    pub fn input(message: impl ToString) -> Self {
        Self { message: message.to_string(), is_input: true }
    }

    pub fn other(message: impl ToString) -> Self {
        Self { message: message.to_string(), is_input: false }
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        match status.code() {
            Code::InvalidArgument | Code::NotFound | Code::FailedPrecondition => {
                Self::input(as_invalid(&status).map_or(status.message().into(), |it| it.message))
            }
            Code::Unauthenticated | Code::PermissionDenied | Code::ResourceExhausted => {
                Self::input(status.message())
            }
            // What gRPC makes of an HTTP 404.
            Code::Unimplemented if !ErrorReason::UnknownMethod.is_of(&status) => Self::input(
                "--server: no coordinator is at this address; give the one that it logs as its \
                 control plane, not that of its pages",
            ),
            _ => Self::other(status.message()),
        }
    }
}

/// Gathers notices, for an answer that carries them.
#[derive(Default)]
pub struct Notices(parking_lot::Mutex<Vec<String>>);

impl Notices {
    pub fn add(&self, (Notice::Note(text) | Notice::Warning(text)): Notice) {
        self.0.lock().push(text);
    }

    /// `None` if there were none.
    pub fn all(self) -> Option<Vec<String>> {
        Some(self.0.into_inner()).filter(|all| !all.is_empty())
    }
}
