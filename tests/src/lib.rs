//! What the tests and benchmarks share: a fake [`provider`], a [`project`] folder to run `lathe`
//! in, a task of [`tickets`] whose every score is known, and real [`services`].

#![allow(clippy::expect_used, clippy::panic)]

pub mod project;
pub mod provider;
pub mod services;
pub mod tickets;
pub mod wait;
