//! Writing rows as CSV, JSON Lines, Excel or Parquet. Text stays text in each, so `007` stays `007`.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
    sync::Arc,
};

use lathe_domain::{
    dataset::Row,
    text::{number, shown},
};
use parquet::{
    basic::{Compression, LogicalType, Repetition, Type as Physical},
    data_type::{BoolType, ByteArrayType, DataType, DoubleType, Int64Type},
    errors::ParquetError,
    file::{
        properties::WriterProperties,
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::types::Type,
};
use rust_xlsxwriter::Workbook;
use serde_json::Value;

use crate::export::as_text;

const EXCEL_ROWS: u32 = 1_048_575;
const EXCEL_CHARS: usize = 32_767;
/// A spreadsheet rounds a number of more digits.
const EXCEL_DIGITS: usize = 15;
const ROWS_A_GROUP: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Delimited(u8),
    JsonLines,
    Excel,
    Parquet,
}

/// The names in order, each with the narrowest type that holds its values.
#[derive(Default)]
pub struct Columns {
    names: Vec<String>,
    kinds: HashMap<String, Option<Kind>>,
    longest_value: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Boolean,
    Integer,
    Real,
    Text,
}

pub trait Table {
    fn push(&mut self, row: Row) -> io::Result<()>;
    fn finish(self: Box<Self>) -> io::Result<()>;
}

impl Columns {
    pub fn note(&mut self, row: &Row) {
        for (name, value) in row {
            if !self.kinds.contains_key(name) {
                self.names.push(name.clone());
            }
            let own = match value {
                Value::Null => None,
                Value::Bool(_) => Some(Kind::Boolean),
                Value::Number(it) if it.is_i64() => Some(Kind::Integer),
                Value::Number(it) if it.is_f64() => Some(Kind::Real),
                _ => Some(Kind::Text),
            };
            let known = self.kinds.entry(name.clone()).or_default();
            *known = known.iter().copied().chain(own).reduce(|known, own| match (known, own) {
                _ if known == own => known,
                (Kind::Integer, Kind::Real) | (Kind::Real, Kind::Integer) => Kind::Real,
                _ => Kind::Text,
            });
            self.longest_value = self.longest_value.max(shown(value).chars().count());
        }
    }

    pub fn add_text(&mut self, name: &str) {
        self.note(&Row::from_iter([(name.into(), "".into())]));
    }

    pub fn unused(&self, name: &str) -> String {
        let mut names = [name.into()].into_iter().chain((2..).map(|it| format!("{name}_{it}")));
        names.find(|name| !self.kinds.contains_key(name)).unwrap_or_default()
    }

    fn values<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = &'a Value> {
        self.names.iter().map(|name| row.get(name).unwrap_or(&Value::Null))
    }

    fn kind(&self, name: &str) -> Kind {
        self.kinds[name].unwrap_or(Kind::Text)
    }
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_lowercase().as_str() {
            "csv" => Self::Delimited(b','),
            "tsv" => Self::Delimited(b'\t'),
            "jsonl" | "ndjson" => Self::JsonLines,
            "xlsx" => Self::Excel,
            "parquet" => Self::Parquet,
            _ => return None,
        })
    }

    pub fn check_room(self, rows: u32, columns: &Columns) -> Result<(), String> {
        if self == Self::Excel && (rows > EXCEL_ROWS || columns.longest_value > EXCEL_CHARS) {
            let (rows, chars) = (number(EXCEL_ROWS), number(EXCEL_CHARS as u64));
            return Err(format!(
                "a workbook holds {rows} rows, and {chars} characters a cell; end the name in \
                 --out with .csv"
            ));
        }
        Ok(())
    }

    /// `source` is the format that the rows came in. All but their last two columns are the user's.
    pub fn begin<'a>(
        self,
        file: &'a mut File,
        columns: &'a Columns,
        source: Option<Self>,
    ) -> io::Result<Box<dyn Table + 'a>> {
        let header = || {
            Row::from_iter(columns.names.iter().map(|name| (name.clone(), name.as_str().into())))
        };
        let mut table: Box<dyn Table> = match self {
            Self::JsonLines => return Ok(Box::new(BufWriter::new(file))),
            Self::Parquet => return Ok(Box::new(Parquet::new(file, columns)?)),
            Self::Delimited(delimiter) => {
                // What was in such a file already is no more of a formula in this one.
                let kept = if matches!(source, Some(Self::Delimited(_))) {
                    columns.names.len() - 2
                } else {
                    0
                };
                Box::new(Delimited {
                    writer: csv::WriterBuilder::new().delimiter(delimiter).from_writer(file),
                    columns,
                    kept,
                })
            }
            Self::Excel => {
                let mut workbook = Workbook::new();
                workbook.add_worksheet();
                Box::new(Excel {
                    workbook,
                    file,
                    columns,
                    rows: 0,
                    had_numbers: source == Some(Self::Excel),
                })
            }
        };
        table.push(header()).map(|()| table)
    }
}

impl Table for BufWriter<&mut File> {
    fn push(&mut self, row: Row) -> io::Result<()> {
        writeln!(self, "{}", Value::Object(row))
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.flush()
    }
}

struct Delimited<'a> {
    writer: csv::Writer<&'a mut File>,
    columns: &'a Columns,
    /// So many columns are written as they are.
    kept: usize,
}

impl Table for Delimited<'_> {
    fn push(&mut self, row: Row) -> io::Result<()> {
        let fields = self.columns.values(&row).map(|value| shown(value).into_owned()).enumerate();
        Ok(self.writer.write_record(
            fields.map(|(at, field)| if at < self.kept { field } else { as_text(field) }),
        )?)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.writer.flush()
    }
}

struct Excel<'a> {
    workbook: Workbook,
    file: &'a mut File,
    columns: &'a Columns,
    rows: u32,
    /// The rows are a workbook's, whose numbers have been read as text.
    had_numbers: bool,
}

impl Table for Excel<'_> {
    fn push(&mut self, row: Row) -> io::Result<()> {
        let sheet = self.workbook.worksheet_from_index(0).map_err(io::Error::other)?;
        for (value, column) in self.columns.values(&row).zip(0..) {
            let text = shown(value);
            let exact = text.parse::<f64>().ok().filter(|it| {
                it.is_finite() && it.to_string() == text && text.len() <= EXCEL_DIGITS
            });
            let written = match (value, exact) {
                (Value::Bool(flag), _) => sheet.write_boolean(self.rows, column, *flag),
                (_, Some(number)) if value.is_number() || self.had_numbers => {
                    sheet.write_number(self.rows, column, number)
                }
                _ => sheet.write_string(self.rows, column, text),
            };
            written.map_err(io::Error::other)?;
        }
        self.rows += 1;
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.workbook.save_to_writer(self.file).map_err(io::Error::other)
    }
}

struct Parquet<'a> {
    writer: SerializedFileWriter<&'a mut File>,
    columns: &'a Columns,
    group: Vec<Row>,
}

impl<'a> Parquet<'a> {
    fn new(file: &'a mut File, columns: &'a Columns) -> Result<Self, ParquetError> {
        let field = |name: &String| {
            let (physical, logical) = match columns.kind(name) {
                Kind::Boolean => (Physical::BOOLEAN, None),
                Kind::Integer => (Physical::INT64, None),
                Kind::Real => (Physical::DOUBLE, None),
                Kind::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            };
            Type::primitive_type_builder(name, physical)
                .with_logical_type(logical)
                .with_repetition(Repetition::OPTIONAL)
                .build()
                .map(Arc::new)
        };
        let schema = Type::group_type_builder("schema")
            .with_fields(columns.names.iter().map(field).collect::<Result<_, _>>()?)
            .build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        Ok(Self {
            writer: SerializedFileWriter::new(file, schema.into(), properties.into())?,
            columns,
            group: Vec::new(),
        })
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        let (mut group, rows) = (self.writer.next_row_group()?, std::mem::take(&mut self.group));
        for name in &self.columns.names {
            let Some(column) = group.next_column()? else { break };
            let values = rows.iter().map(|row| row.get(name).filter(|value| !value.is_null()));
            match self.columns.kind(name) {
                Kind::Boolean => write_column::<BoolType>(column, values.map(|it| it?.as_bool())),
                Kind::Integer => write_column::<Int64Type>(column, values.map(|it| it?.as_i64())),
                Kind::Real => write_column::<DoubleType>(column, values.map(|it| it?.as_f64())),
                Kind::Text => write_column::<ByteArrayType>(
                    column,
                    values.map(|it| Some(shown(it?).as_ref().into())),
                ),
            }?;
        }
        group.close().map(drop)
    }
}

fn write_column<T: DataType>(
    mut column: SerializedColumnWriter,
    values: impl Iterator<Item = Option<T::T>>,
) -> Result<(), ParquetError> {
    let values = Vec::from_iter(values);
    let are_present = Vec::from_iter(values.iter().map(|it| i16::from(it.is_some())));
    column.typed::<T>().write_batch(
        &Vec::from_iter(values.into_iter().flatten()),
        Some(&are_present),
        None,
    )?;
    column.close()
}

impl Table for Parquet<'_> {
    fn push(&mut self, row: Row) -> io::Result<()> {
        if self.group.len() == ROWS_A_GROUP {
            self.write_group()?;
        }
        self.group.push(row);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.write_group()?;
        Ok(self.writer.close().map(drop)?)
    }
}
