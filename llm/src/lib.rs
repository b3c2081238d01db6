//! Model calls: the provider's protocol, retries and rate limits.

pub mod limiter;
