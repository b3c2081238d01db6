//! Where a row has its right answer, and how that is read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Row, chat, field, is_empty, literal};
use crate::text::shown;

/// The label that dataset hubs give a row whose class is withheld.
const WITHHELD: &str = "-1";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Expected {
    /// Several make one object.
    pub paths: Vec<String>,
    /// The names of labels that the file gives as codes.
    pub label_names: BTreeMap<String, String>,
    pub list_separator: Option<String>,
}

/// A plain column is stored as its name.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Column(String),
    Whole(Vec<String>, BTreeMap<String, String>, Option<String>),
}

impl Expected {
    /// The row's answer, unless it has none.
    pub fn of(&self, row: &Row) -> Option<Value> {
        let read = |path: &String| field(row, path).map_or(Value::Null, |value| self.read(&value));
        let answer = match &self.paths[..] {
            [path] => read(path),
            paths => {
                let members: Row = paths.iter().map(|path| (path.clone(), read(path))).collect();
                (!members.values().all(is_empty)).then_some(members)?.into()
            }
        };
        Some(answer).filter(|answer| !is_empty(answer))
    }

    /// The items of a text that the job's separator parts.
    pub fn split(&self, text: &str) -> Option<Value> {
        let items = text.split(self.list_separator.as_deref()?).map(str::trim);
        Some(items.filter(|item| !item.is_empty()).collect())
    }

    fn read(&self, value: &Value) -> Value {
        let text = value.as_str().filter(|_| !is_empty(value));
        // Among several columns, only one that has the separator is a list.
        let is_list = |text: &&str| {
            self.paths.len() == 1
                || self.list_separator.as_ref().is_some_and(|it| text.contains(it))
        };
        let parsed = text.and_then(literal::parse).or_else(|| self.split(text.filter(is_list)?));
        let value = parsed.unwrap_or_else(|| value.clone());
        self.named(chat::lone_reply(&value).unwrap_or(value))
    }

    fn named(&self, value: Value) -> Value {
        match value {
            _ if self.label_names.is_empty() => value,
            Value::Array(items) => items.into_iter().map(|item| self.named(item)).collect(),
            _ => {
                // pandas writes the codes of a column with gaps as 1.0.
                let text = shown(&value);
                let code = text.trim().trim_end_matches(".0");
                match self.label_names.get(code) {
                    Some(name) => name.as_str().into(),
                    None if code == WITHHELD => Value::Null,
                    None => value,
                }
            }
        }
    }
}

impl From<&str> for Expected {
    fn from(path: &str) -> Self {
        Self { paths: vec![path.into()], ..Self::default() }
    }
}

impl From<Stored> for Expected {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Column(path) => path.as_str().into(),
            Stored::Whole(paths, label_names, list_separator) => {
                Self { paths, label_names, list_separator }
            }
        }
    }
}

impl From<Expected> for Stored {
    fn from(Expected { paths, label_names, list_separator }: Expected) -> Self {
        match &paths[..] {
            [path] if label_names.is_empty() && list_separator.is_none() => {
                Self::Column(path.clone())
            }
            _ => Self::Whole(paths, label_names, list_separator),
        }
    }
}
