//! The methods of a comparison: our own strategies, and optimisers of others' making.

use std::{collections::BTreeMap, fmt, str::FromStr};

use lathe_domain::{dataset::split::Part, model::program::FileDigests};
use serde::{Deserialize, Serialize};

use crate::job::Strategy;

/// What the proxy lets a reply take if the optimizer has no cap of its own.
pub const DEFAULT_OUTPUT_CAP: u32 = 16_384;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Method {
    pub name: String,
    pub approach: Approach,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approach {
    Native(Strategy),
    External(Invocation),
}

impl Method {
    /// Whether it may call the optimizer.
    pub fn rewrites(&self) -> bool {
        match &self.approach {
            Approach::Native(strategy) => strategy.needs_optimizer(),
            Approach::External(invocation) => invocation.max_requests > 0,
        }
    }

    pub(crate) fn forget_directory(&mut self) {
        if let Approach::External(invocation) = &mut self.approach {
            invocation.directory = None;
        }
    }
}

/// How an external optimiser is run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    pub command: Vec<String>,
    /// Where the command runs.
    pub directory: Option<String>,
    pub env: BTreeMap<String, String>,
    /// The user's word for the code that `files` do not cover.
    pub revision: Option<String>,
    #[serde(default, skip_serializing_if = "FileDigests::is_empty")]
    pub files: FileDigests,
    pub timeout_seconds: u32,
    /// The limit on requests to the model proxy.
    pub max_requests: u32,
    pub resume: Resume,
}

lathe_domain::words! {
    /// Whether a search takes up the state that another run's search saved under its identity.
    pub enum Resume {
        Never = "never",
        IfCompatible = "if_compatible",
        Required = "required",
    }
}

/// What an external optimiser says that it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    pub package: String,
    pub version: String,
    pub runtime: String,
}

/// How an external optimiser names a row: `train/0`, `selection/7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RowId {
    pub part: Part,
    pub position: u32,
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.part, self.position)
    }
}

impl FromStr for RowId {
    type Err = &'static str;

    fn from_str(id: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (part, position) = id.split_once('/')?;
            Some(Self { part: part.parse().ok()?, position: position.parse().ok()? })
        };
        read().ok_or("a row's id is like train/0")
    }
}

impl From<RowId> for String {
    fn from(id: RowId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for RowId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        id.parse()
    }
}

/// What some runs would have used alone: a reply that they took from the record counts as paid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub calls: u64,
    /// Those of the calls that others paid for.
    pub borrowed: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// In billionths of a dollar. Unknown if a price is.
    pub cost: Option<u64>,
    /// Tokens were estimated, or money was spent where we cannot see it.
    pub is_rough: bool,
}

impl Charge {
    pub fn exact_cost(&self) -> Option<u64> {
        self.cost.filter(|_| !self.is_rough)
    }
}

/// The task of running a method's program to its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub method: String,
    pub invocation: Invocation,
}
