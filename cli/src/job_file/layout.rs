//! The keys of `[dataset]` that overrule what the readers detect.

use encoding_rs::Encoding;
use lathe_domain::invalid::Invalid;

use super::table::Table;
use crate::dataset::Layout;

pub fn layout(table: &mut Table) -> Result<Layout, Invalid> {
    let header_row = table.get("header_row")?;
    if header_row == Some(0) {
        return Err(table.invalid("header_row", "rows are counted from 1"));
    }
    Ok(Layout {
        encoding: encoding(table)?,
        delimiter: delimiter(table)?,
        quoted: table.get("quoted")?,
        header_row,
        sheet: table.get("sheet")?,
        rows_key: table.get("rows_key")?,
    })
}

fn encoding(table: &mut Table) -> Result<Option<&'static Encoding>, Invalid> {
    let Some(name) = table.get::<String>("encoding")? else { return Ok(None) };
    let message = "give a name like \"utf-8\", \"utf-16le\", \"windows-1252\" or \"gbk\"";
    let known = Encoding::for_label_no_replacement(name.as_bytes());
    known.map(Some).ok_or_else(|| table.invalid("encoding", message))
}

fn delimiter(table: &mut Table) -> Result<Option<char>, Invalid> {
    let Some(text) = table.get::<String>("delimiter")? else { return Ok(None) };
    match text.parse() {
        _ if text == "tab" || text == "\\t" => Ok(Some('\t')),
        Ok('"' | '\n' | '\r' | ' ') | Err(_) => {
            Err(table.invalid("delimiter", "give one character, like \";\", or \"tab\""))
        }
        Ok(delimiter) => Ok(Some(delimiter)),
    }
}
