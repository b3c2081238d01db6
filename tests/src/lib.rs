//! What the tests and benchmarks share: a fake [`provider`], a [`project`] folder to run `lathe`
//! in, a task of [`tickets`] whose every score is known, and a [`cluster`] on real [`services`].

#![allow(clippy::expect_used, clippy::panic)]

pub mod bill;
pub mod browser;
pub mod cluster;
pub mod council;
pub mod project;
pub mod provider;
pub mod services;
pub mod tickets;
pub mod wait;
pub mod web;
