//! `lathe completions` and `lathe man`, both made from what `--help` says.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::{
    args::Args,
    display,
    failure::{Exit, Failure, Result},
    global::Global,
};

pub fn completions(shell: Shell) -> Result<Exit> {
    // Not straight to standard output, as the generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "lathe", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Exit::Done)
}

pub fn man(global: &Global, folder: &Path) -> Result<Exit> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Args::command(), folder))
        .map_err(|error| {
            Failure::input(format!("cannot write to {}: {error}", folder.display()))
        })?;
    match global.json {
        true => display::json(&json!({"path": folder.to_string_lossy()}))?,
        false => display::print(&format!("Wrote the man pages to {}.", folder.display()))?,
    }
    Ok(Exit::Done)
}
