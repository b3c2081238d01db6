//! Tests that hold the manual to the parsers of the command line and of the job file. Those that
//! run it are in `tests/embedded/manual`.

mod commands;
mod job;
