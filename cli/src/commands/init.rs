//! `lathe init`.

use std::path::{Path, PathBuf};

use lathe_client::{
    Notify, disk,
    guess::{Guess, Preview, Request, guess},
};
use lathe_domain::{
    invalid::listed,
    text::{clip, count, shown},
};
use serde_json::json;

use crate::{
    display,
    failure::{Exit, Failure, Result},
    global::Global,
};

#[derive(clap::Args)]
pub struct Args {
    /// A CSV, TSV, JSON, JSON Lines, Excel, Parquet or ZIP file
    data: PathBuf,
    /// The job file to write
    #[arg(long, default_value = "lathe.toml", value_name = "FILE")]
    out: PathBuf,
    /// Your present prompt: a text, or chat messages as JSON
    #[arg(long, value_name = "FILE")]
    prompt: Option<PathBuf>,
    /// The functions that the model may call, as JSON
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Replace the job file if there is one
    #[arg(long)]
    force: bool,
    /// Overrule a guess, as in dataset.expected=Team, 'dataset.inputs=["Text"]' or dataset.sheet=Data
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub fn write(request: &Request, force: bool, notify: Notify) -> Result<Guess> {
    let out = request.out.display();
    if request.out.exists() && !force {
        return Err(Failure::input(format!(
            "{out} exists; give --force to replace it, or --out FILE"
        )));
    }
    let guess = guess(request, notify)?;
    disk::write(request.out, guess.text.as_bytes())
        .map_err(|error| Failure::other(disk::unwritable(request.out, &error)))?;
    Ok(guess)
}

pub fn init(global: &Global, args: &Args) -> Result<Exit> {
    let (prompt, tools) = (args.prompt.as_deref(), args.tools.as_deref());
    let request = Request { data: &args.data, out: &args.out, prompt, tools, overrides: &args.set };
    let Guess { rows, task, expected, inputs, preview, .. } =
        write(&request, args.force, &display::log::notice)?;
    let out = args.out.display();
    if global.json {
        let path = out.to_string();
        display::json(&json!({
            "path": path,
            "rows": rows,
            "expected": expected,
            "inputs": inputs,
            "task": task,
            "preview": preview,
        }))?;
    } else {
        let is_usual = args.out == Path::new("lathe.toml");
        let job = if is_usual { String::new() } else { format!(" {out}") };
        display::print(&display::text::safe(&format!(
            "Wrote {out} for {}: the model reads {} and must answer {expected}.\n\n{}\n\n\
             If that is wrong, init again with --force and --set dataset.expected=COLUMN or \
             --set 'dataset.inputs=[\"COLUMN\"]'.\n\
             Choose a [model] in it. Then `lathe plan{job}` forecasts the cost, and \
             `lathe run{job}` starts.",
            count(rows, "row"),
            listed(&inputs),
            first_row(&preview),
        )))?;
    }
    Ok(Exit::Done)
}

/// Long messages are cut, so that the whole fits a screen.
pub fn first_row(Preview { messages, tools, expected, rule }: &Preview) -> String {
    let indented = |text: &str| clip(text, 800).replace('\n', "\n    ");
    let mut lines = vec!["The first row is sent as:".to_owned()];
    lines
        .extend(messages.iter().map(|it| format!("  {}:\n    {}", it.role, indented(&it.content))));
    lines.extend((!tools.is_empty()).then(|| format!("  with the functions {}", listed(tools))));
    lines.push(format!("It expects:\n    {}\n{rule}", indented(&shown(expected))));
    lines.join("\n")
}
