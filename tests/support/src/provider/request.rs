//! A call as the provider received it, read in the same way whichever protocol it came in.

use std::{sync::OnceLock, time::Instant};

use axum::http::{HeaderMap, Uri};
use serde_json::Value;

#[derive(Debug)]
pub struct Request {
    /// Its place in the order of arrival, from 1.
    pub number: usize,
    pub arrived: Instant,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Value,
    /// Each message's role and text.
    messages: OnceLock<Vec<(String, String)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub role: &'a str,
    pub content: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Chat,
    Responses,
    Anthropic,
}

impl Request {
    pub fn new(number: usize, uri: Uri, headers: HeaderMap, body: Value) -> Self {
        Self { number, arrived: Instant::now(), uri, headers, body, messages: OnceLock::new() }
    }

    pub fn protocol(&self) -> Protocol {
        match self.uri.path().rsplit('/').next() {
            Some("responses") => Protocol::Responses,
            Some("messages") => Protocol::Anthropic,
            _ => Protocol::Chat,
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn is_batched(&self) -> bool {
        self.headers.contains_key(super::batches::HEADER)
    }

    pub fn model(&self) -> &str {
        text(&self.body["model"])
    }

    /// The protocol's own list of what has been said.
    pub fn items(&self) -> &[Value] {
        list(self.body.get("input").unwrap_or(&self.body["messages"]))
    }

    /// As chat has them: the system's first, and each tool's result as a message of its own.
    pub fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        let messages = self.messages.get_or_init(|| {
            let system = self.body.get("system").map(|system| ("system".into(), joined(system)));
            system.into_iter().chain(self.items().iter().flat_map(messages_in)).collect()
        });
        messages.iter().map(|(role, content)| Message { role, content })
    }

    /// The last message, which holds the row.
    pub fn question(&self) -> &str {
        self.messages().last().map_or("", |message| message.content)
    }

    /// All messages, one after the other.
    pub fn transcript(&self) -> String {
        self.messages().map(|message| message.content).collect::<Vec<_>>().join("\n")
    }

    /// Whether it holds no row, and only asks if the server takes its parameters.
    pub fn is_probe(&self) -> bool {
        self.question().ends_with("the shortest json object that you may.")
    }

    /// What it says of the reply's form, be that a schema or only that it is to be JSON.
    pub fn format(&self) -> Option<&Value> {
        let places = ["/response_format", "/text/format", "/output_config/format"];
        places.into_iter().find_map(|place| self.body.pointer(place))
    }

    /// The JSON Schema that the reply is to follow.
    pub fn schema(&self) -> Option<&Value> {
        let format = self.format()?;
        format.get("json_schema").unwrap_or(format).get("schema")
    }

    pub fn output_cap(&self) -> Option<u64> {
        let names = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
        names.into_iter().find_map(|name| self.body[name].as_u64())
    }

    pub fn effort(&self) -> Option<&str> {
        let places = ["/reasoning_effort", "/reasoning/effort", "/output_config/effort"];
        let effort = places.into_iter().find_map(|place| self.body.pointer(place)?.as_str());
        effort.or((self.body["thinking"]["type"] == "disabled").then_some("none"))
    }

    /// A token for every four bytes of each message.
    pub fn input_tokens(&self) -> usize {
        self.messages().map(|message| message.content.len().div_ceil(4)).sum()
    }
}

fn messages_in(item: &Value) -> Vec<(String, String)> {
    let results = list(&item["content"]).iter().filter(|block| block["type"] == "tool_result");
    let results = results.map(|block| &block["content"]).chain(item.get("output"));
    let results: Vec<_> = results.map(|result| ("tool".into(), joined(result))).collect();
    match item["role"].as_str().filter(|_| results.is_empty()) {
        Some(role) => vec![(role.into(), joined(&item["content"]))],
        None => results,
    }
}

/// The text of a string, or of a list of parts.
fn joined(content: &Value) -> String {
    list(content).iter().map(|part| &part["text"]).chain([content]).map(text).collect()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
