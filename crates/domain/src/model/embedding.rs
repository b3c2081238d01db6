//! Embeddings, as they are asked for, recorded and kept.

use serde::{Deserialize, Serialize};

use super::{
    call::{Message, Request},
    reply::Reply,
};

/// A direction, with a signed byte for each dimension. That is a quarter of what a provider sends,
/// and changes a cosine by about a thousandth.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Embedding(#[serde(with = "hex")] pub Vec<u8>);

impl Embedding {
    pub fn new(values: &[f64]) -> Self {
        let largest = values.iter().fold(f64::MIN_POSITIVE, |most, value| value.abs().max(most));
        Self(values.iter().map(|value| (value / largest * 127.0).round() as i8 as u8).collect())
    }

    pub fn values(&self) -> impl Iterator<Item = i8> {
        self.0.iter().map(|&byte| byte as i8)
    }
}

impl Request {
    pub fn to_embed(texts: impl IntoIterator<Item = String>) -> Self {
        // Providers refuse an empty text.
        let message = |text: String| Message::user(if text.is_empty() { "-".into() } else { text });
        Self { messages: texts.into_iter().map(message).collect(), embeds: true, ..Self::default() }
    }
}

impl Reply {
    /// As a text, so that it is recorded and recalled like any other reply.
    pub fn of_embeddings(embeddings: &[Embedding]) -> Self {
        Self { text: crate::digest::to_json(&embeddings).to_string(), ..Self::default() }
    }

    pub fn embeddings(&self) -> Vec<Embedding> {
        serde_json::from_str(&self.text).unwrap_or_default()
    }
}
