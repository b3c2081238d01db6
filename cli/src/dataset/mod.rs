//! Dataset files, read row by row.

mod csv;
mod json_lines;
pub mod upload;

use std::{fs::File, ops::ControlFlow, path::Path};

use lathe_domain::dataset::{Dataset, Intake, Row};

use crate::failure::{Failure, Result};

/// What is wrong with a file, and on which line.
struct Fault {
    line: u64,
    message: String,
}

/// Takes each row with the line that it starts on.
type Sink<'a> = &'a mut dyn FnMut(u64, Row) -> std::result::Result<ControlFlow<()>, Fault>;

impl Fault {
    fn new(line: u64, message: impl ToString) -> Self {
        Self { line, message: message.to_string() }
    }
}

/// Shows each row to `visit`, and then hands its JSON to `take`, until that breaks off.
pub fn read(
    path: &Path,
    mut visit: impl FnMut(&Row),
    mut take: impl FnMut(String) -> ControlFlow<()>,
) -> Result<Dataset> {
    let name = path.display();
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let file =
        File::open(path).map_err(|error| Failure::input(format!("cannot read {name}: {error}")))?;
    let mut intake = Intake::default();
    let sink: Sink = &mut |line, row| {
        visit(&row);
        Ok(take(intake.push(row).map_err(|error| Fault::new(line, error))?))
    };
    let read = match extension.as_str() {
        "csv" => csv::read(file, sink),
        "jsonl" | "ndjson" => json_lines::read(file, sink),
        _ => return Err(Failure::input(format!("{name}: give a .csv or a .jsonl file"))),
    };
    read.map_err(|Fault { line, message }| Failure::input(format!("{name}:{line}: {message}")))?;
    match intake.finish() {
        Dataset { rows: 0, .. } => Err(Failure::input(format!("{name} has no rows; add some"))),
        dataset => Ok(dataset),
    }
}
