//! The job file: TOML in, the control plane's job out, and any refusal traced back to its line.

mod files;
mod reader;
mod writer;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

pub use files::Files;
use lathe_domain::invalid::{Invalid, listed};
use lathe_ingest::Layout;
use lathe_proto::{error::as_invalid, v1};
use toml_edit::{Document, DocumentMut, Item, Value};
use tonic::Status;

use self::reader::Folder;
pub(crate) use self::{
    reader::{read_prompt, read_text},
    writer::document,
};
use crate::{Error, Result};

/// The path of a job that is in no file. Its own paths are relative to the current folder.
pub const UNNAMED: &str = "-";

pub struct JobFile {
    pub path: PathBuf,
    /// The file as it was read, with the place of every key.
    source: Document<String>,
    /// The keys that `--set` gave.
    overridden: Vec<String>,
}

impl JobFile {
    /// `overrides` are `key=value`. The path [`UNNAMED`] stands for standard input.
    pub fn load(path: &Path, overrides: &[String]) -> Result<(Self, v1::Job, Files)> {
        let text = match path == Path::new(UNNAMED) {
            true => io::read_to_string(io::stdin()).map_err(Error::input)?,
            false => read_text(path).map_err(|error| match path.exists() {
                true => Error::input(error),
                false => Error::input(format!("{error}; `lathe init DATA` writes a job file")),
            })?,
        };
        Self::parse(path, text, overrides)
    }

    pub fn parse(
        path: &Path,
        text: String,
        overrides: &[String],
    ) -> Result<(Self, v1::Job, Files)> {
        Self::read(path, &text, overrides, Folder(Some(path.parent().unwrap_or(Path::new("")))))
    }

    /// A job from someone who may neither read this machine's files nor run commands on it.
    pub fn confined(text: String) -> Result<(Self, v1::Job, Files)> {
        Self::read(UNNAMED.as_ref(), &text, &[], Folder(None))
    }

    fn read(
        path: &Path,
        text: &str,
        overrides: &[String],
        folder: Folder,
    ) -> Result<(Self, v1::Job, Files)> {
        let source = syntax(path, text)?;
        let mut document = source.clone().into_mut();
        let overridden =
            overrides.iter().map(|it| set(&mut document, it)).collect::<Result<_>>()?;
        let file = Self { path: path.into(), source, overridden };
        let (job, files) = read_job(&document, folder).map_err(|invalid| file.refuse(&invalid))?;
        Ok((file, job, files))
    }

    /// Names the line of the refused key or, if the file lacks it, of its table.
    pub fn refuse(&self, invalid: &Invalid) -> Error {
        let mut field = invalid.field.as_str();
        let has = |key| self.source.get("prompt").is_some_and(|prompt| prompt.get(key).is_some());
        match field {
            "prompt.text" if has("file") => field = "prompt.file",
            "prompt.text" if has("messages_file") => field = "prompt.messages_file",
            "prompt.system" if has("system_file") => field = "prompt.system_file",
            _ => {}
        }
        let place = match self.line_of(field) {
            _ if self.overridden.iter().any(|key| key == field) => "--set: ".into(),
            _ if self.path == Path::new(UNNAMED) => String::new(),
            Some(line) => format!("{}:{line}: ", self.path.display()),
            None => format!("{}: ", self.path.display()),
        };
        Error::input(format!("{place}{field}: {}", invalid.message))
    }

    /// Points at the line, if the server names a field.
    pub fn refusal(&self, status: Status) -> Error {
        as_invalid(&status).map_or_else(|| status.into(), |invalid| self.refuse(&invalid))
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

pub(crate) fn syntax(path: &Path, text: &str) -> Result<Document<String>> {
    Document::parse(text.to_owned()).map_err(|error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        let remedy = match path.extension().is_some_and(|it| it != "toml") && line == 1 {
            true => ". If it is a dataset, `lathe init DATA` writes a job file for it",
            false if error.message().starts_with("duplicate") => {
                ". This key or table stands above too; merge the two"
            }
            false => remedy(text.lines().nth(line - 1).unwrap_or_default()),
        };
        let place = if path == Path::new(UNNAMED) {
            "line ".into()
        } else {
            format!("{}:", path.display())
        };
        Error::input(format!("{place}{line}: this is not valid TOML: {}{remedy}", error.message()))
    })
}

/// The job, less its datasets' ids, and the files that those will come from.
fn read_job(document: &DocumentMut, folder: Folder) -> Result<(v1::Job, Files), Invalid> {
    let mut job = reader::job(document, folder)?;
    let names_images = document.get("dataset").is_some_and(|table| table.get("images").is_some());
    let files = Files::new(
        job.dataset.get_or_insert_default().files.take().unwrap_or_default(),
        names_images,
    )?;
    if let (None, Some(stem)) =
        (document.get("name"), files.main.as_deref().and_then(Path::file_stem))
    {
        job.name = stem.to_string_lossy().into();
    }
    Ok((job, files))
}

/// What `--set` may change of a version that is used outside a job.
pub struct Overrides {
    pub access: v1::Access,
    pub budget: v1::Budget,
    pub tags: BTreeMap<String, String>,
    pub layout: Layout,
}

impl Overrides {
    /// `tables` are those that make sense for the command.
    pub fn read(assignments: &[String], tables: &[&str]) -> Result<Self> {
        let is_foreign =
            |it: &&String| !tables.iter().any(|table| it.starts_with(&format!("{table}.")));
        let foreign =
            |it| Error::input(format!("--set {it}: give a key of one of {}", listed(tables)));
        if let Some(assignment) = assignments.iter().find(is_foreign) {
            return Err(foreign(assignment));
        }
        let (_, job, Files { layout, main, selection, test, .. }) =
            JobFile::parse(Path::new("--set"), String::new(), assignments)?;
        if main.or(selection).or(test).is_some()
            || job.dataset.is_some_and(|it| it != v1::DatasetSpec::default())
        {
            return Err(Error::input(
                "--set: of [dataset], give only the keys that say how the file is laid out",
            ));
        }
        let access =
            v1::Access { model: job.model, embedder: job.retrieval.and_then(|it| it.embedder) };
        Ok(Self { access, budget: job.budget.unwrap_or_default(), tags: job.tags, layout })
    }
}

/// What `lathe init` is told of a dataset.
pub struct DatasetHints {
    pub layout: Layout,
    /// The lines that give all but `expected` and `inputs` under `[dataset]`.
    pub layout_lines: String,
    pub spec: v1::DatasetSpec,
}

pub fn hints(overrides: &[String]) -> Result<DatasetHints> {
    let mut document = DocumentMut::new();
    for assignment in overrides {
        let misplaced = || Error::input(format!("--set {assignment}: give a key of [dataset]"));
        set(&mut document, assignment.strip_prefix("dataset.").ok_or_else(misplaced)?)?;
    }
    let mut job = DocumentMut::new();
    job["dataset"] = document.as_item().clone();
    let read = read_job(&job, Folder(Some(Path::new(""))))
        .map_err(|invalid| Error::input(format!("--set: {invalid}")));
    let (v1::Job { dataset, .. }, Files { layout, .. }) = read?;

    document.retain(|key, _| !["expected", "inputs"].contains(&key));
    Ok(DatasetHints {
        layout,
        layout_lines: document.to_string(),
        spec: dataset.unwrap_or_default(),
    })
}

/// For what Windows and word processors put into a line that is not TOML.
fn remedy(line: &str) -> &'static str {
    if line.contains('\\') {
        ". Write a path with /, and any other backslash twice"
    } else if line.contains(['“', '”', '‘', '’']) {
        ". Use straight quotes (\") around text"
    } else if line.contains('\u{a0}') {
        ". Retype the spaces in this line, as one is a no-break space"
    } else {
        ""
    }
}

/// Applies one `--set`, and returns its key. A value that is not TOML is taken as text.
fn set(document: &mut DocumentMut, assignment: &str) -> Result<String> {
    let misshapen =
        || Error::input(format!("--set {assignment}: write it like search.max_rounds=3"));
    let (key, text) = assignment.split_once('=').ok_or_else(misshapen)?;
    let mut value = text.parse().unwrap_or_else(|_| Value::from(text));
    if key == "fusion.evidence" {
        return Err(Error::input(format!("--set {assignment}: use `lathe fuse --evidence PATH`")));
    } else if reader::takes_path(key) {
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

#[cfg(test)]
mod tests {
    use std::fs;

    use encoding_rs::{GBK, WINDOWS_1252};

    use super::*;

    /// Loads a job file that lies beside a `prompt.txt`.
    fn load(job: &[u8], prompt: &[u8]) -> std::result::Result<(v1::Job, Files), String> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lathe.toml");
        fs::write(&path, job).unwrap();
        fs::write(folder.path().join("prompt.txt"), prompt).unwrap();
        JobFile::load(&path, &[]).map(|(_, job, files)| (job, files)).map_err(|it| it.message)
    }

    fn refusal(job: &str) -> String {
        load(job.as_bytes(), b"").err().unwrap()
    }

    #[test]
    fn a_windows_editor_may_save_the_job_and_its_prompt() {
        let (job, prompt) = ("name = \"Café\"\n[prompt]\nfile = \"prompt.txt\"\n", "“Sí”\n{{a}}\n");
        let editors: [fn(&str) -> Vec<u8>; 3] = [
            |text| format!("\u{feff}{text}").into(),
            |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            |text| WINDOWS_1252.encode(text).0.into(),
        ];
        // Each is read from a folder of its own.
        let texts = |mut job: v1::Job| {
            job.prompt.as_mut().unwrap().files.values_mut().for_each(String::clear);
            job
        };
        let clean = texts(load(job.as_bytes(), prompt.as_bytes()).unwrap().0);
        for editor in editors {
            let [job, prompt] = [job, prompt].map(|text| editor(&text.replace('\n', "\r\n")));
            assert_eq!(texts(load(&job, &prompt).unwrap().0), clean);
        }
    }

    #[test]
    fn backslashes_and_curly_quotes_get_a_remedy() {
        let invalid = refusal("[dataset]\npath = \"C:\\Users\\me.csv\"");
        assert!(invalid.contains("lathe.toml:2:") && invalid.contains("with /"), "{invalid}");
        assert!(refusal("[prompt]\nfile = \"new\\task.txt\"").contains("with /"));
        assert!(refusal("name = “a”").contains("straight quotes"));
    }

    #[test]
    fn the_layout_is_read_and_checked() {
        let job = "[dataset]\nencoding = 'GBK'\ndelimiter = 'tab'\nquoted = false\nheader_row = 3";
        let Layout { encoding, delimiter, quoted, header_row, .. } =
            load(job.as_bytes(), b"").unwrap().1.layout;
        assert_eq!(
            (encoding, delimiter, quoted, header_row),
            (Some(GBK), Some('\t'), Some(false), Some(3))
        );
        assert!(refusal("[dataset]\ndelimiter = ';;'").contains(":2: dataset.delimiter: give one"));
        assert!(refusal("[dataset]\nencoding = 'ansi'").contains(":2: dataset.encoding: give a"));
    }

    #[test]
    fn a_path_in_set_is_relative_to_the_current_folder() {
        let sets = ["agent.directory=bin", "agent.command=['a']"];
        let parsed =
            JobFile::parse("far/lathe.toml".as_ref(), String::new(), &sets.map(Into::into));
        let (job, here) = (parsed.unwrap().1, std::env::current_dir().unwrap());
        assert_eq!(Path::new(job.agent.unwrap().directory()), here.join("bin"));
    }

    #[test]
    fn a_confined_job_names_no_file_and_no_command() {
        for keys in [
            "dataset.path = 'Cargo.toml'",
            "prompt.file = 'Cargo.toml'",
            "prompt.bundle = 'Cargo.toml'",
            "prompt.components.a.file = 'Cargo.toml'",
            "output.schema_file = 'Cargo.toml'",
            "retrieval.embedder.ca_file = 'Cargo.toml'",
            "fusion.evidence = ['Cargo.toml']",
            "agent.command = ['true']",
            "judge = [{ name = 'a', command = ['true'] }]",
            "method = [{ name = 'a', command = ['true'] }]",
        ] {
            assert!(JobFile::parse(UNNAMED.as_ref(), keys.into(), &[]).is_ok(), "{keys}");
            let refusal = JobFile::confined(keys.into()).err().unwrap().message;
            assert!(refusal.contains("can name no file and no command"), "{keys}: {refusal}");
        }
    }

    #[test]
    fn a_layout_can_be_given_without_a_job_file() {
        let DatasetHints { layout, layout_lines: lines, .. } =
            hints(&["dataset.sheet=My data".into(), "dataset.expected=a".into()]).unwrap();
        assert_eq!((layout.sheet.as_deref(), &*lines), (Some("My data"), "sheet = \"My data\"\n"));
        assert!(hints(&["model.name=a".into()]).is_err());
    }
}
