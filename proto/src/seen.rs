//! Records of seen rows on the wire.

use std::collections::BTreeSet;

use lathe_domain::{
    invalid::Invalid,
    seen::{Mark, SeenRows},
};

use crate::v1;

impl v1::SeenRows {
    pub fn new(record: &SeenRows, marks: &BTreeSet<Mark>) -> Self {
        let marks = marks.iter().flat_map(|mark| mark.0.to_be_bytes()).collect();
        Self { columns: record.columns().into(), rows: record.bytes(), marks }
    }

    pub fn read(self) -> Result<(SeenRows, BTreeSet<Mark>), Invalid> {
        let record = SeenRows::from_bytes(self.columns, &self.rows);
        let (Some(record), (marks, [])) = (record, self.marks.as_chunks()) else {
            return Err(Invalid::new("record", "give it exactly as it was listed"));
        };
        Ok((record, marks.iter().map(|&bytes| Mark(u64::from_be_bytes(bytes))).collect()))
    }
}
