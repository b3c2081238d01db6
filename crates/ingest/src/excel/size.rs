//! Measuring a workbook before it is read, since calamine would hold whatever it is given.

use std::{
    fs::File,
    io::{BufReader, Read},
};

use calamine::DataRef;
use lathe_domain::dataset::{MAX_DATASET_BYTES, MAX_ROW_BYTES, Oversized};
use quick_xml::{Reader, events::Event};
use zip::ZipArchive;

use super::{Workbook, damaged};
use crate::{Fault, Reading};

const MAX_UNPACKED_BYTES: u64 = 1 << 30;
/// Sheets are streamed, but the other parts, such as the table of strings, are held in memory.
const MAX_HELD_BYTES: u64 = 256 << 20;
/// The largest size of one value's XML. Far above Excel's own limit of 32,767 characters in a cell.
const MAX_VALUE_BYTES: u64 = MAX_ROW_BYTES as u64;
/// The elements whose text is joined, however many runs it comes in: a shared string, an inline
/// one, a value and a formula.
const VALUES: [&str; 4] = ["si", "is", "v", "f"];

/// The values that a workbook's XML has shown.
#[derive(Default)]
struct Values {
    count: u64,
    longest: u64,
}

/// Unpacks the workbook into nothing. Returns the most text that its cells could hold.
pub fn check_parts(file: &File) -> Reading<u64> {
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let (mut unpacked, mut held, mut values) = (0u64, 0u64, Values::default());
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let (name, size) = (part.name().map_err(damaged)?.to_lowercase(), part.size());
        if !name.ends_with(".xml") && !name.ends_with(".rels") {
            continue;
        }
        unpacked = unpacked.saturating_add(size);
        held = held.saturating_add(if name.contains("worksheets") { 0 } else { size });
        if unpacked > MAX_UNPACKED_BYTES || held > MAX_HELD_BYTES {
            return Err(Fault::new(format!(
                "the workbook unpacks to more than {} GiB, or its strings to more than {} MiB; \
                 save the sheet as CSV",
                MAX_UNPACKED_BYTES >> 30,
                MAX_HELD_BYTES >> 20,
            )));
        }
        let mut xml = part.take(size + 1);
        values.measure(&mut xml)?;
        if xml.limit() == 0 {
            return Err(damaged("a part is larger than it claims"));
        }
    }
    Ok(values.count * values.longest)
}

/// Any number of cells may name one string. Few workbooks could pass the limit so, and only they
/// are read twice.
pub fn check_shared_strings(workbook: &mut Workbook, sheet: &str, most_bytes: u64) -> Reading {
    if most_bytes <= MAX_DATASET_BYTES {
        return Ok(());
    }
    let (mut cells, mut bytes) = (workbook.worksheet_cells_reader(sheet).map_err(damaged)?, 0);
    while let Some(cell) = cells.next_cell().map_err(damaged)? {
        if let DataRef::SharedString(text) = cell.get_value() {
            bytes += text.len() as u64;
        }
    }
    if bytes > MAX_DATASET_BYTES { Err(Fault::new(Oversized::Dataset)) } else { Ok(()) }
}

impl Values {
    /// The reader gets a fresh allowance for each tag or text, except within a value.
    fn measure(&mut self, xml: impl Read) -> Reading {
        let mut xml = Reader::from_reader(BufReader::new(xml).take(MAX_VALUE_BYTES));
        xml.config_mut().check_end_names = false;
        let (mut buffer, mut within) = (Vec::new(), None);
        loop {
            buffer.clear();
            let event = xml.read_event_into(&mut buffer);
            let used = MAX_VALUE_BYTES - xml.get_ref().limit();
            match (event, within) {
                _ if used == MAX_VALUE_BYTES => return Err(Fault::new(Oversized::Row)),
                // calamine stops at the same place, and says why if it needs this part.
                (Ok(Event::Eof) | Err(_), _) => return Ok(()),
                (Ok(Event::Start(tag)), None) => {
                    within = VALUES.into_iter().find(|&name| tag.local_name().as_ref() == name);
                }
                (Ok(Event::End(tag)), Some(name)) if tag.local_name().as_ref() == name => {
                    (self.count, self.longest, within) =
                        (self.count + 1, self.longest.max(used), None);
                }
                _ => {}
            }
            if within.is_none() {
                xml.get_mut().set_limit(MAX_VALUE_BYTES);
            }
        }
    }
}
