//! CSV and its relatives. Every value stays text, exactly as it was typed.

mod records;

use std::{
    fs::File,
    io::{BufRead, Read, Seek},
};

use encoding_rs::Encoding;

use self::records::{Dialect, Records};
use super::{
    Options, Reading, Remarks, Sink,
    table::{self, Grid, Record},
    text::{self, Text},
};

const DELIMITERS: [(char, &str); 4] =
    [(',', "commas"), ('\t', "tabs"), (';', "semicolons"), ('|', "bars")];
const SAMPLE_BYTES: u64 = 256 << 10;

/// `usual` is the delimiter that the file's name suggests.
pub fn read(
    mut file: File,
    usual: char,
    options: &Options,
    remarks: &mut Remarks,
    sink: Sink,
) -> Reading {
    let encoding = text::encoding(&mut file, options.layout.encoding, remarks)?;
    let mut sample = Vec::new();
    // A fault in the sample comes up again, with its line, when the file is read in earnest.
    let _ = Text::new(&file, encoding).take(SAMPLE_BYTES).read_to_end(&mut sample);
    file.rewind()?;

    let declared = declared(&String::from_utf8_lossy(&sample));
    let mut dialect = sniff(&sample, options.layout.delimiter.or(declared), usual, options);
    if dialect.delimiter == '\t'
        && dialect.quoted.is_none()
        && has_plain_quotes(&file, encoding, dialect)?
    {
        dialect.quoted = Some(false);
        remarks.detect("quotes as plain text");
    }
    if options.layout.delimiter.is_none() && (dialect.delimiter != usual || dialect.is_padded) {
        let known = DELIMITERS.iter().find(|(delimiter, _)| *delimiter == dialect.delimiter);
        let name = known.map_or(format!("\"{}\"", dialect.delimiter), |(_, name)| (*name).into());
        let padding = if dialect.is_padded { " and spaces" } else { "" };
        remarks.detect(format!("{name}{padding} between fields"));
    }

    let mut text = Text::new(file, encoding);
    if declared.is_some() {
        text.skip_until(b'\n')?;
    }
    let mut records = Records::new(text, dialect);
    table::read(&mut records, Grid::Delimited, options, remarks, sink)?;
    records.remark(remarks);
    Ok(())
}

/// Whether a file reads only with its quotes as text, and then has as many fields on every line.
/// Many programs write tabs between values and quote nothing.
fn has_plain_quotes(
    mut file: &File,
    encoding: &'static Encoding,
    dialect: Dialect,
) -> Reading<bool> {
    let mut is_regular = |quoted| {
        let records = Records::new(Text::new(file, encoding), Dialect { quoted, ..dialect });
        let records = records.filter(|record| !record.as_ref().is_ok_and(Record::is_blank));
        let mut widths = records.map(|record| record.ok().map(|record| record.fields.len()));
        let is_regular =
            widths.next().flatten().is_some_and(|first| widths.all(|width| width == Some(first)));
        file.rewind().map(|()| is_regular)
    };
    Ok(!is_regular(None)? && is_regular(Some(false))?)
}

/// The delimiter that a first line such as `sep=;` gives.
fn declared(sample: &str) -> Option<char> {
    let line = sample.lines().next()?.trim_matches(['"', ' ']).to_ascii_lowercase();
    let rest = line.strip_prefix("sep=")?;
    // A spreadsheet that saves the line again pads it with delimiters.
    rest.chars().next().filter(|&first| rest.chars().all(|it| it == first || it == '"'))
}

/// The dialect under which the header has most of the job's names, and most records fit it.
fn sniff(sample: &[u8], given: Option<char>, usual: char, options: &Options) -> Dialect {
    let plain = |delimiter| Dialect { delimiter, quoted: options.layout.quoted, is_padded: false };
    let trial = |delimiter| {
        let records = Records::new(Text::new(sample, encoding_rs::UTF_8), plain(delimiter));
        let records = records.filter_map(Result::ok).filter(|it| table::counts(it, options));
        let records: Vec<_> = records.take(table::SAMPLE).collect();
        if let columns @ [_, ..] = &options.layout.columns[..] {
            let fitting = records.iter().filter(|it| it.fields.len() == columns.len()).count();
            return Some(((0, fitting, 0, delimiter == usual), plain(delimiter)));
        }
        let Record { fields: names, .. } = &records[table::find_header(&records, options)?];
        let rest = names.get(1..).filter(|rest| !rest.is_empty())?;
        let is_padded = rest[0].starts_with(' ')
            && rest.iter().all(|name| name.is_empty() || name.starts_with(' '))
            // A header that was typed apart from its rows says nothing about them.
            && records.last()?.fields.iter().skip(1).any(|field| field.starts_with(' '));
        let fitting = records.iter().filter(|it| it.fields.len() == names.len()).count();
        let merit = (options.matches(names), fitting, names.len(), delimiter == usual);
        Some((merit, Dialect { is_padded, ..plain(delimiter) }))
    };
    let candidates = given.map_or_else(|| DELIMITERS.map(|(it, _)| it).into(), |it| vec![it]);
    let best = candidates.into_iter().filter_map(trial).max_by_key(|(merit, _)| *merit);
    best.map_or(plain(given.unwrap_or(usual)), |(_, dialect)| dialect)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use crate::{Layout, Options, testing::*};

    #[test]
    fn a_file_with_no_header_takes_the_jobs_names_or_is_refused() {
        let named =
            laid_out(Layout { columns: vec!["text".into(), "label".into()], ..Layout::default() });
        for text in ["hi,a\nho,b\n", "hi\ta\nho\tb\n", "Text,Label\nhi,a\nho,b\n"] {
            assert_eq!(load("a.csv", text, &named).unwrap().rows, clean(), "{text}");
        }
        for text in [
            "hi,a\nho,b\nhu,a\n",
            "3,hi\n4,ho\n",
            "alarm,wake me at six tomorrow morning please\nmusic,play some jazz\n",
        ] {
            assert_refused("a.csv", text, "dataset.columns");
        }
    }

    #[test]
    fn quotes_between_tabs_are_text_where_only_that_reads() {
        for said in [r#""Hello" she wrote: "see you at 5"#, "\"never closed"] {
            let read = rows("a.tsv", format!("label\ttext\nham\t{said}\nspam\t\"Win\"\n"));
            assert_eq!(
                read,
                json!([{"label": "ham", "text": said}, {"label": "spam", "text": "\"Win\""}])
            );
        }
        assert_eq!(rows("a.tsv", "text\tlabel\n\"hi\"\ta\nho\tb\n"), clean());
    }

    #[test]
    fn a_code_fence_is_named() {
        assert_refused("a.csv", "```csv\ntext,label\nhi,a\n```\n", "code fence");
        assert_refused("a.json", "\u{feff}```json\n[]\n```\n", "code fence");
    }

    #[test]
    fn delimiters_are_detected_and_named() {
        for (file, detected) in [
            ("text,label\nhi,a\nho,b", ""),
            ("text;label\r\nhi;a\r\nho;b\r\n", "semicolons between fields"),
            ("text\tlabel\rhi\ta\rho\tb\r", "tabs between fields"),
            ("text|label\nhi|a\r\nho|b\n", "bars between fields"),
            ("sep=^\ntext^label\nhi^a\nho^b\n", "\"^\" between fields"),
            ("\"sep=;\"\ntext;label\nhi;a\nho;b\n", "semicolons between fields"),
            ("text, label\nhi, \"a\"\nho, b\n", "commas and spaces between fields"),
        ] {
            for options in [job(), Options::default()] {
                let read = load("a.csv", file, &options).unwrap();
                assert_eq!((read.rows, &*read.detected), (clean(), detected), "{file}");
            }
        }
    }

    #[test]
    fn values_stay_as_typed() {
        let read = rows("a.csv", "text;label\n007;1,5\n{{label}} x^{{2;1e3\n");
        let typed = json!([
            {"text": "007", "label": "1,5"},
            {"text": "{{label}} x^{{2", "label": "1e3"},
        ]);
        assert_eq!(read, typed);
    }

    #[test]
    fn one_column_is_not_divided_by_its_punctuation() {
        assert_eq!(
            rows("a.txt", "text\na, b\nc, d\n"),
            json!([{"text": "a, b"}, {"text": "c, d"}])
        );
    }

    #[test]
    fn the_job_overrides_delimiter_and_quotes() {
        let layout = Layout { delimiter: Some(':'), quoted: Some(false), ..Layout::default() };
        let read = load("a.csv", "text:label\n\"hi:a\n", &laid_out(layout)).unwrap();
        assert_eq!(read.rows, json!([{"text": "\"hi", "label": "a"}]));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_table_survives_any_way_of_saving_it(
            table in prop::collection::vec(("[a ,;\t\"\né]{0,8}", "[a-c]"), 1..6),
            delimiter in prop::sample::select(b",;\t|".as_slice()),
            line_end in prop::sample::select(["\n", "\r\n", "\r"].as_slice()),
            title in prop::sample::select(["", "Report\n\n"].as_slice()),
            is_utf16: bool,
        ) {
            let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(vec![]);
            writer.write_record(["text", "label"]).unwrap();
            table.iter().for_each(|(text, label)| writer.write_record([text, label]).unwrap());
            let body = String::from_utf8(writer.into_inner().unwrap()).unwrap();
            let file = format!("\u{feff}{title}{body}").replace('\n', line_end);
            let bytes = if is_utf16 { utf16(&file, u16::to_le_bytes) } else { file.into() };
            let row = |(text, label)| json!({"text": text, "label": label});
            let read = load("a.csv", &bytes, &job()).or_else(|refusal| {
                assert!(refusal.contains("look like whole rows"), "{refusal}");
                load("a.csv", &bytes, &laid_out(Layout { quoted: Some(true), ..Layout::default() }))
            });
            prop_assert_eq!(read.unwrap().rows, table.into_iter().map(row).collect::<Value>());
        }

        #[test]
        fn nothing_makes_it_panic(file in "(sep=|text|[a ,;\t\"\\\\\r\né#]){0,30}") {
            let _ = load("a.csv", file, &job());
        }
    }
}
