//! `lathe init`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lathe_client::guess::{Guess, guess};
use lathe_domain::{invalid::listed, text::count};
use serde_json::json;

use crate::{
    display,
    failure::{Exit, Failure, Result},
    global::Global,
};

#[derive(clap::Args)]
pub struct Args {
    /// A CSV, TSV, JSON, JSON Lines, Excel or Parquet file
    data: PathBuf,
    /// The job file to write
    #[arg(long, default_value = "lathe.toml", value_name = "FILE")]
    out: PathBuf,
    /// Replace the job file if there is one
    #[arg(long)]
    force: bool,
    /// Overrule a guess, as in dataset.expected=Team, 'dataset.inputs=["Text"]' or dataset.sheet=Data
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub fn init(global: &Global, args: &Args) -> Result<Exit> {
    let out = args.out.display();
    if args.out.exists() && !args.force {
        return Err(Failure::input(format!(
            "{out} exists; give --force to replace it, or --out FILE"
        )));
    }
    let Guess { text, rows, expected, inputs } =
        guess(&args.data, &args.out, &args.set, &display::log::notice)?;
    fs::write(&args.out, text)
        .map_err(|error| Failure::other(format!("cannot write {out}: {error}")))?;

    if global.json {
        let path = out.to_string();
        display::json(
            &json!({"path": path, "rows": rows, "expected": expected, "inputs": inputs}),
        )?;
    } else {
        let is_usual = args.out == Path::new("lathe.toml");
        let job = if is_usual { String::new() } else { format!(" {out}") };
        display::print(&display::text::safe(&format!(
            "Wrote {out} for {}: the model reads {} and must answer \"{expected}\".\n\
             If that is wrong, init again with --force and --set dataset.expected=COLUMN or \
             --set 'dataset.inputs=[\"COLUMN\"]'.\n\
             Choose a [model] in it. Then `lathe plan{job}` forecasts the cost, and \
             `lathe run{job}` starts.",
            count(rows, "row"),
            listed(&inputs),
        )))?;
    }
    Ok(Exit::Done)
}
