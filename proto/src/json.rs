//! How some fields of the generated types appear in the command line's JSON.

use prost_types::Timestamp;
use serde::{Serialize, Serializer, ser::Error};
use serde_json::Value;

use crate::word::Word;

pub fn word<W: Word, S: Serializer>(number: &i32, serializer: S) -> Result<S::Ok, S::Error> {
    W::try_from(*number).ok().and_then(W::word).serialize(serializer)
}

/// RFC 3339.
pub fn time<S: Serializer>(time: &Option<Timestamp>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.to_string()).serialize(serializer)
}

/// A string that holds JSON appears as that JSON.
pub fn embedded<S: Serializer>(json: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<Value>(json).map_err(S::Error::custom)?.serialize(serializer)
}

pub fn embedded_if_any<S: Serializer>(
    json: &Option<String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    embedded(json.as_deref().unwrap_or("null"), serializer)
}
