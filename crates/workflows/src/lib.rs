//! What a user can ask for, and how it is carried out. No clock, randomness or I/O.
//!
//! A [`job`] is resolved against its rows into a [`design`], from which [`start`] makes a
//! [`workflow`]. That asks for [`task`]s, which workers perform, and [queries](query),
//! which the store answers.

pub mod batch;
pub mod design;
pub mod forecast;
pub mod fusion;
pub mod job;
pub mod policy;
pub mod query;
pub mod search;
pub mod slice;
pub mod start;
pub mod task;
#[cfg(test)]
mod testing;
pub mod workflow;
