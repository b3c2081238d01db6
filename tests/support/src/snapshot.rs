//! The lists in `compatibility/`, of what users rely on. A list may grow, but never shrink.

use std::{collections::BTreeSet, env, fs, path::PathBuf};

pub fn folder() -> PathBuf {
    concat!(env!("CARGO_MANIFEST_DIR"), "/../compatibility").into()
}

/// Whether this is `make guards`.
pub fn is_renewing() -> bool {
    env::var_os("RENEW_GUARDS").is_some()
}

/// Asserts that the list of this name has just these lines, in any order.
#[track_caller]
pub fn assert_listed(name: &str, lines: impl IntoIterator<Item = String>) {
    let path = folder().join(name);
    let (listed, lines) = (fs::read_to_string(&path).unwrap_or_default(), Vec::from_iter(lines));
    let listed = BTreeSet::from_iter(listed.lines());
    let found = BTreeSet::from_iter(lines.iter().map(String::as_str));

    let gone = text(listed.difference(&found));
    assert!(gone.is_empty(), "this breaks what compatibility/{name} promises:\n{gone}");
    if is_renewing() {
        return fs::write(path, text(found.iter())).expect("to write the list");
    }
    let new = text(found.difference(&listed));
    assert!(new.is_empty(), "run `make guards`, which adds these to compatibility/{name}:\n{new}");
}

fn text<'a>(lines: impl Iterator<Item = &'a &'a str>) -> String {
    lines.map(|line| format!("{line}\n")).collect()
}
