//! Every way in which a reply departs from its schema.

use lathe_domain::text::clip;
use serde_json::Value;

const MAX_ERRORS: usize = 24;
const MAX_ERROR_CHARS: usize = 500;
const MAX_TOTAL_CHARS: usize = 4_000;

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// How a value breaks its schema. Each error starts with its path. No string may be blank.
pub fn errors(schema: &Value, value: &Value, path: &str) -> Vec<String> {
    let error = match (schema["type"].as_str().unwrap_or_default(), value) {
        ("object", Value::Object(members)) => {
            let known = schema["properties"].as_object().into_iter().flatten();
            let wrong = known.flat_map(|(key, schema)| match members.get(key) {
                Some(member) => errors(schema, member, &format!("{path}.{key}")),
                None => vec![format!("{path}.{key} is missing")],
            });
            let unknown = members.keys().filter(|key| schema["properties"].get(key).is_none());
            return wrong.chain(unknown.map(|key| format!("{path}.{key} is unknown"))).collect();
        }
        ("array", Value::Array(items)) => {
            let within = |(at, item)| errors(&schema["items"], item, &format!("{path}[{at}]"));
            return items.iter().enumerate().flat_map(within).collect();
        }
        ("string", Value::String(text)) => match schema["enum"].as_array() {
            _ if text.trim().is_empty() => "is blank".into(),
            Some(words) if !words.contains(value) => format!("must be one of {}", schema["enum"]),
            _ => return Vec::new(),
        },
        (kind, _) => format!("must be a JSON {kind}"),
    };
    vec![format!("{path} {error}")]
}

/// As many errors as a repair has room for, and then how many are left out.
pub fn bounded(errors: &[String]) -> Vec<String> {
    let mut chars = 0;
    let clipped = errors.iter().take(MAX_ERRORS).map(|error| clip(error, MAX_ERROR_CHARS));
    let fits = |error: &String| {
        chars += error.chars().count();
        chars <= MAX_TOTAL_CHARS
    };
    let mut shown: Vec<_> = clipped.take_while(fits).collect();
    let more = errors.len() - shown.len();
    shown.extend((more > 0).then(|| format!("and {more} more")));
    shown
}

#[cfg(test)]
mod tests {
    use lathe_domain::model::schema::{array, object, one_of, string};
    use serde_json::json;

    use super::*;

    #[test]
    fn every_departure_is_found_at_every_depth() {
        let item = object([("id", one_of(&["A"])), ("why", string())]);
        let schema = object([("items", array(item)), ("notes", array(string()))]);
        let reply =
            json!({"items": [{"id": "A", "why": " ", "score": 9}, {"id": "Z"}], "notes": 1});
        let expected = [
            "$.items[0].why is blank",
            "$.items[0].score is unknown",
            "$.items[1].id must be one of [\"A\"]",
            "$.items[1].why is missing",
            "$.notes must be a JSON array",
        ];
        assert_eq!(errors(&schema, &reply, "$"), expected);
        assert!(errors(&schema, &json!({"items": [], "notes": []}), "$").is_empty());
    }

    #[test]
    fn a_repair_is_told_a_bounded_number_of_errors() {
        let many = bounded(&vec!["short".to_owned(); 30]);
        assert_eq!((many.len(), many[24].as_str()), (25, "and 6 more"));
        let long = bounded(&vec!["é".repeat(900); 10]);
        assert_eq!((long[0].chars().count(), long[8].as_str()), (500, "and 2 more"));
    }
}
