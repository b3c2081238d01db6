//! The keys of `[dataset]` that only a client reads: its files, and how they are laid out.

use std::path::PathBuf;

use encoding_rs::Encoding;
use lathe_domain::invalid::Invalid;
use lathe_ingest::Layout;
use lathe_proto::v1;

pub struct Files {
    pub main: Option<PathBuf>,
    pub selection: Option<PathBuf>,
    pub test: Option<PathBuf>,
    pub layout: Layout,
    /// The job says which columns hold images, if only that none does.
    pub names_images: bool,
}

impl Files {
    pub(super) fn new(files: v1::DatasetFiles, names_images: bool) -> Result<Self, Invalid> {
        if files.header_row == Some(0) {
            return Err(Invalid::new("dataset.header_row", "rows are counted from 1"));
        }
        let layout = Layout {
            encoding: files.encoding.as_deref().map(encoding).transpose()?,
            delimiter: files.delimiter.as_deref().map(delimiter).transpose()?,
            quoted: files.quoted,
            header_row: files.header_row,
            sheet: files.sheet,
            rows_key: files.rows_key,
            columns: files.columns,
            member: files.member,
        };
        let [main, selection, test] =
            [files.path, files.selection, files.test].map(|path| path.map(PathBuf::from));
        Ok(Self { main, selection, test, layout, names_images })
    }
}

fn encoding(name: &str) -> Result<&'static Encoding, Invalid> {
    let message = "give a name like \"utf-8\", \"utf-16le\", \"windows-1252\" or \"gbk\"";
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or_else(|| Invalid::new("dataset.encoding", message))
}

fn delimiter(text: &str) -> Result<char, Invalid> {
    match text.parse() {
        _ if text == "tab" || text == "\\t" => Ok('\t'),
        Ok('"' | '\n' | '\r' | ' ') | Err(_) => {
            Err(Invalid::new("dataset.delimiter", "give one character, like \";\", or \"tab\""))
        }
        Ok(delimiter) => Ok(delimiter),
    }
}
