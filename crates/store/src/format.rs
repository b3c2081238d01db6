//! The formats that this version can read.

use crate::{Result, Trouble};

/// The nth script takes a database to format n. A released script never changes.
pub const SCRIPTS: &[&str] =
    &[include_str!("../migrations/1.sql"), include_str!("../migrations/2.sql")];
pub const KNOWN: u32 = SCRIPTS.len() as u32;

pub fn check_format(found: u32) -> Result<()> {
    if found > KNOWN { Err(Trouble::TooNew { found, known: KNOWN }.into()) } else { Ok(()) }
}

#[test]
fn every_file_is_a_script() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/migrations");
    let files = (1..).map_while(|n| std::fs::read_to_string(format!("{folder}/{n}.sql")).ok());
    assert!(files.eq(SCRIPTS.iter().copied()), "add the new file to SCRIPTS");
}
