//! The shapes that the optimizer is asked for, and a forgiving reading of what it sends: many
//! servers do not enforce a schema, and a stray type is no reason to pay for another call.

use lathe_domain::{
    model::schema::{array, object, one_of, string},
    prompt::output::{Field, FieldType},
    text::{clip, fold, shown},
};
use lathe_workflows::search::analysis::{Change, Conflict, Pattern, Priority};
use serde_json::{Value, json};

/// These limits bound what a reply can add to a run's state.
const MAX_ITEMS: usize = 50;
const MAX_CHARS: usize = 4_000;

pub fn patterns_schema() -> Value {
    array(object([
        ("patternId", string()),
        ("label", string()),
        ("reason", string()),
        ("affectedCount", json!({"type": "integer"})),
        ("exampleSampleIds", array(string())),
    ]))
}

pub fn changes_schema() -> Value {
    array(object([
        ("changeId", string()),
        ("section", string()),
        ("change", string()),
        ("rationale", string()),
        ("addressesPatternIds", array(string())),
        ("evidenceSampleIds", array(string())),
        ("affectedCount", json!({"type": "integer"})),
        ("priority", one_of(Priority::ALL)),
    ]))
}

pub fn conflicts_schema() -> Value {
    array(object([
        ("patternIds", array(string())),
        ("changeIds", array(string())),
        ("resolution", string()),
        ("reason", string()),
    ]))
}

pub fn fields_schema() -> Value {
    array(object([
        ("key", string()),
        ("type", one_of(FieldType::ALL)),
        ("description", string()),
        ("isJudgment", json!({"type": "boolean"})),
    ]))
}

pub fn text(value: &Value) -> String {
    clip(shown(value).trim(), MAX_CHARS)
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().take(MAX_ITEMS)
}

pub fn texts(value: &Value) -> Vec<String> {
    items(value).filter_map(filled).collect()
}

pub fn filled(value: &Value) -> Option<String> {
    Some(text(value)).filter(|text| !text.is_empty())
}

fn count(value: &Value) -> u32 {
    text(value).parse().unwrap_or(0)
}

/// Entries without a label are dropped. A missing id derives from `origin` and the position.
pub fn patterns(reply: &Value, origin: &str) -> Vec<Pattern> {
    let pattern = |(item, position): (&Value, u32)| {
        Some(Pattern {
            pattern_id: filled(&item["patternId"]).unwrap_or(format!("{origin}-p{position}")),
            label: filled(&item["label"])?,
            reason: text(&item["reason"]),
            affected_count: count(&item["affectedCount"]),
            example_sample_ids: texts(&item["exampleSampleIds"]),
        })
    };
    items(&reply["errorPatterns"]).zip(1..).filter_map(pattern).collect()
}

/// Entries without a section or a change are dropped. One that names no patterns addresses all.
pub fn changes(reply: &Value, origin: &str, patterns: &[Pattern]) -> Vec<Change> {
    let change = |(item, position): (&Value, u32)| {
        let mut addressed = texts(&item["addressesPatternIds"]);
        if addressed.is_empty() {
            addressed = patterns.iter().map(|pattern| pattern.pattern_id.clone()).collect();
        }
        Some(Change {
            change_id: filled(&item["changeId"]).unwrap_or(format!("{origin}-c{position}")),
            section: filled(&item["section"])?,
            change: filled(&item["change"])?,
            rationale: text(&item["rationale"]),
            addresses_pattern_ids: addressed,
            evidence_sample_ids: texts(&item["evidenceSampleIds"]),
            affected_count: count(&item["affectedCount"]),
            priority: fold(&text(&item["priority"])).parse().unwrap_or(Priority::Medium),
        })
    };
    items(&reply["suggestedChanges"]).zip(1..).filter_map(change).collect()
}

pub fn conflicts(reply: &Value) -> Vec<Conflict> {
    let conflict = |item: &Value| {
        Some(Conflict {
            pattern_ids: texts(&item["patternIds"]),
            change_ids: texts(&item["changeIds"]),
            resolution: filled(&item["resolution"])?,
            reason: text(&item["reason"]),
        })
    };
    items(&reply["conflicts"]).filter_map(conflict).collect()
}

/// Output fields, each with whether it is marked as judged. Models also send them wrapped in
/// `fields`, or as a JSON Schema; all become the one form here.
pub fn fields(schema: &Value) -> Result<Vec<(Field, bool)>, String> {
    let field = |key: String, item: &Value| {
        let kind = match text(&item["type"]).as_str() {
            "" => FieldType::String,
            "integer" => FieldType::Number,
            name => name.parse().map_err(|error| format!("the type of \"{key}\": {error}"))?,
        };
        let field = Field { key, kind, description: filled(&item["description"]), values: vec![] };
        Ok((field, item["isJudgment"] == true))
    };
    match (schema.as_array().or(schema["fields"].as_array()), schema["properties"].as_object()) {
        (Some(list), _) => list.iter().map(|item| field(text(&item["key"]), item)).collect(),
        (None, Some(properties)) => {
            properties.iter().map(|(key, item)| field(key.clone(), item)).collect()
        }
        (None, None) => Err("it is no list of fields".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn incomplete_entries_are_dropped_and_missing_ids_derived() {
        let reply = json!({
            "errorPatterns": [{"reason": "no label"}, {"label": "L", "affectedCount": "3", "exampleSampleIds": [7]}],
            "suggestedChanges": [{"section": "s"}, {"section": "s", "change": "c", "priority": "HIGH"}],
        });
        let patterns = patterns(&reply, "b1");
        let [pattern] = &patterns[..] else { panic!("{patterns:?}") };
        assert_eq!((&*pattern.pattern_id, pattern.affected_count), ("b1-p2", 3));
        assert_eq!(pattern.example_sample_ids, ["7"]);

        let changes = changes(&reply, "b1", &patterns);
        let [change] = &changes[..] else { panic!("{changes:?}") };
        assert_eq!((&*change.change_id, change.priority), ("b1-c2", Priority::High));
        assert_eq!(change.addresses_pattern_ids, ["b1-p2"]);
    }

    #[test]
    fn every_form_of_schema_gives_the_same_fields() {
        let list = json!([{"key": "n", "type": "number"}]);
        let expected = fields(&list).unwrap();
        assert_eq!(fields(&json!({"fields": list})), Ok(expected.clone()));
        assert_eq!(fields(&json!({"properties": {"n": {"type": "integer"}}})), Ok(expected));
        assert!(fields(&json!("label")).is_err());
    }
}
