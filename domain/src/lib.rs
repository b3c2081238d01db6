//! What Promptlathe knows, free of clocks, randomness and I/O.
//!
//! A [`job`] is resolved against its dataset into a [`plan`]. A [`workflow`] carries the plan out
//! by asking for [`task`]s, which workers perform, and [`query`]s, which the store answers.

pub mod access;
pub mod analysis;
pub mod artifact;
pub mod call;
pub mod cell;
pub mod components;
pub mod contrast;
pub mod dataset;
pub mod diff;
pub mod digest;
pub mod estimate;
pub mod evidence;
pub mod examples;
pub mod front;
pub mod fusion;
pub mod gate;
pub mod goal;
pub mod id;
pub mod image;
pub mod invalid;
pub mod job;
pub mod judge;
pub mod judgment;
pub mod ledger;
pub mod limits;
pub mod method;
pub mod metrics;
pub mod model;
pub mod number;
pub mod output;
pub mod paste;
pub mod plan;
pub mod policy;
pub mod program;
pub mod prompt;
pub mod provider;
pub mod query;
pub mod quota;
pub mod registration;
pub mod reply;
pub mod run;
pub mod scoring;
pub mod search_log;
pub mod split;
pub mod stats;
pub mod summary;
pub mod survey;
pub mod task;
pub mod template;
pub mod text;
pub mod ticket;
pub mod tool;
pub mod trace;
pub mod version;
pub mod words;
pub mod workflow;

/// Milliseconds since the Unix epoch, on the database's clock.
pub type Timestamp = i64;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
