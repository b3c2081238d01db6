//! What users read. Results go to standard output; progress and logs go to standard error.

mod alternatives;
mod comparison;
mod diff;
mod experiment;
mod fusion;
pub mod gates;
mod listing;
pub mod log;
pub mod markdown;
mod optimization;
pub mod plan;
pub mod progress;
mod rounds;
pub mod route;
mod spending;
pub mod summary;
pub mod text;

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
};

use lathe_domain::text::short;
use lathe_proto::v1;
use serde::Serialize;

use crate::{
    failure::{Failure, Result},
    global::Global,
};

/// For a run that has just been followed or commanded.
pub fn run(global: &Global, run: &v1::Run) -> Result<()> {
    if !global.json {
        let Some(v1::run::Details::Fusion(fusion)) = &run.details else {
            return print(&summary::of(global, run, false));
        };
        run.warnings.iter().for_each(|warning| log::warning(warning));
        // The answer alone goes to standard output, so that it can be piped on.
        let printed = fusion.answer.iter().try_for_each(|answer| line(&mut io::stdout(), answer));
        log::line(&summary::of(global, &v1::Run { warnings: Vec::new(), ..run.clone() }, false));
        return printed;
    }
    // A program may read only the exit status, and its user only standard error.
    run.warnings.iter().for_each(|warning| log::warning(warning));
    if let Some(message) = &run.message {
        log::error(message);
    }
    json(run)
}

pub fn applied(global: &Global, run: &v1::Run, out: &Path) -> Result<()> {
    run.warnings.iter().for_each(|warning| log::warning(warning));
    if global.json {
        return json(run);
    }
    let written =
        format!("Wrote {} (run {}).", text::inline(&out.to_string_lossy()), short(&run.id));
    print(&Vec::from_iter([written].into_iter().chain(spending::totals(run))).join("\n"))
}

/// With its rounds and children too.
pub fn run_in_full(global: &Global, run: &v1::Run) -> Result<()> {
    if global.json { json(run) } else { print(&summary::of(global, run, true)) }
}

pub fn runs(global: &Global, runs: &[v1::Run]) -> Result<()> {
    if global.json { json(&runs) } else { print(&listing::of(runs)) }
}

pub fn segments(global: &Global, column: &str, segments: &[v1::Segment]) -> Result<()> {
    if global.json {
        json(&segments)
    } else {
        print(&experiment::segments(column, segments).join("\n"))
    }
}

/// JSON need only escape the controls below a space, but terminals obey those from DEL on too.
pub fn json(value: &impl Serialize) -> Result<()> {
    let mut escaped = String::new();
    for letter in serde_json::to_string_pretty(value).map_err(Failure::other)?.chars() {
        match letter {
            '\u{7f}'..='\u{9f}' => escaped += &format!("\\u{:04x}", u32::from(letter)),
            _ => escaped.push(letter),
        }
    }
    print(&escaped)
}

pub fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// A file or a pipe gets the text exactly, and a terminal gets nothing that it would obey.
pub fn line(out: &mut impl Write, text: &str) -> Result<()> {
    static IS_TERMINAL: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| io::stdout().is_terminal());
    Ok(writeln!(out, "{}", if *IS_TERMINAL { text::safe(text) } else { text.into() })?)
}
