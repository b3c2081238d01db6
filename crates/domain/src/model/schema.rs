//! JSON Schemas for replies, in the form that providers' strict modes demand.

use serde::Serialize;
use serde_json::{Map, Value, json};

pub fn string() -> Value {
    json!({"type": "string"})
}

pub fn one_of(words: &[impl Serialize]) -> Value {
    json!({"type": "string", "enum": words})
}

pub fn array(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

/// Every member is required, and no other is allowed.
pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties = Map::from_iter(members.into_iter().map(|(key, it)| (key.to_owned(), it)));
    json!({
        "type": "object",
        "properties": properties,
        "required": Vec::from_iter(properties.keys()),
        "additionalProperties": false,
    })
}
