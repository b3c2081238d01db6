//! The parts that a job's models play.

use lathe_domain::model::Model;

use crate::fusion::Seat;

/// Which of a job's models a task calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Task,
    Alternative(usize),
    Optimizer,
    Embedder,
    /// The model that an agent calls through the proxy.
    AgentModel,
    Seat(Seat),
}

impl Role {
    /// The task model, or the alternative to it with this index.
    pub fn answering(alternative: Option<usize>) -> Self {
        alternative.map_or(Self::Task, Self::Alternative)
    }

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
            Self::Task | Self::AgentModel => f.pad("model"),
            Self::Alternative(index) => f.pad(&format!("alternative[{index}]")),
            Self::Optimizer => f.pad("optimizer"),
            Self::Embedder => f.pad("retrieval.embedder"),
            Self::Seat(seat) => f.pad(&seat.field()),
        }
    }
}
