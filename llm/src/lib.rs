//! Model calls: the providers' protocols, retries and rate limits.

mod client;
mod endpoint;
pub mod fault;
mod health;
pub mod http;
mod keys;
pub mod limiter;
mod observe;
mod permission;
pub mod process;
mod program;
mod protocol;
mod rejection;
mod retry;

pub use client::Client;
pub use endpoint::{Answer, Endpoint, Exchange, Gallery, Purse};
pub use http::allow_many_connections;
pub use keys::Keys;
pub use permission::Permission;
pub use rejection::Rejection;
pub use retry::CallError;
