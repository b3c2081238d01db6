//! The JSON object that a prompt asks for.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    dataset::{Row, items},
    model::{reply::json_in, schema::object},
    prompt::Language,
    text::shown,
};

const REASONING: &str = "reasoning";
pub const MAX_FIELDS: usize = 50;
/// The most that providers accept in a strict schema.
pub const MAX_VALUES: usize = 1_000;

crate::words! {
    pub enum FieldType {
        String = "string",
        Number = "number",
        Boolean = "boolean",
        Array = "array",
        Object = "object",
    }
}

impl FieldType {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null | Value::String(_) => Self::String,
            Value::Number(_) => Self::Number,
            Value::Bool(_) => Self::Boolean,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub key: String,
    #[serde(rename = "type")]
    pub kind: FieldType,
    pub description: Option<String>,
    /// The allowed answers, or a list's allowed items. Empty allows any.
    pub values: Vec<Value>,
}

impl Field {
    fn is_list_of_values(&self) -> bool {
        self.kind == FieldType::Array && self.values.first().is_some_and(|value| !value.is_array())
    }
}

/// The one form of output schema. Holding one proves that its fields are distinct and that the
/// judged field is among them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    fields: Vec<Field>,
    /// Without one, the whole object is the answer.
    judged: Option<String>,
    /// The JSON Schema, if it is the user's own or has more than `fields` can say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    given: Option<Value>,
    /// It has been given the field [`REASONING`], which is no part of the answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_reasoning: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadSchema {
    #[error("it has more than {MAX_FIELDS} fields")]
    TooManyFields,
    #[error("the key \"{0}\" is blank or repeated")]
    BadKey(String),
    #[error("it lacks the field \"{0}\"")]
    Missing(String),
    #[error("it changes the type of \"{0}\"")]
    Retyped(String),
}

impl Schema {
    pub fn new(fields: Vec<Field>, judged: &str) -> Result<Self, BadSchema> {
        if fields.len() > MAX_FIELDS {
            return Err(BadSchema::TooManyFields);
        }
        for (index, Field { key, .. }) in fields.iter().enumerate() {
            if key.trim().is_empty() || fields[..index].iter().any(|other| other.key == *key) {
                return Err(BadSchema::BadKey(key.clone()));
            }
        }
        if !fields.iter().any(|field| field.key == judged) {
            return Err(BadSchema::Missing(judged.into()));
        }
        Ok(Self { fields, judged: Some(judged.into()), given: None, has_reasoning: false })
    }

    /// A JSON Schema of an object, which is sent as it is.
    pub fn given(schema: Value, judged: Option<&str>) -> Result<Self, BadSchema> {
        let field = |(key, member): (&String, &Value)| {
            let kind = items(&member["type"])
                .iter()
                .find_map(|name| shown(name).replace("integer", "number").parse().ok());
            let description = member["description"].as_str().map(Into::into);
            Field {
                key: key.clone(),
                kind: kind.unwrap_or(FieldType::Object),
                description,
                values: vec![],
            }
        };
        let fields: Vec<_> =
            schema["properties"].as_object().into_iter().flatten().map(field).collect();
        match judged.filter(|judged| fields.iter().all(|field| field.key != *judged)) {
            Some(missing) => Err(BadSchema::Missing(missing.into())),
            None => Ok(Self {
                fields,
                judged: judged.map(Into::into),
                given: Some(schema),
                has_reasoning: false,
            }),
        }
    }

    /// The same with a first field for a short explanation, unless it has a field of that name.
    pub fn with_reasoning(mut self, language: Language) -> Self {
        if self.fields.iter().any(|field| field.key == REASONING) {
            return self;
        }
        let about = language.pick("a short explanation, step by step", "简短的逐步说明");
        let (key, description) = (REASONING.into(), Some(about.into()));
        self.fields.insert(0, Field { key, kind: FieldType::String, description, values: vec![] });
        if let Some(schema) = &mut self.given {
            if let Some(members) = schema["properties"].as_object_mut() {
                members.shift_insert(
                    0,
                    REASONING.into(),
                    json!({"type": "string", "description": about}),
                );
            }
            let required = schema["required"].as_array().cloned().unwrap_or_default();
            schema["required"] = [REASONING.into()].into_iter().chain(required).collect();
        }
        Self { has_reasoning: true, ..self }
    }

    /// The same with these answers allowed, unless it is the user's own and so cannot change.
    pub fn allowing(&self, values: Vec<Value>) -> Option<Self> {
        let mut schema = self.clone();
        let judged = self.judged().filter(|_| self.given.is_none())?;
        schema.fields.iter_mut().find(|field| field.key == judged)?.values = values;
        Some(schema)
    }

    /// Whether a reply holds more than its answer.
    pub fn has_working(&self) -> bool {
        self.has_reasoning || self.judged.is_some() && self.fields.len() > 1
    }

    /// A reply that fits, and has this answer. Its other fields are those of an `earlier` reply, or
    /// else blank.
    pub fn worked(&self, answer: &Value, earlier: Option<&str>) -> String {
        let earlier = earlier.and_then(json_in).unwrap_or_default();
        let working = |Field { key, kind, .. }: &Field| {
            let blank = match kind {
                FieldType::String => json!(""),
                FieldType::Number => json!(0),
                FieldType::Boolean => json!(false),
                FieldType::Array => json!([]),
                FieldType::Object => json!({}),
            };
            earlier.get(key).cloned().unwrap_or(blank)
        };
        let member = |field: &Field| {
            let value = match self.judged() {
                Some(judged) if judged == field.key => answer.clone(),
                None if !self.has_reasoning || field.key != REASONING => {
                    answer.get(&field.key)?.clone()
                }
                _ => working(field),
            };
            Some(format!("{}: {value}", json!(field.key)))
        };
        match self.fields.is_empty() {
            true => answer.to_string(),
            false => {
                format!("{{{}}}", Vec::from_iter(self.fields.iter().filter_map(member)).join(", "))
            }
        }
    }

    /// The part of a reply's object that is judged.
    pub fn answer(&self, mut object: Row) -> Option<Value> {
        let Some(key) = &self.judged else {
            object.retain(|key, _| !self.has_reasoning || key != REASONING);
            return Some(object.into());
        };
        object.remove(key).filter(|answer| !answer.is_null())
    }

    /// Whether a reply to this schema can stand for one to `other`, which it may have grown from.
    pub fn serves(&self, other: &Self) -> bool {
        let demands = |schema: &Self| {
            let field = schema
                .judged_field()
                .map(|field| (field.key.clone(), field.kind, field.values.clone()));
            (field, schema.given.clone())
        };
        demands(self) == demands(other) && (self.has_reasoning || !other.has_reasoning)
    }

    /// The JSON Schema, if no search may change it.
    pub fn fixed(&self) -> Option<&Value> {
        self.given.as_ref()
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The key of the field that holds the decision.
    pub fn judged(&self) -> Option<&str> {
        self.judged.as_deref()
    }

    pub fn judged_field(&self) -> Option<&Field> {
        self.fields.iter().find(|field| Some(&*field.key) == self.judged())
    }

    /// A schema that may add, reorder and describe fields. Whoever reads the old replies can read
    /// the new ones, so every field keeps its type and its allowed values. An added array or object
    /// becomes text: providers would stop enforcing the schema, for the candidate alone.
    pub fn evolve(&self, mut fields: Vec<Field>) -> Result<Self, BadSchema> {
        let (Some(judged), None) = (&self.judged, &self.given) else { return Ok(self.clone()) };
        for field in &mut fields {
            let is_added = self.fields.iter().all(|old| old.key != field.key);
            if is_added && matches!(field.kind, FieldType::Array | FieldType::Object) {
                field.kind = FieldType::String;
            }
        }
        for old in &self.fields {
            let new = fields.iter_mut().find(|new| new.key == old.key);
            let new = new.ok_or_else(|| BadSchema::Missing(old.key.clone()))?;
            if new.kind != old.kind {
                return Err(BadSchema::Retyped(old.key.clone()));
            }
            new.values.clone_from(&old.values);
        }
        Ok(Self { has_reasoning: self.has_reasoning, ..Self::new(fields, judged)? })
    }

    /// The JSON Schema sent as the response format.
    pub fn to_json_schema(&self) -> Value {
        if let Some(given) = &self.given {
            return given.clone();
        }
        let property = |field: &Field| {
            let mut property = json!({"type": field.kind});
            if field.kind == FieldType::Array {
                property["items"] = json!({});
            }
            if let Some(description) = &field.description {
                property["description"] = json!(description);
            }
            if field.is_list_of_values() {
                property["items"] = json!({"type": "string", "enum": field.values});
            } else if !field.values.is_empty() {
                property["enum"] = json!(field.values);
            }
            property
        };
        object(self.fields.iter().map(|field| (field.key.as_str(), property(field))))
    }

    /// The same demand in words, for servers that ignore or refuse a response format. Allowed
    /// values are left out if `told` names them all.
    pub fn in_words(&self, language: Language, told: &str) -> String {
        let (opening, one_of) = match language {
            Language::English => ("Reply with one json object:", "one of"),
            Language::Chinese => ("请只回复一个 json 对象：", "以下之一"),
        };
        if let Some(given) = &self.given {
            let opening = language.pick(
                "Reply with one json object that follows this JSON Schema:",
                "请只回复一个符合此 JSON Schema 的 json 对象：",
            );
            return format!("{opening} {given}");
        }
        let member = |field: &Field| {
            let values = field.values.iter().map(Value::to_string).collect::<Vec<_>>();
            let value = match field.values.iter().all(|value| told.contains(&*shown(value))) {
                true => field.kind.to_string(),
                false if field.is_list_of_values() => format!(
                    "{} {}",
                    language.pick("a list of any of", "以下各项组成的列表"),
                    values.join(", ")
                ),
                false => format!("{one_of} {}", values.join(", ")),
            };
            let note = field.description.as_ref().map(|text| format!(" ({text})"));
            format!("{}: {value}{}", json!(field.key), note.unwrap_or_default())
        };
        let members = self.fields.iter().map(member).collect::<Vec<_>>();
        format!("{opening} {{{}}}", members.join("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(key: &str, kind: FieldType, values: &[&str]) -> Field {
        let values = values.iter().map(|value| json!(value)).collect();
        Field { key: key.into(), kind, description: None, values }
    }

    fn label() -> Schema {
        Schema::new(vec![field("label", FieldType::String, &["order", "color"])], "label").unwrap()
    }

    #[test]
    fn evolution_adds_fields_in_order_and_keeps_the_values() {
        let fields =
            vec![field("why", FieldType::String, &[]), field("label", FieldType::String, &["x"])];
        let schema = label().evolve(fields).unwrap().to_json_schema();
        assert_eq!(schema["required"], json!(["why", "label"]));
        assert_eq!(schema["properties"]["label"]["enum"], json!(["order", "color"]));
    }

    #[test]
    fn evolution_may_not_drop_retype_or_repeat_a_field() {
        let evolve = |fields| label().evolve(fields).unwrap_err();
        let same = field("label", FieldType::String, &[]);
        assert_eq!(evolve(vec![]), BadSchema::Missing("label".into()));
        assert_eq!(
            evolve(vec![field("label", FieldType::Number, &[])]),
            BadSchema::Retyped("label".into())
        );
        assert_eq!(evolve(vec![same.clone(), same]), BadSchema::BadKey("label".into()));
    }

    #[test]
    fn the_words_name_json_and_any_values_that_are_untold() {
        assert_eq!(
            label().in_words(Language::English, "Is it an order?"),
            r#"Reply with one json object: {"label": one of "order", "color"}"#
        );
        assert!(
            label().in_words(Language::English, "order or color").ends_with(r#"{"label": string}"#)
        );
        assert!(label().in_words(Language::Chinese, "").contains("json"));
    }

    #[test]
    fn an_added_field_leaves_no_part_of_the_reply_open() {
        let label = || field("label", FieldType::String, &[]);
        let schema = Schema::new(vec![label()], "label").unwrap();
        let evolved = schema.evolve(vec![field("cues", FieldType::Array, &[]), label()]).unwrap();
        assert_eq!(evolved.fields()[0].kind, FieldType::String);
    }
}
