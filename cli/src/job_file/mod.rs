//! The job file: TOML in, the control plane's job out, and any refusal traced back to its line.

mod keys;
mod table;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

pub use keys::Files;
use lathe_domain::invalid::Invalid;
use lathe_proto::v1;
use toml_edit::{Document, DocumentMut, Item, Value};

use crate::failure::{Failure, Result};

const MAX_TEXT_BYTES: u64 = 4 << 20;

pub struct JobFile {
    path: PathBuf,
    /// As it was read, with the place of every key.
    source: Document<String>,
    /// The keys that `--set` gave.
    overridden: Vec<String>,
}

impl JobFile {
    /// `overrides` are `key=value`.
    pub fn load(path: &Path, overrides: &[String]) -> Result<(Self, v1::Job, Files)> {
        let text = read_text(path).map_err(|error| match path.exists() {
            true => Failure::input(error),
            false => Failure::input(format!("{error}; `lathe init DATA` writes a job file")),
        })?;
        let source = Document::parse(text.clone()).map_err(|error| {
            let line = line_at(&text, error.span().map_or(0, |span| span.start));
            Failure::input(format!(
                "{}:{line}: this is not valid TOML: {}",
                path.display(),
                error.message()
            ))
        })?;
        let mut document = source.clone().into_mut();
        let overridden =
            overrides.iter().map(|it| set(&mut document, it)).collect::<Result<_>>()?;
        let file = Self { path: path.into(), source, overridden };

        let folder = path.parent().unwrap_or(Path::new(""));
        let read =
            table::Table::read(String::new(), document.as_table(), |root| keys::job(root, folder));
        let (job, files) = read.map_err(|invalid| file.refuse(&invalid))?;
        Ok((file, job, files))
    }

    /// Names the line of the refused key or, if the file lacks it, of its table.
    pub fn refuse(&self, invalid: &Invalid) -> Failure {
        let mut field = invalid.field.as_str();
        if field == "prompt.text"
            && self.source.get("prompt").is_some_and(|it| it.get("file").is_some())
        {
            field = "prompt.file";
        }
        let place = match self.line_of(field) {
            _ if self.overridden.iter().any(|key| key == field) => "--set".into(),
            Some(line) => format!("{}:{line}", self.path.display()),
            None => self.path.display().to_string(),
        };
        Failure::input(format!("{place}: {field}: {}", invalid.message))
    }

    fn line_of(&self, field: &str) -> Option<usize> {
        let (mut item, mut span) = (self.source.as_item(), None);
        for step in field.split(['.', '[']) {
            let next = match step.strip_suffix(']').and_then(|index| index.parse::<usize>().ok()) {
                Some(index) => item.get(index).map(|entry| (entry.span(), entry)),
                None => {
                    let found = item.as_table_like().and_then(|table| table.get_key_value(step));
                    found.map(|(key, value)| (key.span(), value))
                }
            };
            let Some((place, next)) = next else { break };
            (item, span) = (next, place.or(span));
        }
        span.map(|span| line_at(self.source.raw(), span.start))
    }
}

/// Applies one `--set`, and returns its key. A value that is not TOML is taken as text.
fn set(document: &mut DocumentMut, assignment: &str) -> Result<String> {
    let misshapen =
        || Failure::input(format!("--set {assignment}: write it like model.name=gpt-4o"));
    let (key, text) = assignment.split_once('=').ok_or_else(misshapen)?;
    let mut value = text.parse().unwrap_or_else(|_| Value::from(text));
    if keys::PATHS.contains(&key) {
        let path = std::path::absolute(value.as_str().unwrap_or(text)).map_err(|_| misshapen())?;
        value = path.to_string_lossy().as_ref().into();
    }
    let mut item = document.as_item_mut();
    for step in key.split('.') {
        item = item.get_mut(step).ok_or_else(misshapen)?;
    }
    *item = Item::Value(value);
    Ok(key.into())
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// A small text file, the same whichever system's editor saved it.
fn read_text(path: &Path) -> std::result::Result<String, String> {
    let unreadable =
        |cause: &dyn std::fmt::Display| format!("cannot read {}: {cause}", path.display());
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| unreadable(&error))? as u64 > MAX_TEXT_BYTES {
        return Err(unreadable(&format_args!("it is larger than {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    let text =
        String::from_utf8(bytes).map_err(|_| unreadable(&"it is not UTF-8; save it as that"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
