//! What Promptlathe knows, free of clocks, randomness and I/O.
//!
//! A [`version`] sends a [`prompt`], filled with a row of a [`dataset`], to a [`model`]. [`scoring`]
//! grades the reply, [`stats`] and [`gate`] say what the grades show, and [`ledger`] keeps the budget.

pub mod access;
pub mod bundle;
pub mod dataset;
pub mod digest;
pub mod gate;
pub mod id;
pub mod invalid;
pub mod ledger;
pub mod model;
pub mod money;
pub mod pool;
pub mod prompt;
pub mod route;
pub mod run;
pub mod scoring;
pub mod seen;
pub mod stats;
pub mod summary;
pub mod text;
pub mod ticket;
pub mod trace;
pub mod version;
pub mod words;

/// Milliseconds since the Unix epoch, on the database's clock.
pub type Timestamp = i64;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
