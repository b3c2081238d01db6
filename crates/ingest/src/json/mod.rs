//! JSON: objects one after another, in a list, or in a list that an object wraps.

mod scanner;

use std::{
    fs::File,
    io::{Read, Seek},
    ops::ControlFlow,
};

use lathe_domain::invalid::listed;

use self::scanner::Scanner;
use super::{
    Fault, Layout, Reading, Remarks, Sink,
    text::{self, Text},
};

/// How many objects deep the rows are looked for.
const MAX_WRAPPERS: usize = 4;
/// Two are enough to refuse a file, and a few more make a helpful message.
const MAX_LISTS: usize = 100;

/// The keys that lead to a value.
type Keys = Vec<String>;

/// `is_lines` says that the file's name promises one row a line, so that no object is a wrapper.
pub fn read(
    mut file: File,
    is_lines: bool,
    layout: &Layout,
    remarks: &mut Remarks,
    sink: Sink,
) -> Reading {
    let encoding = text::encoding(&mut file, layout.encoding, remarks)?;
    let mut keys = Keys::new();
    if !is_lines && let Some(lists) = wrapped_lists(Scanner::new(Text::new(&file, encoding)))? {
        keys = choose(lists, layout)?;
        if layout.rows_key.is_none() {
            remarks.detect(format!("the rows under \"{}\"", keys.join(".")));
        }
    }
    file.rewind()?;

    let mut scanner = Scanner::new(Text::new(file, encoding));
    for key in &keys {
        scanner.enter(key)?;
    }
    if !keys.is_empty() {
        return list(&mut scanner, &layout.columns, sink).map(drop);
    }
    while let Some(first) = scanner.peek()? {
        let flow = match first {
            b'[' => list(&mut scanner, &layout.columns, sink)?,
            _ => row(&mut scanner, &layout.columns, sink)?,
        };
        if flow.is_break() {
            break;
        }
        scanner.eat(b',')?;
    }
    Ok(())
}

/// A list of rows, or else one row that is a list of values.
fn list(
    scanner: &mut Scanner<impl Read>,
    columns: &[String],
    sink: Sink,
) -> Reading<ControlFlow<()>> {
    let mut has_more = scanner.open(b'[', b']')?;
    if has_more && !matches!(scanner.peek()?, None | Some(b'{' | b'[')) {
        let (line, row) = scanner.rest_of_list(columns)?;
        return sink(line, row);
    }
    while has_more {
        if row(scanner, columns, sink)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        has_more = scanner.advance(b']')?;
    }
    Ok(ControlFlow::Continue(()))
}

fn row(
    scanner: &mut Scanner<impl Read>,
    columns: &[String],
    sink: Sink,
) -> Reading<ControlFlow<()>> {
    let (line, row) =
        if scanner.eat(b'[')? { scanner.rest_of_list(columns)? } else { scanner.row()? };
    sink(line, row)
}

/// The lists of objects or lists in a file that is one object. `None` for any other file.
fn wrapped_lists(mut scanner: Scanner<impl Read>) -> Reading<Option<Vec<Keys>>> {
    if scanner.peek()? != Some(b'{') {
        return Ok(None);
    }
    let mut lists = Vec::new();
    find_lists(&mut scanner, &mut Keys::new(), &mut lists)?;
    match scanner.peek()? {
        None => Ok(Some(lists)),
        Some(b'{' | b',') => Ok(None),
        Some(_) => Err(scanner.unexpected("the end of the file")),
    }
}

fn find_lists(scanner: &mut Scanner<impl Read>, keys: &mut Keys, lists: &mut Vec<Keys>) -> Reading {
    match scanner.peek()? {
        Some(b'{') if keys.len() < MAX_WRAPPERS => {
            let mut has_more = scanner.open(b'{', b'}')?;
            while has_more {
                keys.push(scanner.key()?);
                find_lists(scanner, keys, lists)?;
                keys.pop();
                has_more = scanner.advance(b'}')?;
            }
        }
        Some(b'[') => {
            let mut has_more = scanner.open(b'[', b']')?;
            if has_more && matches!(scanner.peek()?, Some(b'{' | b'[')) && lists.len() < MAX_LISTS {
                lists.push(keys.clone());
            }
            while has_more {
                scanner.skip()?;
                has_more = scanner.advance(b']')?;
            }
        }
        _ => scanner.skip()?,
    }
    Ok(())
}

fn choose(mut lists: Vec<Keys>, layout: &Layout) -> Reading<Keys> {
    let names: Vec<_> = lists.iter().map(|keys| keys.join(".")).collect();
    lists.retain(|keys| layout.rows_key.as_ref().is_none_or(|given| *given == keys.join(".")));
    match <[Keys; 1]>::try_from(lists) {
        Ok([only]) => Ok(only),
        Err(_) if names.is_empty() => Err(Fault::new(
            "this object holds no list of rows; give one object for each row, in a list \
             (orient=\"records\" in pandas)",
        )),
        Err(_) => Err(Fault::new(format!(
            "set dataset.rows_key to the key that holds the rows, among {}",
            listed(&names)
        ))),
    }
}

#[cfg(test)]
mod tests {
    use lathe_domain::dataset::MAX_ROW_BYTES;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use crate::{Layout, testing::*};

    const HI: &str = r#"{"text": "hi", "label": "a"}"#;
    const HO: &str = r#"{"text": "ho", "label": "b"}"#;

    #[test]
    fn rows_that_are_lists_take_the_jobs_names() {
        let named =
            laid_out(Layout { columns: vec!["text".into(), "label".into()], ..Layout::default() });
        for text in [
            r#"{"train": [["hi", "a"], ["ho", "b"]]}"#,
            r#"[["hi", "a"], ["ho", "b"]]"#,
            "[\"hi\", \"a\"]\n[\"ho\", \"b\"]\n",
        ] {
            assert_eq!(load("a.json", text, &named).unwrap().rows, clean(), "{text}");
            assert_refused("a.json", text, "dataset.columns");
        }
        for text in [r#"[["hi"]]"#, r#"[["hi", "a", 3]]"#] {
            assert!(load("a.json", text, &named).unwrap_err().contains("one value for each"));
        }
    }

    #[test]
    fn rows_are_found_in_any_shape_under_either_name() {
        for file in [
            format!("\u{feff}{HI}\r\n\r\n{HO}"),
            format!("{HI},\r{HO},\r"),
            format!("[{HI},\n{HO},\n]"),
            format!("{:#}", clean()),
        ] {
            assert_eq!(rows("a.json", &file), clean());
            let marked = format!("\u{feff}{}", file.trim_start_matches('\u{feff}'));
            assert_eq!(rows("a.jsonl", utf16(&marked, u16::to_le_bytes)), clean());
        }
    }

    #[test]
    fn a_wrapper_is_opened() {
        let file = json!({"tags": ["]"], "data": {"rows": clean(), "n": 2}, "none": []});
        let read = load("a.json", file.to_string(), &job()).unwrap();
        assert_eq!((read.rows, &*read.detected), (clean(), "the rows under \"data.rows\""));
    }

    #[test]
    fn of_two_lists_the_job_must_choose() {
        let file = json!({"train": [{"text": "x"}], "test": clean()}).to_string();
        assert_refused("a.json", &file, "dataset.rows_key to the key that holds the rows, among");
        let test = laid_out(Layout { rows_key: Some("test".into()), ..Layout::default() });
        assert_eq!(load("a.json", file, &test).unwrap().rows, clean());
    }

    #[test]
    fn a_row_that_holds_a_list_is_no_wrapper() {
        let row = json!({"turns": [{"say": "hi"}]});
        assert_eq!(rows("a.jsonl", row.to_string()), json!([row]));
        assert_eq!(rows("a.json", format!("{row}\n{row}")), json!([row, row]));
    }

    #[test]
    fn numbers_stay_as_typed() {
        let file = r#"{"a": 1.50, "b": 123456789012345678901234, "c": 2.0, "d": 7, "e": NaN}"#;
        let typed =
            json!({"a": "1.50", "b": "123456789012345678901234", "c": 2.0, "d": 7, "e": null});
        assert_eq!(rows("a.jsonl", file), json!([typed]));
    }

    #[test]
    fn broken_files_are_refused_at_the_line() {
        for (rest, cause) in [
            (format!("{{\"text\": \"open}}\n{HO}"), ":2: a string is not closed"),
            (format!("{{\"text\": \"x\"\n{HO}"), ":2: the row that starts here is cut short"),
            ("{\"text\": \n".into(), ":2: the row that starts here is cut short"),
            ("{\"text\": 1, \"text\": 2}".into(), ":2: the key \"text\" comes twice"),
            ("{'text': 1}".into(), ":2: expected a key in double quotes"),
            ("{\"text\": True}".into(), ":2: this is not valid JSON"),
            ("\"hi\"".into(), ":2: expected a row"),
            (format!("{{\"a\": {}}}", "[".repeat(100)), ":2: values are nested more than 64"),
            (format!("{{\"a\": \"{}", "x".repeat(7 * MAX_ROW_BYTES)), ":2: the row is larger"),
        ] {
            assert_refused("a.jsonl", format!("{HI}\n{rest}"), cause);
        }
        assert_refused("a.json", format!("[{HI},\n{HO}"), ":2: expected , or ] but the file ends");
        assert_refused("a.json", r#"{"text": {"0": "hi"}}"#, "holds no list of rows");
    }

    fn values() -> impl Strategy<Value = Value> {
        let text = "[a\"\\\\\\[\\]{},: \né😀]{0,6}";
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            text.prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 12, 3, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_rows_survive_any_shape(values in prop::collection::vec(values(), 1..4)) {
            let all: Vec<_> = values.into_iter().map(|value| json!({"text": value})).collect();
            let lines: String = all.iter().map(|row| format!("{row}\n")).collect();
            let all = Value::from(all);
            prop_assert_eq!(&rows("a.jsonl", lines), &all);
            prop_assert_eq!(&rows("a.json", all.to_string()), &all);
            prop_assert_eq!(&rows("a.json", format!("{:#}", json!({"n": 1, "rows": all}))), &all);
        }

        #[test]
        fn a_file_that_was_cut_short_is_refused(value in values(), cut: prop::sample::Index) {
            let file = json!({"rows": [{"text": value}, {"text": 1}]}).to_string().into_bytes();
            prop_assert!(load("a.json", &file[..cut.index(file.len())], &job()).is_err());
        }

        #[test]
        fn nothing_makes_it_panic_or_hang(file in r#"("a"|[\[\]{}:,"\\1é\n]){0,24}"#) {
            let _ = load("a.json", file, &job());
        }
    }
}
