//! Dotted paths into a row, such as `answers.text`.

use std::borrow::Cow;

use serde_json::Value;

use super::{Row, chat, literal};

/// The column of this name, or else what the path leads to within a column.
pub fn field<'a>(row: &'a Row, path: &str) -> Option<Cow<'a, Value>> {
    if let Some(value) = row.get(path) {
        return Some(Cow::Borrowed(value));
    }
    splits(path).find_map(|(column, rest)| within(row.get(column)?, rest)).map(Cow::Owned)
}

/// The one of `columns` that a path starts from.
pub fn column<'a>(columns: &[String], path: &'a str) -> Option<&'a str> {
    let mut starts = [path].into_iter().chain(splits(path).map(|(start, _)| start));
    starts.find(|start| columns.iter().any(|column| column == start))
}

/// Whether reading one path shows something of the other.
pub fn overlap(columns: &[String], one: &str, other: &str) -> bool {
    let holds = |outer: &str, inner| splits(inner).any(|(start, _)| start == outer);
    one == other
        || (holds(one, other) || holds(other, one))
            && column(columns, one) == column(columns, other)
}

/// Each way to part a path at a dot, the longest start first, since a name may hold dots itself.
fn splits(path: &str) -> impl Iterator<Item = (&str, &str)> {
    path.rmatch_indices('.').map(|(at, _)| (&path[..at], &path[at + 1..]))
}

/// A step into a list is an index, a [part of a conversation](chat::part), or a key of every item.
fn within(value: &Value, path: &str) -> Option<Value> {
    match value {
        Value::Object(members) => field(members, path).map(Cow::into_owned),
        Value::String(text) => within(&literal::parse(text)?, path),
        Value::Array(items) => chat::part(items, path).or_else(|| {
            let (step, rest) = path.split_once('.').map_or((path, None), |(a, b)| (a, Some(b)));
            if let Ok(index) = step.parse::<usize>() {
                let item = items.get(index)?;
                return rest.map_or(Some(item.clone()), |rest| within(item, rest));
            }
            let found: Vec<_> = items.iter().filter_map(|item| within(item, path)).collect();
            (items.is_empty() || !found.is_empty()).then(|| found.into())
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_leads_through_objects_lists_and_json_in_a_cell() {
        let row = json!({
            "a": {"b": 1}, "a.b": 2, "v1.0": {"q": "Why?"},
            "answers": [{"text": "x"}, {"text": "y"}], "cell": "{'k': [5, 6]}",
        });
        let at = |path| field(row.as_object().unwrap(), path).map(Cow::into_owned);
        assert_eq!(at("a.b"), Some(json!(2)));
        assert_eq!(at("v1.0.q"), Some(json!("Why?")));
        assert_eq!(at("answers.text"), Some(json!(["x", "y"])));
        assert_eq!(at("answers.1.text"), Some(json!("y")));
        assert_eq!(at("cell.k.0"), Some(json!(5)));
        assert_eq!(at("answers.start"), None);
    }

    #[test]
    fn paths_overlap_only_within_one_column() {
        let columns = ["qa", "a", "a.b"].map(String::from);
        assert!(overlap(&columns, "qa", "qa.answer"));
        assert!(!overlap(&columns, "qa.question", "qa.answer"));
        assert!(!overlap(&columns, "a", "a.b"));
    }
}
