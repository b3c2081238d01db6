//! A job's values as JSON, in the job file's words: enums by their words, and JSON as itself.

use std::collections::HashMap;

use lathe_domain::text::shown;
use prost_reflect::{DynamicMessage, Kind, MapKey, ReflectMessage, Value as Field};
use serde_json::{Map, Value, json};

use super::Key;

/// A message's plain fields by their names, with null for one that is unset.
pub fn to_json(message: &DynamicMessage) -> Map<String, Value> {
    let keys = Key::all(&message.descriptor()).into_iter();
    let plain = keys.filter(|key| key.field.is_map() || key.field.kind().as_message().is_none());
    let member = |key: Key| {
        let is_unset = key.field.supports_presence() && !message.has_field(&key.field);
        let value = if is_unset { Value::Null } else { key.json(&message.get_field(&key.field)) };
        (key.field.name().into(), value)
    };
    plain.map(member).collect()
}

impl Key {
    pub(super) fn json(&self, value: &Field) -> Value {
        match value {
            Field::Bool(flag) => json!(flag),
            Field::U32(number) => json!(number),
            Field::U64(number) => json!(number),
            Field::F64(number) => json!(number),
            Field::String(text) if self.rules.json => text.parse().unwrap_or(json!(text)),
            Field::String(text) => json!(text),
            Field::EnumNumber(number) => {
                json!(
                    self.choices()
                        .into_iter()
                        .find(|choice| choice.number == *number)
                        .map(|choice| choice.word)
                )
            }
            Field::List(items) => items.iter().map(|item| self.json(item)).collect(),
            Field::Map(entries) => {
                let entries = entries
                    .iter()
                    .map(|(name, value)| (name.as_str().unwrap_or_default(), self.json(value)));
                let mut object = Value::from_iter(entries);
                object.sort_all_objects();
                object
            }
            _ => Value::Null,
        }
    }

    /// The field's value for what a user wrote, or what is wrong with that.
    pub fn parse(&self, given: &Value) -> Result<Field, String> {
        let (value, expected) = match self.field.kind() {
            _ if self.field.is_map() => {
                (texts_by_name(given), "a table of text, like { X-Title = \"lathe\" }")
            }
            _ if self.field.is_list() => (texts(given), "a list, like [\"a\", \"b\"]"),
            _ if self.rules.json => (
                given.is_object().then(|| Field::String(given.to_string())),
                "a table, like { top_p = 0.9 }",
            ),
            Kind::Enum(_) if given.is_string() => return self.choose(&shown(given)),
            Kind::Bool => (given.as_bool().map(Field::Bool), "true or false"),
            Kind::Double => (given.as_f64().map(Field::F64), "a number"),
            Kind::Uint64 => (given.as_u64().map(Field::U64), "a whole number, 0 or more"),
            Kind::Uint32 => {
                let number = given.as_u64().and_then(|number| number.try_into().ok());
                (number.map(Field::U32), "a whole number from 0 to 4294967295")
            }
            _ => (given.as_str().map(|text| Field::String(text.into())), "text in quotes"),
        };
        value.ok_or_else(|| format!("this must be {expected}"))
    }

    fn choose(&self, word: &str) -> Result<Field, String> {
        let choices = self.choices();
        let chosen = choices.iter().find(|choice| choice.word.eq_ignore_ascii_case(word));
        chosen.map(|choice| Field::EnumNumber(choice.number)).ok_or_else(|| {
            let allowed = choices.iter().filter(|choice| !self.rules.except.contains(&choice.word));
            let known = Vec::from_iter(allowed.map(|choice| &*choice.word)).join("\", \"");
            format!("this version does not support \"{word}\"; use one of \"{known}\"")
        })
    }
}

/// Labels may be numbers or booleans.
fn texts(given: &Value) -> Option<Field> {
    let text = |item: &Value| {
        (!item.is_array() && !item.is_object()).then(|| Field::String(shown(item).into()))
    };
    given.as_array()?.iter().map(text).collect::<Option<_>>().map(Field::List)
}

fn texts_by_name(given: &Value) -> Option<Field> {
    let entry = |(name, text): (&String, &Value)| {
        Some((MapKey::String(name.clone()), Field::String(text.as_str()?.into())))
    };
    given.as_object()?.iter().map(entry).collect::<Option<HashMap<_, _>>>().map(Field::Map)
}
