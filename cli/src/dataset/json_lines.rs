//! JSON Lines: one object a line.

use std::io::{BufRead, BufReader, Read};

use lathe_domain::dataset::{MAX_ROW_BYTES, Oversized};

use super::{Fault, Sink};

/// Escapes can make a line six times the size of its row.
const MAX_LINE_BYTES: usize = 6 * MAX_ROW_BYTES;

pub fn read(file: impl Read, sink: Sink) -> Result<(), Fault> {
    let (mut reader, mut bytes) = (BufReader::new(file), Vec::new());
    for line in 1.. {
        bytes.clear();
        let read = reader.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut bytes);
        match read.map_err(|error| Fault::new(line, error))? {
            0 => break,
            MAX_LINE_BYTES => return Err(Fault::new(line, Oversized::Row)),
            _ => {}
        }
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        if json.is_empty() {
            continue;
        }
        let row = serde_json::from_slice(json).map_err(|error| {
            let cause = error.to_string().replace("at line 1 column", "at column");
            Fault::new(line, format!("each line must hold one JSON object: {cause}"))
        })?;
        if sink(line, row)?.is_break() {
            break;
        }
    }
    Ok(())
}
