//! Model calls: the providers' protocols, retries and rate limits.

pub mod batch;
mod client;
mod endpoint;
pub mod fault;
mod health;
pub mod http;
mod keys;
pub mod limiter;
mod observe;
mod open_files;
mod permission;
pub mod process;
mod program;
mod protocol;
mod rejection;
mod residents;
mod response;
mod retry;

pub use client::Client;
pub use endpoint::{Answer, BudgetGuard, Endpoint, Exchange, ImageSource};
pub use keys::Keys;
pub use open_files::allow_many_connections;
pub use permission::Permission;
pub use protocol::first_body;
pub use rejection::Rejection;
pub use response::Response;
pub use retry::CallError;
