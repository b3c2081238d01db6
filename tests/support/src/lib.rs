//! What the tests and benchmarks share: a fake [`provider`], a [`project`] folder to run `lathe`
//! in, a task of [`tickets`] whose every score is known, a [`cluster`] on real [`services`], and
//! the [`rehearsal`] of a search in memory.

#![allow(clippy::expect_used, clippy::panic)]

pub mod bill;
pub mod browser;
pub mod caller;
pub mod cluster;
pub mod council;
pub mod form;
pub mod manual;
pub mod project;
pub mod provider;
pub mod rehearsal;
pub mod services;
pub mod snapshot;
pub mod source;
pub mod tap;
pub mod tickets;
pub mod vendors;
pub mod wait;
pub mod web;
