//! Dataset files, read row by row.
//!
//! However a file was saved, it gives the rows of its clean twin, or a refusal that names the line.

mod archive;
mod columns;
mod delimited;
mod excel;
mod fault;
mod format;
mod images;
mod json;
mod options;
mod parquet;
mod table;
#[cfg(test)]
mod testing;
pub mod text;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
};

pub use fault::Remarks;
use fault::{Fault, Reading, Sink};
use lathe_domain::dataset::{Dataset, Intake, MAX_DATASET_BYTES, MAX_NESTING, Row};
pub use options::{Layout, Options};

use self::{columns::Columns, format::Format};

/// Shows each row to `visit`, and then hands its JSON to `take`, until that breaks off.
pub fn read(
    path: &Path,
    options: &Options,
    mut visit: impl FnMut(&Row),
    mut take: impl FnMut(String) -> ControlFlow<()>,
) -> Result<(Dataset, Remarks), String> {
    let (mut intake, mut remarks) = (Intake::default(), Remarks::default());
    let mut columns = Columns::new(options);
    let table = &options.table(path)?;
    let sink: Sink = &mut |line, row| {
        let mut row = columns.tidy(row).map_err(|error| Fault::at(line, error))?;
        options.image_cache.resolve(&mut row, table).map_err(|error| Fault::at(line, error))?;
        visit(&row);
        Ok(take(intake.push(row).map_err(|error| Fault::at(line, error))?))
    };
    rows(table, options, &mut remarks, sink).map_err(|fault| fault.within(path))?;
    remarks.detected.extend(columns.renamed());
    match intake.finish() {
        Dataset { rows: 0, .. } => Err(format!("{} has no rows; add some", path.display())),
        dataset => Ok((dataset, remarks)),
    }
}

/// The same rows, with their names and values as the file has them.
pub fn read_verbatim(
    path: &Path,
    options: &Options,
    mut take: impl FnMut(Row) -> ControlFlow<()>,
) -> Result<(), String> {
    let sink: Sink = &mut |_, row| Ok(take(row));
    rows(&options.table(path)?, options, &mut Remarks::default(), sink)
        .map_err(|fault| fault.within(path))
}

/// The columns that hold images or name their files, in the first rows.
pub fn image_columns(path: &Path, options: &Options) -> Result<Vec<String>, String> {
    let (table, mut columns, mut rows) = (options.table(path)?, BTreeSet::new(), 0);
    let visit = |row: &Row| {
        let holding = row.iter().filter(|(_, value)| images::looks_like_images(value, &table));
        columns.extend(holding.map(|(name, _)| name.clone()));
    };
    let take = |_| {
        rows += 1;
        if rows < table::SAMPLE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let (_, remarks) = read(path, options, visit, take)?;
    Ok(columns.union(&remarks.image_columns).cloned().collect())
}

/// The names that a Parquet file's metadata gives a column's labels, by their codes.
pub fn label_names(
    path: &Path,
    options: &Options,
    column: &str,
) -> Result<BTreeMap<String, String>, String> {
    let names = File::open(options.table(path)?)
        .ok()
        .and_then(|file| catch_unwind(|| parquet::label_names(file, column)).ok()?);
    Ok(names.unwrap_or_default())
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
        Format::Parquet => guarded(|| parquet::read(file, options, remarks, sink)),
    }
}

/// The libraries for binary formats panic on some damaged files.
fn guarded(read: impl FnOnce() -> Reading) -> Reading {
    let damaged = |_| Err(Fault::new("the file is damaged; export it again"));
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(damaged)
}
