//! Model calls: the provider's protocol, retries and rate limits.

mod client;
mod fault;
mod health;
mod http;
pub mod limiter;
mod openai;
mod permission;

pub use client::{Answer, CallError, Client, Endpoint, Exchange};
pub use permission::Permission;
