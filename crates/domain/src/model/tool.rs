//! The tools that a model is offered, and its use of them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::to_json;

/// The part of a request that concerns tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Tooling {
    pub offered: Vec<Tool>,
    /// The turns that follow the request's messages.
    pub turns: Vec<Turn>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// A reply that called tools, and what each call gave.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Turn {
    pub said: String,
    /// The reply's [own](super::reply::Reply::verbatim).
    #[serde(skip_serializing_if = "Value::is_null")]
    pub verbatim: Value,
    pub uses: Vec<(ToolCall, ToolResult)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The arguments as the model wrote them, which need not be JSON.
    pub arguments: String,
    /// What the provider wants back with this call, untouched: Gemini's thought signature.
    pub seal: Value,
}

/// An error is shown to the model too, which may then try again.
pub type ToolResult = Result<String, String>;

impl Tooling {
    /// The tools and turns as JSON, or nothing if there are no tools.
    pub fn text(&self) -> String {
        if self.offered.is_empty() { String::new() } else { to_json(self).to_string() }
    }
}
