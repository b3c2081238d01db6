//! `lathe` as its users run it on one machine: the real binary, against a fake provider.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod abort;
mod advice;
mod agents;
mod alternatives;
mod apply;
mod bad_input;
mod batches;
mod briefing;
mod budget;
mod bundles;
mod compare;
mod control;
mod crashes;
mod diff;
mod disk;
mod eval;
mod examples;
mod exports;
mod faults;
mod folds;
mod fusion;
mod identity;
mod init;
mod judges;
mod manual;
mod pages;
mod plan;
mod proof;
mod proposals;
mod providers;
mod reflect;
mod repetitions;
mod retrieval;
mod routes;
mod rules;
mod safety;
mod scene;
mod search;
mod starts;
mod tasks;
mod terminal;
