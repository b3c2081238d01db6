//! How a ticket is written in a message.

use lapin::BasicProperties;
use lathe_domain::ticket::Ticket;
use serde::Deserialize;
use serde_json::json;

/// Raise it for any change that an older worker would misread.
const VERSION: u32 = 1;
const PERSISTENT: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it has format version {0}, and this build reads {VERSION}")]
    Version(u32),
    /// The cause is left out because it would quote the message.
    #[error("it is not a ticket")]
    Malformed,
}

pub fn properties() -> BasicProperties {
    BasicProperties::default()
        .with_content_type("application/json".into())
        .with_delivery_mode(PERSISTENT)
}

pub fn encode(ticket: Ticket) -> String {
    json!({ "version": VERSION, "ticket": ticket }).to_string()
}

pub fn decode(body: &[u8]) -> Result<Ticket, Unreadable> {
    #[derive(Deserialize)]
    struct Message {
        version: u32,
        #[serde(default)]
        ticket: serde_json::Value,
    }

    match serde_json::from_slice(body).map_err(|_| Unreadable::Malformed)? {
        Message { version: VERSION, ticket } => {
            serde_json::from_value(ticket).map_err(|_| Unreadable::Malformed)
        }
        Message { version, .. } => Err(Unreadable::Version(version)),
    }
}
