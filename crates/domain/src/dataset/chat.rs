//! Conversations in a row, as fine-tuning files and evaluation sets hold them.

use serde_json::{Value, json};

use super::{items, literal};
use crate::text::{fold, shown};

/// A message's role in OpenAI's words, if it is a message. ShareGPT's words are known too.
pub fn role(message: &Value) -> Option<&'static str> {
    match message.get("role").or(message.get("from"))?.as_str().map(fold)?.as_str() {
        "system" | "developer" => Some("system"),
        "user" | "human" => Some("user"),
        "assistant" | "gpt" | "model" => Some("assistant"),
        "tool" | "function" => Some("tool"),
        _ => None,
    }
}

/// A text, or a list of parts.
pub fn content(message: &Value) -> &Value {
    message.get("content").unwrap_or(&message["value"])
}

/// What a message says, without any parts that are not text.
pub fn text(message: &Value) -> String {
    let parts = items(content(message)).iter().map(|part| part.get("text").unwrap_or(part));
    Vec::from_iter(parts.filter(|part| !part.is_object()).map(shown)).join("\n")
}

/// The image's URL of each part that is not text, or null where it has none.
pub fn image_urls(message: &Value) -> impl Iterator<Item = &Value> {
    let parts =
        items(content(message)).iter().filter(|it| it.is_object() && it.get("text").is_none());
    parts.map(|part| part["image_url"].get("url").unwrap_or(&part["image_url"]))
}

/// The messages of a value that is a conversation.
pub fn messages(value: &Value) -> Option<Vec<Value>> {
    let list = value.as_str().map_or_else(|| Some(value.clone()), literal::parse)?;
    let Value::Array(messages) = list else { return None };
    is_conversation(&messages).then_some(messages)
}

fn is_conversation(messages: &[Value]) -> bool {
    !messages.is_empty() && messages.iter().all(|message| role(message).is_some())
}

/// The parts of a conversation that a path can name: `prompt` is all before the assistant's last
/// turn, `completion` what that turn says, and `tool_calls` what it calls. Since they are paths, a
/// row's answer is kept from prompts, agents and keys by the same means as any other column.
pub(super) fn part(messages: &[Value], name: &str) -> Option<Value> {
    if !["prompt", "completion", "tool_calls"].contains(&name) || !is_conversation(messages) {
        return None;
    }
    let last = messages.iter().rposition(|message| role(message) == Some("assistant"));
    // A conversation that ends with the user has no answer yet.
    let last = last.filter(|&at| messages[at..].iter().all(|later| role(later) != Some("user")));
    let Some(last) = last else {
        return Some(if name == "prompt" { messages.into() } else { Value::Null });
    };
    Some(match name {
        "prompt" => messages[..last].into(),
        "completion" => text(&messages[last]).into(),
        _ => calls(&messages[last]).iter().filter_map(call).collect(),
    })
}

/// What a value says or calls, if it is a conversation of just one turn of the assistant's.
pub(super) fn lone_reply(value: &Value) -> Option<Value> {
    let messages = items(value);
    let [reply] = messages else { return None };
    let name = if calls(reply).is_empty() { "completion" } else { "tool_calls" };
    part(messages, name).filter(|answer| !answer.is_null())
}

/// The tool calls of an assistant's message.
pub fn calls(message: &Value) -> &[Value] {
    let calls = message.get("tool_calls").or(message.get("function_call"));
    calls.filter(|calls| !calls.is_null()).map_or(&[], items)
}

/// A tool call in any provider's shape, as its `name` and, if it gives them, its `arguments`.
pub fn call(call: &Value) -> Option<Value> {
    let call = call.get("function").filter(|inner| inner.is_object()).unwrap_or(call);
    let mut plain = json!({"name": call.get("name")?.as_str()?});
    let keys = ["arguments", "args", "input", "parameters"];
    if let Some(arguments) = keys.iter().find_map(|key| call.get(key)) {
        plain["arguments"] =
            arguments.as_str().and_then(literal::parse).unwrap_or(arguments.clone());
    }
    Some(plain)
}
