//! How a command ends.

use std::io;

use lathe_proto::error::{ErrorReason, as_invalid};
use tonic::{Code, Status};

use crate::{disk, display};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    GoalUnmet = 3,
    Stopped = 4,
    Interrupted = 130,
}

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

impl Failure {
    /// Something that the user gave is wrong, and nothing has been spent.
    pub fn input(message: impl ToString) -> Self {
        Self { exit: Exit::BadInput, message: message.to_string() }
    }

    pub fn other(message: impl ToString) -> Self {
        Self { exit: Exit::Failed, message: message.to_string() }
    }

    pub fn report(self) -> Exit {
        if !self.message.is_empty() {
            display::log::error(&self.message);
        }
        self.exit
    }
}

impl From<Status> for Failure {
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

/// From writing to standard output. A reader that has seen enough, like `head`, is no error.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self { exit: Exit::Done, message: String::new() },
            _ if disk::is_full(&error) => {
                Self::other(format!("the output is cut short: {}", disk::explain(&error)))
            }
            _ => Self::other(format!("cannot write the output: {error}")),
        }
    }
}
