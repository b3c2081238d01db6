//! The user's own code in a model's place: an agent to measure, or a judge. It is limited,
//! metered and recorded as a model is, and differs only in what it is sent and gives back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The files that a command names, each with a digest of what it holds.
pub type FileDigests = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The executable and its arguments. With none, requests are posted to the model's URL.
    pub command: Vec<String>,
    /// The user's word for the code that `files` do not cover.
    pub revision: String,
    #[serde(default, skip_serializing_if = "FileDigests::is_empty")]
    pub files: FileDigests,
    pub expect_usage: ExpectUsage,
    /// The program's reply is the `output` member of its answer, as an agent's is, and not all of
    /// it.
    pub must_wrap_output: bool,
    /// A process answers one line after another, and is not started for each call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_persistent: bool,
    /// Stands for the model that an agent calls through the proxy, on which its answers depend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<Uuid>,
}

crate::words! {
    /// What to do about an answer that reports neither tokens nor cost.
    pub enum ExpectUsage {
        Off = "off",
        Warn = "warn",
        Assert = "assert",
    }
}
