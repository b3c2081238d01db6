//! A disk that fills, and a data folder that is read-only, damaged or from a later version.

mod full;
mod unusable;

use lathe_tests::project::Output;

/// Asserts that the command has failed, and has given this cause and remedy once.
#[track_caller]
fn assert_fails(output: Output, cause: &str, remedy: &str) {
    let output = output.exits(1).says(remedy);
    assert_eq!(output.stderr.matches(cause).count(), 1, "{output}");
}
