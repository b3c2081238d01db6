//! Measuring a Parquet file before its rows are built.
//!
//! A few hundred bytes can stand for gigabytes: a page is compressed, a dictionary's string may be
//! named any number of times, and a list's length is one run in its repetition levels. The library
//! builds a whole row at once, and has no limit of its own. So each column is first read one entry
//! at a time, where nothing piles up, and each entry's size is added to that of its row.

use std::{fs::File, io::BufReader, iter, os::unix::fs::FileExt, sync::Arc};

use bytes::Bytes;
use lathe_domain::dataset::{
    MAX_COLUMNS, MAX_DATASET_BYTES, MAX_NESTING, MAX_ROW_BYTES, MAX_ROWS, Oversized,
};
use parking_lot::Mutex;
use parquet::{
    basic::{Encoding, Type as Physical},
    column::{
        page::{Page, PageMetadata, PageReader},
        reader::ColumnReaderImpl,
    },
    data_type::{AsBytes, BoolType, ByteArrayType, DataType, FixedLenByteArrayType},
    errors::{ParquetError, Result},
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData},
        reader::{ChunkReader, Length},
        serialized_reader::SerializedPageReader,
    },
    schema::types::{ColumnDescriptor, Type},
};

use super::damaged;
use crate::{Fault, Reading};

/// The limit on the largest page of each column, together: what is held while rows are read.
const MAX_HELD_BYTES: u64 = 512 << 20;

type Stream<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

pub fn check(file: File, metadata: &ParquetMetaData) -> Reading {
    let schema = metadata.file_metadata().schema_descr();
    let rows =
        metadata.row_groups().iter().map(|group| u128::from(group.num_rows().unsigned_abs()));
    if rows.sum::<u128>() > MAX_ROWS.into() {
        return Err(Fault::new(Oversized::Rows));
    } else if schema.num_columns() > MAX_COLUMNS {
        return Err(Fault::new(Oversized::Columns));
    } else if schema.columns().iter().any(|column| column.path().parts().len() > MAX_NESTING) {
        return Err(Fault::new(Oversized::Nesting));
    }
    let file = Arc::new(Metered { file, held: Mutex::default() });
    let mut tally = Tally::default();
    for group in metadata.row_groups() {
        tally.rows_before += tally.rows.len() as u64;
        tally.rows = vec![0; group.num_rows().unsigned_abs() as usize];
        *file.held.lock() = Held::default();
        for chunk in group.columns() {
            let measured = tally.add(&file, chunk);
            file.held.lock().end_column()?;
            measured?;
        }
    }
    Ok(())
}

#[derive(Default)]
struct Tally {
    bytes: u64,
    rows_before: u64,
    /// The least that each row of the row group takes as JSON.
    rows: Vec<usize>,
}

impl Tally {
    fn add(&mut self, file: &Arc<Metered>, chunk: &ColumnChunkMetaData) -> Reading {
        let (column, rows) = (chunk.column_descr(), self.rows.len());
        let pages = || pages(file, chunk, rows).map_err(damaged);
        let starts: Stream<bool> = match column.max_rep_level() {
            0 => Box::new(pages()?.flat_map(|page| {
                let entries = page.as_ref().map_or(1, entries_in);
                let error = page.err().map(Err);
                error.into_iter().chain(iter::repeat_with(|| Ok(true)).take(entries))
            })),
            _ => row_starts(column, pages()?).map_err(damaged)?,
        };
        let sizes = match column.physical_type() {
            Physical::BYTE_ARRAY => sizes::<ByteArrayType>(column, pages()?),
            Physical::FIXED_LEN_BYTE_ARRAY => sizes::<FixedLenByteArrayType>(column, pages()?),
            _ => Box::new(iter::repeat_with(|| Ok(Size::default()))),
        };
        let mut number = 0usize;
        for (is_start, size) in starts.zip(sizes) {
            number += usize::from(is_start.map_err(damaged)?);
            let Size { bytes, is_text } = size.map_err(damaged)?;
            let row = number.checked_sub(1).and_then(|at| self.rows.get_mut(at));
            let row = row.ok_or_else(|| damaged(general("a column has the wrong length")))?;
            // Binary data is read as empty.
            *row += 1 + if is_text { bytes } else { 0 };
            self.bytes += 1 + bytes as u64;
            if *row > MAX_ROW_BYTES {
                return Err(Fault::at(self.rows_before + number as u64, Oversized::Row));
            } else if self.bytes > MAX_DATASET_BYTES {
                return Err(Fault::new(Oversized::Dataset));
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Size {
    bytes: usize,
    is_text: bool,
}

fn pages(file: &Arc<Metered>, chunk: &ColumnChunkMetaData, rows: usize) -> Result<Stream<Page>> {
    // Room for all of a dictionary's entries is taken before one is read.
    let bounded = |page: Page| match page.is_dictionary_page() && page.num_values() > MAX_ROWS {
        true => Err(general("a dictionary has too many entries")),
        false => Ok(page),
    };
    let pages = SerializedPageReader::new(file.clone(), chunk, rows, None)?;
    Ok(Box::new(pages.map(move |page| bounded(page?))))
}

fn entries_in(page: &Page) -> usize {
    if page.is_data_page() { page.num_values() as usize } else { 0 }
}

/// The size of each entry. The column is read as if it had no lists, so that an entry comes alone.
fn sizes<T: DataType>(column: &ColumnDescriptor, pages: Stream<Page>) -> Stream<Size> {
    let has_lists = column.max_rep_level() > 0;
    let pages = pages.map(move |page| if has_lists { Ok(split(page?)?.1) } else { page });
    let size = |_, value: Option<&T::T>| {
        let bytes = value.map_or(&[][..], AsBytes::as_bytes);
        Size { bytes: bytes.len(), is_text: str::from_utf8(bytes).is_ok() }
    };
    entries::<T, _>(column.self_type_ptr(), column.max_def_level(), Box::new(pages), size)
}

/// Whether each entry begins a row, which its repetition level of 0 says. The library hands out
/// those levels only by whole rows, but definition levels are encoded alike and come singly. So
/// they are read as the definition levels of a column that holds nothing else.
fn row_starts(column: &ColumnDescriptor, pages: Stream<Page>) -> Result<Stream<bool>> {
    let levels_only = |page: Result<Page>| {
        let (levels, page) = split(page?)?;
        let num_values = entries_in(&page);
        let (length, values) = ((levels.len() as u32).to_le_bytes(), vec![0; num_values / 8 + 1]);
        Ok(Page::DataPage {
            buf: [&length[..], &levels, &values].concat().into(),
            num_values: num_values as u32,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    };
    let pages = pages.filter(|page| !matches!(page, Ok(Page::DictionaryPage { .. })));
    let flags = Arc::new(Type::primitive_type_builder("levels", Physical::BOOLEAN).build()?);
    let pages = Box::new(pages.map(levels_only));
    Ok(entries::<BoolType, _>(flags, column.max_rep_level(), pages, |level, _| level == 0))
}

/// A page's repetition levels, and the page without them.
fn split(mut page: Page) -> Result<(Bytes, Page)> {
    let take = |buf: &mut Bytes, length: u32| match length as usize {
        length if length <= buf.len() => Ok(buf.split_to(length)),
        _ => Err(general("a page ends within its levels")),
    };
    let levels = match &mut page {
        Page::DataPage { buf, .. } => {
            let length = bytes::Buf::get_u32_le(&mut take(buf, 4)?);
            take(buf, length)?
        }
        Page::DataPageV2 { buf, rep_levels_byte_len, .. } => {
            take(buf, std::mem::take(rep_levels_byte_len))?
        }
        Page::DictionaryPage { .. } => Bytes::new(),
    };
    Ok((levels, page))
}

/// What `view` makes of each definition level and value of a column without lists.
fn entries<T: DataType, V: 'static>(
    kind: Arc<Type>,
    max_level: i16,
    pages: Stream<Page>,
    view: fn(i16, Option<&T::T>) -> V,
) -> Stream<V> {
    let column = Arc::new(ColumnDescriptor::new(kind, max_level, 0, "column".into()));
    let mut reader = ColumnReaderImpl::<T>::new(column, Box::new(Pages(pages)));
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    Box::new(iter::from_fn(move || {
        levels.clear();
        values.clear();
        let read = reader.read_records(1, Some(&mut levels), None, &mut values);
        let entry = || view(levels.first().copied().unwrap_or(0), values.first());
        read.map(|(records, ..)| (records > 0).then(entry)).transpose()
    }))
}

struct Pages(Stream<Page>);

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

/// Only a reader of lists looks ahead, and none of ours skips.
impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.next().transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Ok(None)
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}

/// A file that looks at the size which each page claims, before the library unpacks it.
struct Metered {
    file: File,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    by_earlier_columns: u64,
    largest_page: u64,
}

impl Held {
    fn is_too_much(&self) -> bool {
        self.by_earlier_columns + self.largest_page > MAX_HELD_BYTES
    }

    fn end_column(&mut self) -> Reading {
        if self.is_too_much() {
            return Err(Fault::new(format!(
                "its pages unpack to more than {} MiB at once; remove its largest values, or \
                 export it with smaller row groups",
                MAX_HELD_BYTES >> 20
            )));
        }
        self.by_earlier_columns += std::mem::take(&mut self.largest_page);
        Ok(())
    }
}

impl Length for Metered {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl ChunkReader for Metered {
    type T = BufReader<File>;

    /// Called for each page's header. In Thrift's compact form, that opens with the page's type
    /// and its unpacked size, each as the tag 0x15 and a zigzag varint.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        let mut header = [0; 8];
        self.file.read_exact_at(&mut header, start)?;
        let [0x15, 0..0x80, 0x15, size @ ..] = header else {
            return Err(general("a page has no header"));
        };
        let digits =
            size.iter().position(|byte| byte & 0x80 == 0).map_or(&size[..], |at| &size[..=at]);
        let size = digits.iter().rfold(0, |size, byte| size << 7 | u64::from(byte & 0x7f)) / 2;
        let mut held = self.held.lock();
        held.largest_page = held.largest_page.max(size);
        if held.is_too_much() {
            Err(general("a page is too large"))
        } else {
            self.file.get_read(start)
        }
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.file.get_bytes(start, length)
    }
}

fn general(message: &str) -> ParquetError {
    ParquetError::General(message.into())
}
