//! The tools that a model is offered, and its use of them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    dataset::{chat, is_empty, items, literal},
    digest::to_json,
    text::shown,
};

/// The part of a request that concerns tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Tooling {
    pub offered: Vec<Tool>,
    /// The turns that follow the request's messages.
    pub turns: Vec<Turn>,
    /// The tools are the task itself, so a server that refuses them is not asked without.
    #[serde(skip)]
    pub is_the_task: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// A reply that called tools, and what each call gave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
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

impl Tool {
    /// The functions of a list in OpenAI's, Anthropic's or MCP's shape, which may be text.
    pub fn all_in(value: &Value) -> Result<Vec<Self>, String> {
        let parsed = value.as_str().and_then(literal::parse);
        let value = parsed.as_ref().unwrap_or(value);
        let tool = |tool: &Value| {
            let tool = tool.get("function").unwrap_or(tool);
            let schema =
                ["parameters", "input_schema", "inputSchema"].iter().find_map(|key| tool.get(key));
            Some(Self {
                name: tool["name"].as_str()?.into(),
                description: shown(&tool["description"]).into(),
                parameters: schema.cloned().unwrap_or(json!({"type": "object", "properties": {}})),
            })
        };
        let tools =
            items(value.get("tools").unwrap_or(value)).iter().filter(|tool| !is_empty(tool));
        let remedy =
            "give a JSON list of functions, each with its name, description and parameters";
        tools.map(tool).collect::<Option<_>>().ok_or(remedy.into())
    }
}

/// The answer of a model that had tools, in the shape of a chat message.
pub fn answer(text: &str, calls: &[ToolCall]) -> Value {
    let call =
        |call: &ToolCall| chat::call(&json!({"name": call.name, "arguments": call.arguments}));
    json!({"tool_calls": Vec::from_iter(calls.iter().filter_map(call)), "content": text})
}

/// The calls of such an [`answer`].
pub fn calls_in(answer: &Value) -> Option<&[Value]> {
    answer.get("tool_calls")?.as_array().map(Vec::as_slice)
}

/// The text of such an [`answer`], if it calls nothing.
pub fn text_only(answer: &Value) -> Option<&str> {
    answer["content"].as_str().filter(|_| calls_in(answer).is_some_and(<[_]>::is_empty))
}

impl Tooling {
    /// The tools as a JSON list, if there are any.
    pub fn to_json(&self) -> Option<String> {
        (!self.offered.is_empty()).then(|| json!(self.offered).to_string())
    }

    /// The tools and turns as JSON, or nothing if there are no tools.
    pub fn text(&self) -> String {
        if self.offered.is_empty() { String::new() } else { to_json(self).to_string() }
    }
}
