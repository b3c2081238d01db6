//! Dataset files, read row by row.
//!
//! However a file was saved, it gives the rows of its clean twin, or a refusal that names the line.

mod columns;
mod delimited;
mod excel;
mod format;
mod images;
mod json;
mod options;
mod parquet;
mod table;
#[cfg(test)]
mod testing;
pub mod text;
pub mod upload;

use std::{
    io,
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

use lathe_domain::dataset::{Dataset, Intake, MAX_DATASET_BYTES, MAX_NESTING, Row};
pub use options::{Layout, Options};

use self::{columns::Columns, format::Format};
use crate::{
    display::log,
    failure::{Failure, Result},
};

/// What a reader has to say of a file that it could read.
#[derive(Debug, Default)]
pub struct Remarks {
    /// Each way in which the file is not the plain case.
    detected: Vec<String>,
    warnings: Vec<Fault>,
}

/// What is wrong with a file, and on which line or row.
#[derive(Debug)]
struct Fault {
    line: Option<u64>,
    message: String,
}

type Reading<T = ()> = std::result::Result<T, Fault>;

/// Takes each row with the line that it starts on.
type Sink<'a> = &'a mut dyn FnMut(u64, Row) -> Reading<ControlFlow<()>>;

/// Shows each row to `visit`, and then hands its JSON to `take`, until that breaks off.
pub fn read(
    path: &Path,
    options: &Options,
    mut visit: impl FnMut(&Row),
    mut take: impl FnMut(String) -> ControlFlow<()>,
) -> Result<(Dataset, Remarks)> {
    let (mut intake, mut remarks) = (Intake::default(), Remarks::default());
    let mut columns = Columns::new(options);
    let sink: Sink = &mut |line, row| {
        let mut row = columns.tidy(row).map_err(|error| Fault::at(line, error))?;
        options.album.resolve(&mut row, path).map_err(|error| Fault::at(line, error))?;
        visit(&row);
        Ok(take(intake.push(row).map_err(|error| Fault::at(line, error))?))
    };
    rows(path, options, &mut remarks, sink).map_err(|fault| Failure::input(fault.within(path)))?;
    remarks.detected.extend(columns.renamed());
    match intake.finish() {
        Dataset { rows: 0, .. } => {
            Err(Failure::input(format!("{} has no rows; add some", path.display())))
        }
        dataset => Ok((dataset, remarks)),
    }
}

/// The columns whose value in the first row names image files.
pub fn image_columns(path: &Path, options: &Options) -> Result<Vec<String>> {
    let mut columns = Vec::new();
    let visit = |row: &Row| {
        let holding = row.iter().filter(|(_, value)| images::looks_like_images(value, path));
        columns.extend(holding.map(|(name, _)| name.clone()));
    };
    read(path, options, visit, |_| ControlFlow::Break(()))?;
    Ok(columns)
}

fn rows(path: &Path, options: &Options, remarks: &mut Remarks, sink: Sink) -> Reading {
    // A dataset is read more than once.
    if path.exists() && !path.is_file() {
        return Err(Fault::new("this is a folder or a pipe; name a file"));
    }
    let mut file = text::open(path)?;
    if file.metadata()?.len() > MAX_DATASET_BYTES {
        let limit = MAX_DATASET_BYTES >> 30;
        return Err(Fault::new(format!("the file is larger than {limit} GiB; use a sample")));
    }
    match Format::of(path, &mut file)? {
        Format::Delimited(usual) => delimited::read(file, usual, options, remarks, sink),
        Format::Json { is_lines } => json::read(file, is_lines, &options.layout, remarks, sink),
        Format::Excel => guarded(|| excel::read(file, options, remarks, sink)),
        Format::Parquet => guarded(|| parquet::read(file, remarks, sink)),
    }
}

/// The libraries for binary formats panic on some damaged files.
fn guarded(read: impl FnOnce() -> Reading) -> Reading {
    let damaged = |_| Err(Fault::new("the file is damaged; export it again"));
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(damaged)
}

impl Remarks {
    pub fn report(&self, path: &Path) {
        if !self.detected.is_empty() {
            log::note(&format!("Read {} with {}.", path.display(), self.detected.join(", ")));
        }
        self.warnings.iter().for_each(|warning| log::warning(&warning.within(path)));
    }

    fn detect(&mut self, what: impl Into<String>) {
        self.detected.push(what.into());
    }
}

impl Fault {
    fn new(message: impl ToString) -> Self {
        Self { line: None, message: message.to_string() }
    }

    fn at(line: u64, message: impl ToString) -> Self {
        Self { line: Some(line), message: message.to_string() }
    }

    fn within(&self, path: &Path) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {}", path.display(), self.message)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::new(format!("cannot read the file: {error}"))
    }
}
