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
    all_parts(schema, &|part| match items(&part["anyOf"]) {
        [] if is_a(part, "object") => {
            part["properties"].is_object() && part["additionalProperties"] == false
        }
        [] if is_a(part, "array") => part["items"].is_object(),
        [] => !part["type"].is_null() || part["$ref"].is_string(),
        _ => true,
    })
}

fn is_a(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind || items(&schema["type"]).iter().any(|own| own == kind)
}

fn all_parts(schema: &Value, holds: &dyn Fn(&Value) -> bool) -> bool {
    holds(schema) && parts(schema).all(|part| all_parts(part, holds))
}

fn parts(schema: &Value) -> impl Iterator<Item = &Value> {
    let named = ["properties", "$defs", "definitions"]
        .into_iter()
        .filter_map(|key| schema[key].as_object());
    named
        .flat_map(|members| members.values())
        .chain(schema.get("items"))
        .chain(items(&schema["anyOf"]))
}

/// Strict mode has no optional fields, and none of these keywords.
fn has_strict_form(part: &Value) -> bool {
    let required = items(&part["required"]);
    let mut keys = part["properties"].as_object().into_iter().flat_map(|members| members.keys());
    keys.all(|key| required.iter().any(|it| it == key))
        && ["allOf", "oneOf", "not", "if", "patternProperties", "uniqueItems", "default"]
            .iter()
            .all(|key| part.get(key).is_none())
}

/// Whether OpenAI takes it in strict mode. One that it would refuse is sent without that.
pub fn can_be_strict(schema: &Value) -> bool {
    let (mut names, mut enums) = (Vec::new(), Vec::new());
    gather(schema, &mut names, &mut enums);
    let chars = |texts: &[&str]| texts.iter().map(|text| text.chars().count()).sum::<usize>();
    let values = enums.concat();
    is_closed(schema)
        && all_parts(schema, &has_strict_form)
        && names.len() <= MAX_PROPERTIES
        && values.len() <= MAX_ENUM_VALUES
        && chars(&names) + chars(&values) <= MAX_CHARS
        && enums.iter().all(|values| values.len() <= LARGE_ENUM.0 || chars(values) <= LARGE_ENUM.1)
        && !values.iter().any(|value| value.contains(['\n', '\r']))
}

fn gather<'a>(schema: &'a Value, names: &mut Vec<&'a str>, enums: &mut Vec<Vec<&'a str>>) {
    enums.push(items(&schema["enum"]).iter().map(|value| value.as_str().unwrap_or("")).collect());
    names.extend(
        schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()),
    );
    parts(schema).for_each(|part| gather(part, names, enums));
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
