//! What a job tells the readers.

use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use lathe_domain::text::normalise;

use super::images::ImageCache;
use crate::archive::Archives;

/// How a file is laid out. Whatever is unset is detected.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub encoding: Option<&'static Encoding>,
    pub delimiter: Option<char>,
    /// Whether double quotes enclose fields. If not, they are text like any other.
    pub quoted: Option<bool>,
    /// Counted from 1.
    pub header_row: Option<u64>,
    pub sheet: Option<String>,
    /// Where a JSON object keeps its rows, with dots between nested keys.
    pub rows_key: Option<String>,
    /// The names for a file that has none.
    pub columns: Vec<String>,
    /// The file of rows within a ZIP.
    pub member: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub layout: Layout,
    /// The columns that the job names. They mark the header, and rows take their spelling.
    pub columns: Vec<String>,
    /// Its values are trimmed.
    pub expected: Option<String>,
    pub image_cache: ImageCache,
    pub archives: Archives,
}

impl Options {
    pub(super) fn table(&self, path: &Path) -> Result<PathBuf, String> {
        self.archives.table(path, self.layout.member.as_deref()).map_err(|fault| fault.within(path))
    }

    /// How many of the job's columns are among `names`.
    pub(super) fn matches(&self, names: &[String]) -> usize {
        let names: Vec<_> = names.iter().map(|name| likeness(name)).collect();
        self.columns.iter().filter(|column| names.contains(&likeness(column))).count()
    }
}

/// Equal for `Expected Output` and `expected_output`.
pub fn likeness(name: &str) -> String {
    normalise(&name.replace(['_', '-'], " "))
}
