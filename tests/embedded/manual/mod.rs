//! The manual, held to the product. The checks that need the program's insides are in
//! `cli/src/manual.rs`, and that of the metrics is among the cluster's tests.

mod api;
mod links;
mod models;
mod names;
mod walk;
