//! Comma-separated values under a header. Every value stays text, exactly as it was typed.

use std::io::Read;

use csv::{Error, ErrorKind, ReaderBuilder, StringRecord};

use super::{Fault, Sink};

pub fn read(file: impl Read, sink: Sink) -> Result<(), Fault> {
    let mut reader = ReaderBuilder::new().from_reader(file);
    let columns: Vec<_> =
        reader.headers().map_err(fault)?.iter().map(|it| it.trim().to_owned()).collect();
    if let Some((_, name)) =
        columns.iter().enumerate().find(|(at, name)| columns[..*at].contains(name))
    {
        return Err(Fault::new(1, format!("two columns are named \"{name}\"; rename one")));
    }
    let mut record = StringRecord::new();
    while reader.read_record(&mut record).map_err(fault)? {
        let row = columns.iter().cloned().zip(record.iter().map(Into::into)).collect();
        if sink(record.position().map_or(0, |position| position.line()), row)?.is_break() {
            break;
        }
    }
    Ok(())
}

fn fault(error: Error) -> Fault {
    let message = match error.kind() {
        ErrorKind::UnequalLengths { expected_len, len, .. } => format!(
            "the header has {expected_len} fields and this row has {len}; put values that hold \
             commas or line breaks in double quotes"
        ),
        ErrorKind::Utf8 { .. } => "this is not UTF-8; save the file as \"CSV UTF-8\"".into(),
        _ => error.to_string(),
    };
    Fault::new(error.position().map_or(1, |position| position.line()), message)
}
