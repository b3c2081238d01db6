//! The coordinator: an [engine] that drives workflows and hands their tasks to workers, and the
//! gRPC [api] on top of it. It keeps nothing that matters in memory, so replicas are alike and any
//! may die.

mod api;
mod engine;
mod error;
mod rules;

pub use self::{
    api::{Coordinator, WorkerApi},
    engine::run_locks::RunLocks,
    rules::{Rules, Sharing},
};
