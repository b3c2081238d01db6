//! Excel workbooks. Every value is text, as its cell shows it.

mod size;

use std::{
    fs::File,
    io::{BufReader, Seek},
    iter,
};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Style, Xlsx};
use lathe_domain::{
    dataset::{MAX_COLUMNS, MAX_ROW_BYTES, Oversized},
    invalid::listed,
    text::fold,
};
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

use super::{
    Fault, Options, Reading, Remarks, Sink,
    table::{self, Grid, Record},
    text::with_plain_line_ends,
};

type Workbook = Xlsx<BufReader<File>>;

pub fn read(mut file: File, options: &Options, remarks: &mut Remarks, sink: Sink) -> Reading {
    let most_bytes = size::check_parts(&file)?;
    file.rewind()?;
    let mut workbook = Workbook::new(BufReader::new(file)).map_err(damaged)?;
    let sheet = choose_sheet(&mut workbook, options, remarks)?;
    size::check_shared_strings(&mut workbook, &sheet, most_bytes)?;
    let mut first_error = None;
    let records = records(&mut workbook, &sheet, &mut first_error)?;
    table::read(records, Grid::Sheet, options, remarks, sink)?;
    remarks.warnings.extend(first_error);
    Ok(())
}

/// The one that the job names, else the only one that has the job's columns, else the first.
fn choose_sheet(
    workbook: &mut Workbook,
    options: &Options,
    remarks: &mut Remarks,
) -> Reading<String> {
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    if let Some(given) = &options.layout.sheet {
        let names: Vec<_> = sheets.into_iter().map(|sheet| sheet.name).collect();
        return names.iter().find(|name| fold(name) == fold(given)).cloned().ok_or_else(|| {
            let all = listed(&names);
            Fault::new(format!("there is no sheet \"{given}\"; set dataset.sheet to one of {all}"))
        });
    }

    let mut tables = Vec::new();
    for sheet in sheets.into_iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        let mut ignored = None;
        let sample = records(workbook, &sheet.name, &mut ignored)?;
        // A fault ends the sample. It is reported if this sheet is the one that is read.
        let sample = sample.map_while(Result::ok).filter(|it| table::counts(it, options));
        let sample: Vec<_> = sample.take(table::SAMPLE).collect();
        let header = table::find_header(&sample, options).map(|at| &sample[at].fields);
        let merit = header.map(|names| (options.matches(names), names.len() > 1));
        tables.push((merit, sheet.name));
    }
    let has_others = tables.iter().filter(|(merit, _)| merit.is_some()).count() > 1;
    let best = tables.iter().filter_map(|(merit, _)| *merit).max();
    let names: Vec<_> = tables.into_iter().filter(|it| it.0 == best).map(|it| it.1).collect();
    match (&names[..], best) {
        ([], _) => Err(Fault::new("no sheet is visible; set dataset.sheet to the one to read")),
        ([_, _, ..], Some((1.., _))) => Err(Fault::new(format!(
            "the sheets {} all have the job's columns; set dataset.sheet to one",
            listed(&names)
        ))),
        ([first, ..], _) => {
            if has_others {
                remarks.detect(format!("the sheet \"{first}\""));
            }
            Ok(first.clone())
        }
    }
}

/// `first_error` receives the first cell that holds an error, such as `#N/A`.
fn records<'a>(
    workbook: &'a mut Workbook,
    sheet: &str,
    first_error: &'a mut Option<Fault>,
) -> Reading<impl Iterator<Item = Reading<Record>> + use<'a>> {
    let is_1904 = workbook.has_1904_epoch();
    let date_system = if is_1904 { DateSystem::Date1904 } else { DateSystem::Date1900 };
    let settings = FormatOptions { date_system, ..FormatOptions::default() };
    let mut reader = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let formats: Vec<_> = reader.styles().iter().map(number_format).collect();

    let cells = iter::from_fn(move || reader.next_cell_with_style_id().transpose());
    let cells = cells.map(move |cell| {
        let (cell, style) = cell.map_err(damaged)?;
        let (row, column) = cell.get_position();
        let line = u64::from(row) + 1;
        let text = shown(cell.get_value(), formats.get(style).and_then(Option::as_ref), &settings);
        if let (DataRef::Error(error), None) = (cell.get_value(), &first_error) {
            *first_error =
                Some(Fault::at(line, format!("the error {error} is read as an empty cell")));
        }
        Ok((line, column as usize, text))
    });
    let mut cells =
        cells.filter(|cell| !matches!(cell, Ok((.., text)) if text.is_empty())).peekable();

    Ok(iter::from_fn(move || {
        let Ok((line, ..)) = *cells.peek()? else { return cells.next()?.err().map(Err) };
        let (mut fields, mut bytes) = (Vec::new(), 0);
        let is_in_row = |cell: &Reading<_>| matches!(cell, Ok((at, _, _)) if *at == line);
        while let Some(Ok((_, column, text))) = cells.next_if(is_in_row) {
            bytes += text.len();
            if column >= MAX_COLUMNS {
                return Some(Err(Fault::at(line, Oversized::Columns)));
            } else if bytes > MAX_ROW_BYTES {
                return Some(Err(Fault::at(line, Oversized::Row)));
            }
            fields.resize(fields.len().max(column + 1), String::new());
            fields[column] = text;
        }
        Some(Ok(Record { line, fields }))
    }))
}

/// `None` for numbers that are shown in full.
fn number_format(style: &Style) -> Option<NumberFormat> {
    let format = style.number_format.as_ref()?;
    let code = match (format.format_id, format.format_code.as_str()) {
        // How these look depends on the reader's country, which the file does not record.
        (Some(14), _) | (Some(27..=31 | 36 | 50..=54 | 57 | 58), "General") => "yyyy-mm-dd",
        (Some(22), _) => "yyyy-mm-dd hh:mm",
        (Some(32..=35 | 55 | 56), "General") => "hh:mm:ss",
        (_, code) if code == "@" || code.eq_ignore_ascii_case("General") => return None,
        (_, code) => code,
    };
    NumberFormat::parse(code).ok()
}

fn shown(value: &DataRef, format: Option<&NumberFormat>, settings: &FormatOptions) -> String {
    let number = |number: f64| match format.map(|format| format.try_format(number, settings)) {
        Some(Ok(text)) => text.trim().into(),
        // Excel keeps 15 digits, which hides the binary noise in 0.1 + 0.2.
        _ => format!("{number:.14e}").parse().unwrap_or(number).to_string(),
    };
    match value {
        DataRef::Empty | DataRef::Error(_) => String::new(),
        DataRef::SharedString(text) => with_plain_line_ends((*text).into()),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            with_plain_line_ends(text.clone())
        }
        DataRef::Int(whole) => number(*whole as f64),
        DataRef::Float(float) => number(*float),
        DataRef::DateTime(serial) => number(serial.as_f64()),
        DataRef::Bool(flag) => flag.to_string().to_uppercase(),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Fault {
    Fault::new(format!("this is no readable workbook ({cause}); save it again as .xlsx"))
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use rust_xlsxwriter::{Format, Formula, Workbook, Worksheet};
    use serde_json::json;
    use zip::{ZipWriter, write::SimpleFileOptions};

    use super::*;
    use crate::{Layout, testing::*};

    fn sheet(name: &str, rows: &[&[&str]]) -> Worksheet {
        let mut sheet = Worksheet::new();
        let rows = rows.iter().map(|row| row.iter().copied());
        sheet.set_name(name).unwrap().write_row_matrix(0, 0, rows).unwrap();
        sheet
    }

    fn tickets(name: &str) -> Worksheet {
        sheet(name, &[&["text", "label"], &["hi", "a"], &["ho", "b"]])
    }

    fn saved(sheets: impl IntoIterator<Item = Worksheet>) -> Vec<u8> {
        let mut workbook = Workbook::new();
        sheets.into_iter().for_each(|sheet| workbook.push_worksheet(sheet));
        workbook.save_to_buffer().unwrap()
    }

    #[test]
    fn a_table_is_found_among_titles_gaps_and_notes() {
        let rows: [&[&str]; 6] = [
            &["Tickets"],
            &[],
            &["", "Text ", "label"],
            &["", "hi", "a", "", "check this"],
            &[],
            &["", "ho", "b"],
        ];
        let file = saved([sheet("Notes", &[&["Read me"]]), sheet("Data", &rows)]);
        let read = load("a.XLSX", file, &job()).unwrap();
        assert_eq!(read.rows, clean());
        assert_eq!(read.detected, r#"the sheet "Data", the header in row 3, "Text" as "text""#);
        assert_eq!(read.warnings, ["a.XLSX:4: column 5 has no name, so it is left out"]);
    }

    #[test]
    fn of_two_tables_the_job_must_choose() {
        let file = saved([sheet("Old", &[&["text", "label"], &["x", "y"]]), tickets("New")]);
        assert_refused("a.xlsx", &file, r#""Old", "New" all have the job's columns"#);
        let new = laid_out(Layout { sheet: Some("new".into()), ..Layout::default() });
        assert_eq!(load("a.xlsx", file, &new).unwrap().rows, clean());
    }

    #[test]
    fn numbers_and_dates_are_as_shown() {
        let code = |code| Format::new().set_num_format(code);
        for (number, format, text) in [
            (7.0, Format::new(), "7"),
            (0.1 + 0.2, Format::new(), "0.3"),
            (4_915_112_345_678.0, Format::new(), "4915112345678"),
            (7.0, code("000"), "007"),
            (0.125, code("0.0%"), "12.5%"),
            (1234.5, code("#,##0.00"), "1,234.50"),
            (45_322.0, code("dd/mm/yyyy"), "31/01/2024"),
            (45_322.5, code("d mmm yyyy hh:mm"), "31 Jan 2024 12:00"),
            (45_322.0, Format::new().set_num_format_index(14), "2024-01-31"),
        ] {
            let mut sheet = sheet("Data", &[&["text"]]);
            sheet.write_number_with_format(1, 0, number, &format).unwrap();
            assert_eq!(rows("a.xlsx", saved([sheet])), json!([{"text": text}]));
        }
    }

    #[test]
    fn other_cells_are_as_shown() {
        let mut sheet = sheet("Data", &[&["text", "a", "b", "c", "d"], &["two\r\nlines"]]);
        sheet.write(1, 1, true).unwrap();
        sheet.write(1, 2, Formula::new("1+1").set_result("2")).unwrap();
        sheet.write(1, 3, Formula::new("NA()").set_result("#N/A")).unwrap();
        let read = load("a.xlsx", saved([sheet]), &job()).unwrap();
        let row = json!({"text": "two\nlines", "a": "TRUE", "b": "2", "c": "", "d": ""});
        assert_eq!(read.rows, json!([row]));
        assert_eq!(read.warnings, ["a.xlsx:2: the error #N/A is read as an empty cell"]);
    }

    #[test]
    fn damaged_and_oversized_workbooks_are_refused() {
        let whole = saved([tickets("Data")]);
        assert_refused("a.xlsx", &whole[..whole.len() / 2], "no readable workbook");

        let mut zip = ZipWriter::new(Cursor::new(vec![]));
        zip.start_file("xl/sharedStrings.xml", SimpleFileOptions::default()).unwrap();
        zip.write_all(&vec![b'x'; 2 * MAX_ROW_BYTES]).unwrap();
        let mut file = zip.finish().unwrap().into_inner();
        assert_refused("a.xlsx", &file, "larger than 2 MiB");

        let entry = file.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
        file[entry + 24..][..4].copy_from_slice(&(1u32 << 29).to_le_bytes());
        assert_refused("a.xlsx", &file, "the workbook unpacks to more than");
    }
}
