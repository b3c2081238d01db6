//! What an operator sees of a process: its [`metrics`], its [`logs`] as JSON, and the [`spans`]
//! that follow a run from process to process.

pub mod export;
pub mod logs;
pub mod metrics;
pub mod rpc;
mod series;
pub mod spans;
