//! A text that a run keeps beside its state, which is rewritten on every event and must stay small.

use lathe_domain::{
    digest::{sha256, to_json},
    id::RunId,
};
use serde::{Deserialize, Serialize};

/// The first that a run keeps under a name stands, so a step may be repeated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifact {
    /// A relative path, of our own making.
    pub name: String,
    pub text: String,
}

/// An artifact on its way from a worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deposit {
    pub run: RunId,
    pub artifact: Artifact,
    /// What it shows that the run's user should know.
    pub warning: Option<String>,
}

impl Artifact {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    pub fn json(name: impl Into<String>, value: &impl Serialize) -> Self {
        Self::new(name, format!("{:#}\n", to_json(value)))
    }

    pub fn sha256(&self) -> String {
        sha256(&self.text)
    }
}
