//! What a reader has to say of a file.

use std::{collections::BTreeSet, io, ops::ControlFlow, path::Path};

use lathe_domain::dataset::Row;

/// What a reader has to say of a file that it could read.
#[derive(Debug, Default)]
pub struct Remarks {
    /// Each way in which the file is not the plain case.
    pub(crate) detected: Vec<String>,
    pub(crate) warnings: Vec<Fault>,
    /// The columns whose images are within the file.
    pub image_columns: BTreeSet<String>,
}

/// What is wrong with a file, and on which line or row.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) line: Option<u64>,
    pub(crate) message: String,
}

pub(crate) type Reading<T = ()> = std::result::Result<T, Fault>;

/// Takes each row with the line that it starts on.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(u64, Row) -> Reading<ControlFlow<()>>;

impl Remarks {
    /// How the file differs from the plain case, in a sentence.
    pub fn note(&self, path: &Path) -> Option<String> {
        let detected = self.detected.join(", ");
        (!detected.is_empty()).then(|| format!("Read {} with {detected}.", path.display()))
    }

    pub fn warnings(&self, path: &Path) -> Vec<String> {
        self.warnings.iter().map(|warning| warning.within(path)).collect()
    }

    pub(crate) fn detect(&mut self, what: impl Into<String>) {
        self.detected.push(what.into());
    }
}

impl Fault {
    pub(crate) fn new(message: impl ToString) -> Self {
        Self { line: None, message: message.to_string() }
    }

    pub(crate) fn at(line: u64, message: impl ToString) -> Self {
        Self { line: Some(line), message: message.to_string() }
    }

    pub(crate) fn within(&self, path: &Path) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {}", path.display(), self.message)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::new(format!("cannot read the file: {error}"))
    }
}
