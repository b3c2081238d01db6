//! How a command ends.

use std::io;

use lathe_client::disk;
use tonic::Status;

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

impl From<lathe_client::Error> for Failure {
    fn from(error: lathe_client::Error) -> Self {
        if error.is_input { Self::input(error) } else { Self::other(error) }
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        lathe_client::Error::from(status).into()
    }
}

impl From<Failure> for tonic::Status {
    fn from(failure: Failure) -> Self {
        Self::failed_precondition(failure.message)
    }
}
