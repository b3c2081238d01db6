//! `lathe` as its users run it on one machine: the real binary, against a fake provider.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod providers;
mod reflect;
mod scene;
