//! What the tools give back, sized for a model's context.

use lathe_domain::text::clip;
use lathe_proto::v1::{self, run::Details};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

use crate::failure::Result;

/// The most characters of one text, which is about 3,000 tokens.
pub const MAX_CHARS: usize = 12_000;

pub type Answer = CallToolResult;

/// A failure is the tool's and not the protocol's, so that the model reads it and can mend its call.
pub fn answer(result: Result<Value>) -> Answer {
    match result {
        Ok(value) => CallToolResult::structured(fitted(value)),
        Err(failure) => {
            CallToolResult::error(vec![ContentBlock::text(clip(&failure.message, MAX_CHARS))])
        }
    }
}

/// With no nulls, and no text longer than [`MAX_CHARS`].
fn fitted(value: Value) -> Value {
    match value {
        Value::String(text) => clip(&text, MAX_CHARS).into(),
        Value::Array(items) => items.into_iter().map(fitted).collect(),
        Value::Object(members) => {
            let set = members.into_iter().filter(|(_, member)| !member.is_null());
            set.map(|(name, member)| (name, fitted(member))).collect()
        }
        other => other,
    }
}

/// A run in a line. The whole of one would take thousands of tokens.
pub fn brief(run: &v1::Run) -> Value {
    let mut whole = json!(run);
    let mut brief = Value::from_iter(
        ["id", "name", "kind", "state", "reason"].map(|it| (it, whole[it].take())),
    );
    let usage = run.usage.unwrap_or_default();
    (brief["calls"], brief["cost_usd"]) = (json!(usage.calls), json!(usage.cost_usd));
    match &run.details {
        Some(Details::Optimization(search)) if search.test.is_some() => {
            let figures = ["verdict", "baseline", "best", "gain", "low", "high", "rows"];
            brief["test"] = Value::from_iter(figures.map(|it| (it, whole["test"][it].take())));
        }
        Some(Details::Experiment(_)) => brief["score"] = whole["metrics"]["score"].take(),
        _ => {}
    }
    brief
}

pub fn next_page(token: String) -> Option<String> {
    Some(token).filter(|token| !token.is_empty())
}
