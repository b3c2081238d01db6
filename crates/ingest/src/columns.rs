//! Spelling a row's columns as the job does.

use std::collections::{BTreeMap, HashMap};

use lathe_domain::{dataset::Row, text::composed};
use serde_json::Value;

use super::Options;
use crate::options::likeness;

pub struct Columns<'a> {
    options: &'a Options,
    /// The job's name, if it has one, for each name that the file has shown.
    known: HashMap<String, Option<&'a str>>,
    renamed: BTreeMap<String, &'a str>,
}

impl<'a> Columns<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, known: HashMap::new(), renamed: BTreeMap::new() }
    }

    /// Renames the columns and trims the expected answer. Every other value stays as typed.
    pub fn tidy(&mut self, row: Row) -> Result<Row, String> {
        let names: Vec<_> = row.keys().map(|name| self.name(name.trim(), &row)).collect();
        let mut tidy = Row::with_capacity(row.len());
        for (name, mut value) in names.into_iter().zip(row.into_values()) {
            if tidy.contains_key(&name) {
                return Err(format!("two columns could be \"{name}\"; rename one"));
            }
            if let Value::String(answer) = &mut value
                && self.options.expected.as_ref() == Some(&name)
            {
                *answer = composed(answer.trim());
            }
            tidy.insert(name, value);
        }
        Ok(tidy)
    }

    pub fn renamed(&self) -> impl Iterator<Item = String> {
        self.renamed.iter().map(|(file, job)| format!("\"{file}\" as \"{job}\""))
    }

    /// A column that is spelled exactly as in the job has first claim to its name.
    fn name(&mut self, name: &str, row: &Row) -> String {
        let columns = &self.options.columns;
        let wanted = *self.known.entry(name.into()).or_insert_with(|| {
            let alike = || columns.iter().find(|column| likeness(column) == likeness(name));
            columns.iter().find(|column| *column == name).or_else(alike).map(String::as_str)
        });
        match wanted.filter(|&wanted| wanted != name && !row.contains_key(wanted)) {
            Some(wanted) => (*self.renamed.entry(name.into()).or_insert(wanted)).into(),
            None => name.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::*;

    #[test]
    fn columns_take_the_jobs_spelling() {
        let read = load("a.csv", " TEXT ,Label,Other\nhi,a,b\n", &job()).unwrap();
        assert_eq!(read.rows, json!([{"text": "hi", "label": "a", "Other": "b"}]));
        assert_eq!(read.detected, r#""Label" as "label", "TEXT" as "text""#);
        assert_eq!(rows("a.jsonl", r#"{"Text ": "hi"}"#), json!([{"text": "hi"}]));
    }

    #[test]
    fn the_exact_spelling_wins_and_two_near_ones_are_refused() {
        assert_eq!(rows("a.csv", "Label,label\na,b\n"), json!([{"Label": "a", "label": "b"}]));
        assert_refused("a.csv", "Label,LABEL\na,b\n", ":2: two columns could be \"label\"");
    }

    #[test]
    fn only_the_expected_answer_is_trimmed() {
        let read = rows("a.csv", "text,label\n hi , cafe\u{301}\u{a0}\n");
        assert_eq!(read, json!([{"text": " hi ", "label": "café"}]));
    }
}
