//! Which JSON Schemas providers enforce.

use serde_json::{Value, json};

use super::items;

/// OpenAI's limits for a strict schema.
const MAX_PROPERTIES: usize = 5_000;
const MAX_ENUM_VALUES: usize = 1_000;
const MAX_CHARS: usize = 120_000;
/// An enum of more values than the first may have as many characters as the second.
const LARGE_ENUM: (usize, usize) = (250, 15_000);

pub fn is_any_object(schema: &Value) -> bool {
    schema["properties"].is_null() && *schema == json!({"type": "object"})
}

/// Providers enforce only schemas that leave no part of the reply open.
pub fn is_closed(schema: &Value) -> bool {
    match schema["type"].as_str() {
        Some("object") => {
            schema["properties"].as_object().is_some_and(|members| members.values().all(is_closed))
        }
        Some("array") => is_closed(&schema["items"]),
        other => other.is_some(),
    }
}

/// Whether OpenAI takes it in strict mode. One that it would refuse is sent without that.
pub fn can_be_strict(schema: &Value) -> bool {
    let (mut names, mut enums) = (Vec::new(), Vec::new());
    gather(schema, &mut names, &mut enums);
    let chars = |texts: &[&str]| texts.iter().map(|text| text.chars().count()).sum::<usize>();
    let values = enums.concat();
    is_closed(schema)
        && names.len() <= MAX_PROPERTIES
        && values.len() <= MAX_ENUM_VALUES
        && chars(&names) + chars(&values) <= MAX_CHARS
        && enums.iter().all(|values| values.len() <= LARGE_ENUM.0 || chars(values) <= LARGE_ENUM.1)
        && !values.iter().any(|value| value.contains(['\n', '\r']))
}

fn gather<'a>(schema: &'a Value, names: &mut Vec<&'a str>, enums: &mut Vec<Vec<&'a str>>) {
    enums.push(items(&schema["enum"]).iter().map(|value| value.as_str().unwrap_or("")).collect());
    for (name, member) in schema["properties"].as_object().into_iter().flatten() {
        names.push(name);
        gather(member, names, enums);
    }
    if let Some(item) = schema.get("items") {
        gather(item, names, enums);
    }
}

#[cfg(test)]
mod tests {
    use lathe_domain::model::schema::{object, one_of};

    use super::*;

    #[test]
    fn a_schema_past_any_limit_of_strict_mode_is_not_strict() {
        let labels = |count: usize, chars: usize| {
            let labels: Vec<_> = (0..count).map(|label| format!("{label:0chars$}")).collect();
            can_be_strict(&object([("label", one_of(&labels))]))
        };
        assert!(labels(250, 400) && labels(300, 50) && labels(1_000, 15));
        assert!(!labels(251, 60) && !labels(250, 500) && !labels(1_001, 4));
        assert!(!can_be_strict(&object([("label", one_of(&["two\nlines"]))])));
        assert!(!can_be_strict(&object([("list", json!({"type": "array", "items": {}}))])));
    }
}
