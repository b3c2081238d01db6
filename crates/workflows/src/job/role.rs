//! The parts that a job's models play.

use lathe_domain::model::Model;

use crate::fusion::Seat;

/// Which of a job's models a task calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Task,
    Optimizer,
    Embedder,
    Seat(Seat),
}

impl Role {
    /// What the calls to `model` in this role are booked under.
    pub fn account(self, model: &Model) -> String {
        match self {
            _ if model.program.is_some() => "agent".into(),
            Self::Embedder => "embedder".into(),
            Self::Seat(seat) => seat.to_string(),
            role => role.to_string(),
        }
    }
}

/// A role is shown as its table in the job file.
impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Task => f.pad("model"),
            Self::Optimizer => f.pad("optimizer"),
            Self::Embedder => f.pad("retrieval.embedder"),
            Self::Seat(seat) => f.pad(&seat.field()),
        }
    }
}
