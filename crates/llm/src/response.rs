//! What a server answered.

use lathe_domain::text::without_half_characters;
use reqwest::header::HeaderMap;
use serde_json::Value;

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Null if the body is not JSON. A reply that was cut off within a character is still a reply.
    pub fn json(&self) -> Value {
        let text = String::from_utf8_lossy(&self.body);
        serde_json::from_str(&without_half_characters(&text)).unwrap_or_default()
    }
}
