//! A call as the provider received it.

use std::time::Instant;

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub role: &'a str,
    pub content: &'a str,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn model(&self) -> &str {
        text(&self.body["model"])
    }

    pub fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        let messages = self.body["messages"].as_array().into_iter().flatten();
        messages.map(|it| Message { role: text(&it["role"]), content: text(&it["content"]) })
    }

    /// The last message, which holds the row.
    pub fn question(&self) -> &str {
        self.messages().last().map_or("", |message| message.content)
    }

    /// All messages, one after the other.
    pub fn transcript(&self) -> String {
        self.messages().map(|message| message.content).collect::<Vec<_>>().join("\n")
    }

    /// The JSON Schema that the reply is to follow.
    pub fn schema(&self) -> Option<&Value> {
        self.body["response_format"]["json_schema"].get("schema")
    }

    /// A token for every four bytes of each message.
    pub fn input_tokens(&self) -> usize {
        self.messages().map(|message| message.content.len().div_ceil(4)).sum()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
