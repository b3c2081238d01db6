//! From a grid of text to rows: finding the header, and holding every record to it.

use lathe_domain::text::{clip, count};

use super::{Fault, Options, Reading, Remarks, Sink};
use crate::options::{Layout, likeness};

/// The header is looked for among this many records.
pub const SAMPLE: usize = 30;

pub struct Record {
    /// Where it starts.
    pub line: u64,
    pub fields: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Grid {
    /// A field's column follows from counting delimiters, so a wrong count means a shift.
    Delimited,
    /// Each field knows its column.
    Sheet,
}

impl Record {
    pub fn is_blank(&self) -> bool {
        self.filled() == 0
    }

    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.trim().is_empty()).count()
    }
}

/// The header's place among a file's first records that are not blank.
pub fn find_header(sample: &[Record], options: &Options) -> Option<usize> {
    if let Some(line) = options.layout.header_row {
        return sample.iter().position(|record| record.line == line);
    }
    let mut filled: Vec<_> = sample.iter().map(Record::filled).collect();
    filled.sort_unstable();
    let usual = *filled.get(filled.len() / 2)?;
    let is_title = |record: &Record| {
        let is_comment = record.fields.first().is_some_and(|first| first.starts_with("# "));
        2 * record.filled() <= usual || (is_comment && record.filled() != usual)
    };
    let by_shape = sample.iter().position(|record| !is_title(record))?;
    // The job's names are better evidence than shape. Of equals, `max_by_key` takes the last.
    let evidence = |&at: &usize| (options.matches(&sample[at].fields), at == by_shape);
    (0..sample.len()).rev().max_by_key(evidence)
}

/// Whether a record can be part of the sample.
pub fn counts(record: &Record, options: &Options) -> bool {
    !record.is_blank() && options.layout.header_row.is_none_or(|line| record.line >= line)
}

pub fn read(
    records: impl Iterator<Item = Reading<Record>>,
    grid: Grid,
    options: &Options,
    remarks: &mut Remarks,
    sink: Sink,
) -> Reading {
    let mut records = records.filter(|it| it.as_ref().map_or(true, |it| counts(it, options)));
    let mut sample = records.by_ref().take(SAMPLE).collect::<Reading<Vec<_>>>()?;
    let Some(header) = take_header(&mut sample, grid, options, remarks)? else { return Ok(()) };

    let mut has_unnamed = false;
    for record in sample.into_iter().map(Ok).chain(records) {
        let record = record?;
        header.check(&record)?;
        if !has_unnamed && let Some(column) = header.unnamed_value(&record) {
            has_unnamed = true;
            let message = format!("column {} has no name, so it is left out", column + 1);
            remarks.warnings.push(Fault::at(record.line, message));
        }
        let fields = record.fields.into_iter().chain(std::iter::repeat(String::new()));
        let named = header.names.iter().zip(fields).filter(|(name, _)| !name.is_empty());
        let row = named.map(|(name, field)| (name.clone(), field.into())).collect();
        if sink(record.line, row)?.is_break() {
            break;
        }
    }
    Ok(())
}

/// Leaves only the body in `sample`. `None` for a file with no records.
fn take_header(
    sample: &mut Vec<Record>,
    grid: Grid,
    options: &Options,
    remarks: &mut Remarks,
) -> Reading<Option<Header>> {
    let Layout { columns, header_row, .. } = &options.layout;
    if !columns.is_empty() {
        let are_ours = |first: &Record| {
            first.fields.iter().map(|it| likeness(it)).eq(columns.iter().map(|it| likeness(it)))
        };
        if sample.first().is_some_and(|first| Some(first.line) == *header_row || are_ours(first)) {
            sample.remove(0);
        }
        return Header::new(Record { line: 1, fields: columns.clone() }, grid).map(Some);
    }
    let Some(at) = find_header(sample, options) else {
        let message = "dataset.header_row names this row, which is empty; correct or remove it";
        return header_row.map_or(Ok(None), |line| Err(Fault::at(line, message)));
    };
    let names = sample.remove(at);
    sample.drain(..at);
    if header_row.is_none()
        && options.matches(&names.fields) < 2
        && is_like_its_rows(&names, sample)
    {
        let message = format!(
            "this looks like a row, not a header; name the columns in dataset.columns, like \
             [\"text\", \"label\"], or set dataset.header_row = {} if it is the header",
            names.line
        );
        return Err(Fault::at(names.line, message));
    }
    if at > 0 {
        remarks.detect(format!("the header in row {}", names.line));
    }
    Header::new(names, grid).map(Some)
}

/// Whether a would-be header has a value that recurs below it, or a number above numbers or a
/// sentence above sentences. pandas numbers its columns 0, 1, 2, and those are names.
fn is_like_its_rows(header: &Record, body: &[Record]) -> bool {
    let body: Vec<_> = body.iter().filter(|record| record.fields != header.fields).collect();
    let is_numbered = header
        .fields
        .iter()
        .filter(|name| !name.is_empty())
        .zip(0..)
        .all(|(name, at)| *name == at.to_string());
    let is_number = |text: &str| text.parse().is_ok_and(f64::is_finite);
    let is_sentence = |text: &str| text.split_whitespace().nth(2).is_some();
    let below =
        |at: usize| body.iter().filter_map(move |record| record.fields.get(at)).map(|it| it.trim());
    let names = || {
        header
            .fields
            .iter()
            .map(|name| name.trim())
            .enumerate()
            .filter(|(_, name)| !name.is_empty())
    };
    let is_data = |(at, name): (usize, &str)| {
        below(at).any(|value| value == name) || is_number(name) && below(at).all(is_number)
    };
    // A survey's columns are named by its questions, so a sentence counts only beside no such name.
    let is_text = |(at, name): (usize, &str)| {
        is_sentence(name)
            && !name.ends_with(['?', ':', ')'])
            && name.len() > 30
            && below(at).all(is_sentence)
    };
    !body.is_empty()
        && !is_numbered
        && (names().any(is_data) || names().any(is_text) && header.fields.len() == 2)
}

struct Header {
    /// Up to the last that is not empty.
    names: Vec<String>,
    grid: Grid,
}

impl Header {
    fn new(record: Record, grid: Grid) -> Reading<Self> {
        let one_line = |name: &String| name.trim().replace('\n', " ");
        let mut names: Vec<_> = record.fields.iter().map(one_line).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let is_repeat = |at: &usize| !names[*at].is_empty() && names[..*at].contains(&names[*at]);
        if let Some(at) = (0..names.len()).find(is_repeat) {
            let message = format!("two columns are named \"{}\"; rename one", names[at]);
            return Err(Fault::at(record.line, message));
        }
        Ok(Self { names, grid })
    }

    fn check(&self, Record { line, fields }: &Record) -> Reading {
        let width = self.names.len();
        let surplus = fields.iter().skip(width).find(|field| !field.trim().is_empty());
        let is_delimited = self.grid == Grid::Delimited;
        let message = match surplus {
            Some(value) if is_delimited => format!(
                "\"{}\" lies beyond the header's {}; put a value that holds the delimiter in \
                 double quotes, or name the column",
                clip(value, 30),
                count(width as u64, "column"),
            ),
            _ if is_delimited && fields.len() < width => format!(
                "the header has {width} fields and this row has {}; put a value that holds a line \
                 break in double quotes, add the missing fields, or delete a line of totals",
                fields.len(),
            ),
            _ if width > 1 && fields.iter().map(|it| it.trim()).take(width).eq(&self.names) => {
                "this row repeats the header; remove it".into()
            }
            _ => return Ok(()),
        };
        Err(Fault::at(*line, message))
    }

    fn unnamed_value(&self, record: &Record) -> Option<usize> {
        let is_unnamed = |at: usize| self.names.get(at).is_none_or(String::is_empty);
        (0..record.fields.len()).find(|&at| is_unnamed(at) && !record.fields[at].trim().is_empty())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{Layout, Options, testing::*};

    #[test]
    fn titles_are_passed_over_with_or_without_a_job() {
        for title in ["Tickets\n\n", "Tickets,\n,\n", "# From: a, b, c\n# By: us\n"] {
            for options in [job(), Options::default()] {
                let read = load("a.csv", format!("{title}text,label\nhi,a\nho,b\n"), &options);
                let read = read.unwrap();
                assert_eq!((read.rows, &*read.detected), (clean(), "the header in row 3"));
            }
        }
    }

    #[test]
    fn a_title_as_wide_as_the_table_takes_the_jobs_names_or_a_key() {
        let file = "Exported,today\ntext,label\nhi,a\nho,b\n";
        assert_eq!(rows("a.csv", file), clean());
        let layout = Layout { header_row: Some(2), ..Layout::default() };
        let options = Options { layout, ..Options::default() };
        assert_eq!(load("a.csv", file, &options).unwrap().rows, clean());
    }

    #[test]
    fn empty_rows_and_columns_are_nothing() {
        assert_eq!(rows("a.csv", "\n,text,label,,\n,hi,a,,\n\n  \n,,,,\n,ho,b\n,,\n"), clean());
    }

    #[test]
    fn an_unnamed_column_is_left_out_aloud() {
        let read = load("a.csv", ",text,label\n0,hi,a\n1,ho,b\n", &job()).unwrap();
        assert_eq!(read.rows, clean());
        assert_eq!(read.warnings, ["a.csv:2: column 1 has no name, so it is left out"]);
    }

    #[test]
    fn a_row_without_its_label_is_kept() {
        assert_eq!(rows("a.csv", "text,label\nhi,\n"), json!([{"text": "hi", "label": ""}]));
    }

    #[test]
    fn rows_that_do_not_fit_are_refused() {
        assert_refused("a.csv", "text,label,\nhi,a,\nwell, no,b\n", ":3: \"b\" lies beyond");
        assert_refused("a.csv", "text,label\na,b,c,d\na,b,c,d\n", ":2: \"c\" lies beyond");
        assert_refused("a.csv", "text,label\nhi,a\nbroken\nline,b\n", ":3: the header has 2");
        assert_refused("a.csv", "text,label\nhi,a\ntext,label\n", ":3: this row repeats");
        assert_refused("a.csv", "text,text\nhi,a\n", ":1: two columns are named");
    }
}
