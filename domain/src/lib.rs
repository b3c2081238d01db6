//! What Promptlathe knows, free of clocks, randomness and I/O.
//!
//! A [`job`] is resolved against its dataset into a [`design`]. A [`workflow`] carries the design out
//! by asking for [`task`]s, which workers perform, and [queries](workflow::query), which the
//! store answers.

pub mod access;
pub mod dataset;
pub mod design;
pub mod digest;
pub mod forecast;
pub mod fusion;
pub mod gate;
pub mod id;
pub mod invalid;
pub mod job;
pub mod ledger;
pub mod model;
pub mod money;
pub mod prompt;
pub mod run;
pub mod scoring;
pub mod search;
pub mod stats;
pub mod task;
pub mod text;
pub mod words;
pub mod workflow;

/// Milliseconds since the Unix epoch, on the database's clock.
pub type Timestamp = i64;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
