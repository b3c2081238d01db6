//! What a job tells the readers.

use encoding_rs::Encoding;
use lathe_domain::{
    design::DEFAULT_EXPECTED,
    job::{Job, Start},
};

use super::{columns::likeness, images::Album};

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
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub layout: Layout,
    /// The columns that the job names. They mark the header, and rows take their spelling.
    pub columns: Vec<String>,
    pub expected: Option<String>,
    pub album: Album,
}

impl Options {
    pub fn new(layout: Layout, job: &Job) -> Self {
        let expected = job.data.expected.as_deref().unwrap_or(DEFAULT_EXPECTED).to_owned();
        let mut columns = vec![expected.clone()];
        if let Start::Text { system, template, .. } = &job.start {
            let variables = system.iter().chain([template]).flat_map(|text| text.variables());
            columns.extend(variables.map(Into::into));
        }
        let listed = job.data.inputs.iter().chain(&job.data.analysis_only).chain(&job.data.images);
        columns.extend(listed.chain(&job.data.group).cloned());
        Self { layout, columns, expected: Some(expected), album: Album::default() }
    }

    /// How many of the job's columns are among `names`.
    pub(super) fn matches(&self, names: &[String]) -> usize {
        let names: Vec<_> = names.iter().map(|name| likeness(name)).collect();
        self.columns.iter().filter(|column| names.contains(&likeness(column))).count()
    }
}
