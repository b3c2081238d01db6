//! Cutting delimited text into records.
//!
//! The `csv` crate never reports a misplaced quote: it drops the quote, or lets the field swallow
//! the rows below. Here a stray quote is kept where its line reads only one way, and else refused.

use std::io::{BufRead, Read};

use lathe_domain::dataset::{MAX_COLUMNS, MAX_ROW_BYTES, Oversized};

use crate::{Fault, Reading, Remarks, table::Record, text::Text};

const UNCLOSED: &str = "a quote opens a value here and none closes it; close it and double any \
                        quotes inside, or set dataset.quoted = false if quotes are plain text";

const MERGED: &str = "the quoted value that opens here holds what look like whole rows; if they \
                      are, remove its quotes or set dataset.quoted = false, and if it is one value \
                      set dataset.quoted = true";

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: char,
    /// Whether double quotes enclose fields. Unless the job says, they do where that is not in doubt.
    pub quoted: Option<bool>,
    /// Whether spaces follow each delimiter.
    pub is_padded: bool,
}

pub(super) struct Records<R> {
    text: Text<R>,
    dialect: Dialect,
    /// The lines of the record at hand, and the number of the first.
    lines: String,
    line: u64,
    has_failed: bool,
    first_stray_quote: Option<u64>,
}

impl<R: Read> Records<R> {
    pub fn new(text: Text<R>, dialect: Dialect) -> Self {
        Self {
            text,
            dialect,
            lines: String::new(),
            line: 1,
            has_failed: false,
            first_stray_quote: None,
        }
    }

    pub fn remark(&self, remarks: &mut Remarks) {
        if let Some(line) = self.first_stray_quote {
            remarks.detect(format!("stray quotes kept as text (first on line {line})"));
        }
    }

    fn record(&mut self) -> Reading<Option<Record>> {
        self.lines.clear();
        self.line = self.text.line();
        if !self.add_line()? {
            return Ok(None);
        }
        let (mut fields, mut at) = (Vec::new(), 0);
        loop {
            if self.dialect.is_padded && !fields.is_empty() {
                at = self.lines.len() - self.lines[at..].trim_start_matches(' ').len();
            }
            let is_quoted = self.dialect.quoted != Some(false) && self.lines[at..].starts_with('"');
            let (field, end) = match is_quoted {
                true => self.quoted(at)?,
                false => self.bare(at),
            };
            // Spreadsheets can pad a row with thousands of empty fields.
            if fields.len() < MAX_COLUMNS {
                fields.push(field);
            } else if !field.is_empty() {
                return Err(Fault::at(self.line, Oversized::Columns));
            }
            if !self.lines[end..].starts_with(self.dialect.delimiter) {
                break;
            }
            at = end + self.dialect.delimiter.len_utf8();
        }
        if self.dialect.quoted.is_none() && self.looks_merged(fields.len()) {
            return Err(Fault::at(self.line, MERGED));
        }
        Ok(Some(Record { line: self.line, fields }))
    }

    /// False at the end of the file.
    fn add_line(&mut self) -> Reading<bool> {
        let (room, mut bytes) = (MAX_ROW_BYTES - self.lines.len(), Vec::new());
        let read = self.text.by_ref().take(room as u64 + 1).read_until(b'\n', &mut bytes);
        if read.map_err(|error| Fault::at(self.text.line(), error))? > room {
            let hint = if self.lines.is_empty() { "" } else { ", or close its quote" };
            return Err(Fault::at(self.line, format!("{}{hint}", Oversized::Row)));
        }
        self.lines += &String::from_utf8_lossy(&bytes);
        Ok(!bytes.is_empty())
    }

    /// The field that starts at `start`, and where it ends.
    fn bare(&self, start: usize) -> (String, usize) {
        let rest = &self.lines[start..];
        let length = rest.find([self.dialect.delimiter, '\n']).unwrap_or(rest.len());
        (rest[..length].into(), start + length)
    }

    fn quoted(&mut self, open: usize) -> Reading<(String, usize)> {
        let mut from = open + 1;
        loop {
            let Some(quote) = self.lines[from..].find('"').map(|at| from + at) else {
                from = self.lines.len();
                if self.add_line()? {
                    continue;
                }
                return Err(self.unclosed(open));
            };
            if self.lines[quote + 1..].starts_with('"') {
                from = quote + 2;
            } else if let Some(end) = self.end_after(quote) {
                return Ok((self.lines[open + 1..quote].replace("\"\"", "\""), end));
            } else {
                self.first_stray_quote.get_or_insert(self.line);
                return self.with_stray(open, quote).ok_or_else(|| self.unclosed(open));
            }
        }
    }

    /// A field whose quote at `stray` is neither doubled nor its last character.
    fn with_stray(&self, open: usize, stray: usize) -> Option<(String, usize)> {
        let before = &self.lines[open..stray];
        if before.contains('\n') || before.ends_with(self.dialect.delimiter) {
            return None;
        }
        // "Never" was the answer
        let (bare, end) = self.bare(open);
        let is_paired = bare.matches('"').count().is_multiple_of(2);
        if stray < end && is_paired && !before.ends_with([' ', '\\']) {
            return Some((bare, end));
        }
        // "The answer was "never", again"
        let mut quotes = self.lines[stray..].match_indices('"').map(|(at, _)| stray + at);
        let is_escaped = before.ends_with('\\');
        let (close, end) = quotes.find_map(|at| {
            let end = self.end_after(at)?;
            let is_inner = match is_escaped {
                true => self.lines[..at].ends_with('\\'),
                false => self.lines[end..].starts_with(", ") && !self.dialect.is_padded,
            };
            (!is_inner).then_some((at, end))
        })?;
        let inside = &self.lines[open + 1..close];
        Some((if is_escaped { inside.replace("\\\"", "\"") } else { inside.into() }, end))
    }

    /// Where the field ends, if the quote at `quote` can be the one that closes it.
    fn end_after(&self, quote: usize) -> Option<usize> {
        let rest = self.lines[quote + 1..].trim_start_matches(' ');
        let is_end = rest.is_empty() || rest.starts_with([self.dialect.delimiter, '\n']);
        is_end.then_some(self.lines.len() - rest.len())
    }

    fn unclosed(&self, open: usize) -> Fault {
        Fault::at(self.line + self.lines[..open].matches('\n').count() as u64, UNCLOSED)
    }

    /// Two stray quotes can make one valid field of all between them. Then each line is a whole
    /// row by itself, and its delimiters are spaced as the file's are, unlike a comma in prose.
    fn looks_merged(&self, width: usize) -> bool {
        let Dialect { delimiter, is_padded, .. } = self.dialect;
        let is_row = |line: &str| {
            let mut rest = line.split(delimiter).skip(1);
            rest.clone().count() + 1 == width && rest.all(|it| it.starts_with(' ') == is_padded)
        };
        let mut lines = self.lines.lines().filter(|line| !line.trim().is_empty());
        width > 1 && lines.clone().nth(1).is_some() && lines.all(is_row)
    }
}

impl<R: Read> Iterator for Records<R> {
    type Item = Reading<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        self.record().inspect_err(|_| self.has_failed = true).transpose()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Layout, testing::*};

    #[test]
    fn quotes_that_read_one_way_are_kept() {
        for (typed, meant) in [
            (r#""a, ""b""""#, r#"a, "b""#),
            ("\"two\r\n\r\nlines\"", "two\n\nlines"),
            (r#"a 5" nail"#, r#"a 5" nail"#),
            (r#""a 5" nail""#, r#"a 5" nail"#),
            (r#""Never" was it"#, r#""Never" was it"#),
            (r#""this" or "that""#, r#""this" or "that""#),
            (r#""It was "never", again""#, r#"It was "never", again"#),
            (r#""It was "never"""#, r#"It was "never""#),
            (r#""It was \"never\",x""#, r#"It was "never",x"#),
            (r#""spaced"  "#, "spaced"),
        ] {
            let read = rows("a.csv", format!("text,label\n{typed},a\n\"ho\",b\n"));
            assert_eq!(read, json!([{"text": meant, "label": "a"}, {"text": "ho", "label": "b"}]));
        }
    }

    #[test]
    fn an_unclosed_quote_is_refused_where_it_opens() {
        for rest in ["\"open,a\nho,b\n", "\"open,a\n\"ho, ho\",b\n", "\"open,\"a\"\nho,b\n"] {
            let file = format!("text,label\n\"two\nlines\",a\n{rest}");
            assert_refused("a.csv", file, ":4: a quote opens a value here");
        }
    }

    #[test]
    fn rows_between_two_stray_quotes_are_refused_until_the_job_decides() {
        let file = "text,label\n\"open,a\nho,b\n\nsize 5\",c\n";
        assert_refused("a.csv", file, ":2: the quoted value");
        assert_refused("a.csv", file.replace(',', ", ") + "end, d\n", ":2: the quoted value");
        for (quoted, rows) in [(true, 1), (false, 3)] {
            let decided = laid_out(Layout { quoted: Some(quoted), ..Layout::default() });
            assert_eq!(load("a.csv", file, &decided).unwrap().rows.as_array().unwrap().len(), rows);
        }
        let prose = rows("a.csv", "text,label\n\"Hello, you\nthere\",c\n");
        assert_eq!(prose, json!([{"text": "Hello, you\nthere", "label": "c"}]));
    }

    #[test]
    fn limits_are_held() {
        let long = "x".repeat(MAX_ROW_BYTES + 1);
        assert_refused("a.csv", format!("text\nhi\n{long}\n"), ":3: the row is larger than 2 MiB");
        let lines = "123456789\n".repeat(MAX_ROW_BYTES / 10 + 1);
        assert_refused("a.csv", format!("text\n\"{lines}"), ":2: the row is larger");
        assert_refused("a.csv", "a,".repeat(MAX_COLUMNS + 1), ":1: there are more than 2000");
    }
}
