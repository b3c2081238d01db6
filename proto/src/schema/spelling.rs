//! The keys that a table of the job file takes, and the JSON Schema that says so to editors.

use prost_reflect::{Kind, MessageDescriptor};
use serde_json::{Map, Value, json};

use super::{Key, descriptor};
use crate::v1;

/// One way to give a field in a job file.
pub struct Spelling {
    pub name: String,
    pub key: Key,
    pub form: Form,
}

#[derive(Clone, PartialEq)]
pub enum Form {
    Value,
    /// The name of a file that holds the value.
    File,
    /// This word, in place of a list or a table.
    Word(String),
}

/// With those of the messages that are inline. Two of them may have one name.
pub fn spellings(message: &MessageDescriptor) -> Vec<Spelling> {
    let mut all = Vec::new();
    for key in Key::all(message) {
        let mut add = |name: &str, key: &Key, form| {
            all.push(Spelling { name: name.into(), key: key.clone(), form })
        };
        let rules = &key.rules;
        match key.table() {
            Some(inner) if rules.inline => all.extend(spellings(&inner)),
            _ if rules.api_only => {}
            _ if !rules.word.is_empty() => add(key.name(), &key, Form::Word(rules.word.clone())),
            inner => {
                add(key.name(), &key, Form::Value);
                for flag in inner
                    .iter()
                    .flat_map(Key::all)
                    .filter(|flag| flag.rules.api_only && !flag.rules.word.is_empty())
                {
                    add(key.name(), &flag, Form::Word(flag.rules.word.clone()));
                }
            }
        }
        if !rules.file_key.is_empty() {
            all.push(Spelling { name: rules.file_key.clone(), key, form: Form::File });
        }
    }
    all
}

pub fn json_schema() -> Value {
    let mut tables = Map::new();
    let mut schema =
        json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "A lathe job"});
    for (name, value) in table(&descriptor::<v1::Job>(), &mut tables) {
        schema[name] = value;
    }
    schema["definitions"] = tables.into();
    schema
}

fn table(message: &MessageDescriptor, tables: &mut Map<String, Value>) -> Map<String, Value> {
    let mut properties = Map::new();
    for Spelling { name, key, form } in spellings(message) {
        let mut own = match form {
            Form::Value => value(&key, tables),
            Form::File => json!({"type": "string"}),
            Form::Word(word) => json!({"const": word}),
        };
        own["description"] = key.about().into();
        let other = properties.get(&name).cloned();
        properties.insert(name, other.map_or(own.clone(), |other| json!({"anyOf": [other, own]})));
    }
    let members = [
        ("type", json!("object")),
        ("additionalProperties", json!(false)),
        ("properties", properties.into()),
    ];
    members.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

fn value(key: &Key, tables: &mut Map<String, Value>) -> Value {
    let (field, rules) = (&key.field, &key.rules);
    let mut schema = match (key.table(), field.kind()) {
        (Some(message), _) => {
            let definition = table(&message, tables);
            tables.insert(message.name().into(), definition.into());
            let reference = json!({"$ref": format!("#/definitions/{}", message.name())});
            if field.is_list() {
                json!({"type": "array", "items": reference})
            } else {
                json!({"allOf": [reference]})
            }
        }
        _ if field.name() == "components" => {
            let file = json!({
                "type": "object",
                "required": ["file"],
                "additionalProperties": false,
                "properties": {"file": {"type": "string"}},
            });
            json!({"type": "object", "additionalProperties": {"anyOf": [{"type": "string"}, file]}})
        }
        _ if field.is_map() => {
            let entry = key
                .entry_table()
                .map_or(json!({"type": "string"}), |entry| table(&entry, tables).into());
            json!({"type": "object", "additionalProperties": entry})
        }
        (_, Kind::Message(_)) if !rules.path => json!({"type": "object"}),
        _ if rules.json => json!({"type": "object"}),
        _ if field.is_list() => json!({"type": "array"}),
        (_, Kind::Enum(_)) => {
            let words = key.choices().into_iter().map(|choice| choice.word);
            json!({"enum": Vec::from_iter(words.filter(|word| !rules.except.contains(word)))})
        }
        (_, Kind::Bool) => json!({"type": "boolean"}),
        (_, Kind::Double) => json!({"type": "number"}),
        (_, Kind::Uint32 | Kind::Uint64) => json!({"type": "integer"}),
        _ if field.name() == "revision" => json!({"type": ["string", "integer"]}),
        _ => json!({"type": "string"}),
    };
    let most = |limit: u32| (limit > 0).then(|| json!(limit));
    let bounds = [
        ("default", key.default()),
        ("minimum", rules.min.map(Value::from)),
        ("maximum", rules.max.map(Value::from)),
        ("maxLength", most(rules.max_chars)),
        (if field.is_map() { "maxProperties" } else { "maxItems" }, most(rules.max_items)),
    ];
    for (name, bound) in bounds.into_iter().filter_map(|(name, bound)| Some((name, bound?))) {
        schema[name] = bound;
    }
    schema
}
