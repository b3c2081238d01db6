//! Model calls: the providers' protocols, retries and rate limits.

mod client;
mod endpoint;
mod fault;
mod health;
mod http;
mod keys;
pub mod limiter;
mod observe;
mod permission;
pub mod process;
mod program;
mod protocol;
mod retry;

pub use client::Client;
pub use endpoint::{Answer, Endpoint, Exchange, Gallery, Meter};
pub use keys::Keys;
pub use permission::Permission;
pub use retry::CallError;
