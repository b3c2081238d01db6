//! `make fuzz`: our own parsers under libFuzzer. The variable `PARSER` says which.
//!
//! Built in the usual way, it gives that parser the files that it is given, to repeat a finding.

#![cfg_attr(fuzzing, no_main)]
#![allow(clippy::expect_used)]

mod parsers;

use std::{env, sync::LazyLock};

use crate::parsers::{ALL, Parser};

static CHOSEN: LazyLock<Parser> = LazyLock::new(|| {
    let chosen = ALL.iter().find(|(name, _)| env::var("PARSER").is_ok_and(|it| it == *name));
    chosen.expect("the name of a folder of tests/fuzz/seeds in PARSER").1
});

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    CHOSEN(bytes);
});

#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    for path in env::args().skip(1) {
        println!("{path}: {}", if CHOSEN(&std::fs::read(&path)?) { "read" } else { "refused" });
    }
    Ok(())
}

/// A seed that is refused at once would lead the fuzzer nowhere.
#[test]
fn every_parser_reads_its_seeds() {
    for (name, parser) in ALL {
        let folder = format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
        for seed in std::fs::read_dir(folder).expect("a folder of seeds") {
            let path = seed.expect("a seed").path();
            assert!(parser(&std::fs::read(&path).expect("its bytes")), "{}", path.display());
        }
    }
}
