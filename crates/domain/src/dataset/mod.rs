//! Rows, and what identifies a file of them.

pub mod chat;
pub mod deal;
mod expected;
pub mod groups;
pub mod image;
pub mod literal;
pub mod path;
pub mod split;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::{expected::Expected, path::field};
use crate::{
    digest::Digest,
    id::DatasetId,
    text::{normalise, shown},
};

/// Named fields, in the file's order.
pub type Row = Map<String, Value>;

pub const MAX_ROWS: u32 = 10_000_000;
/// The largest size of a file, and of its rows as JSON.
pub const MAX_DATASET_BYTES: u64 = 4 << 30;
pub const MAX_COLUMNS: usize = 2_000;
/// The largest size of a row as JSON.
pub const MAX_ROW_BYTES: usize = 2 << 20;
/// Within a field. JSON is read to 128 levels, and what is stored adds its own around a user's.
pub const MAX_NESTING: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dataset {
    pub id: DatasetId,
    /// Every field that some row has, in order of first appearance.
    pub columns: Vec<String>,
    pub rows: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Oversized {
    #[error("there are more than {MAX_ROWS} rows; use a sample")]
    Rows,
    #[error("the rows unpack to more than {} GiB; use a sample, or fewer columns", MAX_DATASET_BYTES >> 30)]
    Dataset,
    #[error("there are more than {MAX_COLUMNS} columns; keep those that the job needs")]
    Columns,
    #[error("the row is larger than {} MiB; shorten or remove it", MAX_ROW_BYTES >> 20)]
    Row,
    #[error("a field is nested more than {MAX_NESTING} levels deep; flatten it")]
    Nesting,
}

/// Takes rows one by one, holding them to the limits and deriving the dataset's id.
#[derive(Default)]
pub struct Intake {
    digest: Digest,
    columns: Vec<String>,
    seen: HashSet<String>,
    rows: u32,
    bytes: u64,
}

impl Intake {
    /// Returns the row as it is stored and sent.
    pub fn push(&mut self, row: Row) -> Result<String, Oversized> {
        if is_too_deep(&row) {
            return Err(Oversized::Nesting);
        }
        for column in row.keys() {
            if !self.seen.contains(column) {
                self.seen.insert(column.clone());
                self.columns.push(column.clone());
            }
        }
        let json = Value::Object(row).to_string();
        self.bytes += json.len() as u64;
        if json.len() > MAX_ROW_BYTES {
            return Err(Oversized::Row);
        } else if self.columns.len() > MAX_COLUMNS {
            return Err(Oversized::Columns);
        } else if self.rows == MAX_ROWS {
            return Err(Oversized::Rows);
        } else if self.bytes > MAX_DATASET_BYTES {
            return Err(Oversized::Dataset);
        }
        self.digest.add(&json);
        self.rows += 1;
        Ok(json)
    }

    pub fn finish(self) -> Dataset {
        Dataset { id: DatasetId(self.digest.uuid()), columns: self.columns, rows: self.rows }
    }
}

pub fn is_too_deep(row: &Row) -> bool {
    row.values().any(|value| depth(value) > MAX_NESTING)
}

/// How many lists and objects lie within each other.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// The row's answer, unless it has none.
pub fn expected(row: &Row, source: Option<&Expected>) -> Option<Value> {
    source?.of(row)
}

/// Whether a value is null or only space.
pub fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// The items of a list, or else the value alone.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The named fields of a row, in the order given.
pub fn only_fields(row: &Row, fields: impl IntoIterator<Item = impl AsRef<str>>) -> Row {
    let present = |path: &str| Some((path.to_owned(), field(row, path)?.into_owned()));
    fields.into_iter().filter_map(|field| present(field.as_ref())).collect()
}

/// What a row is known by, in any file. It is equal for duplicates: rows whose `fields` differ at
/// most in case, spacing and Unicode form. Keys are stored, so this must never change.
pub fn key(row: &Row, fields: &[impl AsRef<str>]) -> u64 {
    let values = fields.iter().map(|path| field(row, path.as_ref()).unwrap_or_default());
    values.map(|value| normalise(&shown(&value))).fold(Digest::default(), Digest::with).number()
}

/// Whether the row has nothing in any of these fields.
pub fn is_blank(row: &Row, fields: &[impl AsRef<str>]) -> bool {
    fields.iter().all(|path| field(row, path.as_ref()).is_none_or(|value| is_empty(&value)))
}
