//! What OpenAI's two protocols have in common.

use lathe_domain::model::{adaptation::Adaptation, tool::ToolResult};
use serde_json::{Value, json};

use super::{Draft, schema::can_be_strict};

pub enum Format {
    /// The members that describe it.
    Schema(Value),
    AnyJson,
}

impl Draft<'_> {
    /// The members that both protocols spell alike.
    pub(super) fn common_body(&self) -> Value {
        let mut body = json!({"model": self.model.name});
        if let Some(temperature) = self.temperature() {
            body["temperature"] = json!(temperature);
        }
        if let Some(key) = self.cache_key() {
            body["prompt_cache_key"] = json!(key);
        }
        if self.caches_explicitly() {
            body["prompt_cache_options"] = json!({"mode": "explicit"});
        }
        // OpenRouter would otherwise choose an upstream that drops the schema without a word.
        let is_open = || {
            self.model
                .extra_body
                .get("provider")
                .is_none_or(|routing| routing["require_parameters"].is_null())
        };
        if self.schema().is_some() && self.is_for("openrouter.ai") && is_open() {
            body["provider"] = json!({"require_parameters": true});
        }
        body
    }

    pub(super) fn format(&self) -> Option<Format> {
        match self.schema() {
            Some(schema) => Some(Format::Schema(
                json!({"name": "answer", "strict": can_be_strict(schema), "schema": schema}),
            )),
            None if self.is_adapted(Adaptation::NoJsonMode) => None,
            None => self.request.schema.as_ref().map(|_| Format::AnyJson),
        }
    }

    pub(super) fn is_for(&self, host: &str) -> bool {
        let address = self.model.url.split_once("://").map(|(_, address)| address);
        address.and_then(|address| address.split('/').next()) == Some(host)
    }
}

/// The member that marks a part as the end of the prefix to cache.
pub fn breakpoint() -> (&'static str, Value) {
    ("prompt_cache_breakpoint", json!({"mode": "explicit"}))
}

pub fn tool_output(result: &ToolResult) -> String {
    result.clone().unwrap_or_else(|error| format!("Error: {error}"))
}
