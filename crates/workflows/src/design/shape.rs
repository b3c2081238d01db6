//! The JSON Schema of expected answers that are objects: inferred from them, or held against them.

use lathe_domain::{
    dataset::{is_empty, items},
    model::schema::{array, object},
    scoring::{
        find::marked_number,
        same::{are_same, date, quantity},
    },
    text::shown,
};
use serde_json::{Value, json};

/// An object with more different keys than this uses them as data, and is left open.
const MAX_KEYS: usize = 200;
/// How deep a user's schema is followed, since it may refer to itself.
const MAX_DEPTH: usize = 12;

/// What some values have in common. A value that is text counts as what it spells.
#[derive(Clone, Default)]
pub struct Shape {
    members: Option<Vec<(String, Shape)>>,
    items: Option<Box<Shape>>,
    objects: u32,
    singles: u32,
    numbers: u32,
    booleans: u32,
    dates: u32,
}

impl Shape {
    pub fn add(&mut self, value: &Value) {
        match value {
            Value::Object(object) => {
                self.objects += 1;
                let members = self.members.get_or_insert_default();
                for (key, value) in object {
                    if members.len() <= MAX_KEYS && members.iter().all(|(known, _)| known != key) {
                        members.push((key.clone(), Self::default()));
                    }
                    members
                        .iter_mut()
                        .filter(|(known, _)| known == key)
                        .for_each(|(_, it)| it.add(value));
                }
            }
            Value::Array(items) => {
                let shape = self.items.get_or_insert_default();
                items.iter().for_each(|item| shape.add(item));
            }
            _ if is_empty(value) => {}
            // Each count is of use only while every value has been of its kind.
            _ => {
                let (text, all) = (shown(value), self.singles);
                self.numbers += u32::from(self.numbers == all && quantity(value).is_some());
                self.booleans +=
                    u32::from(self.booleans == all && text.to_lowercase().parse::<bool>().is_ok());
                self.dates += u32::from(self.dates == all && date(&text).is_some());
                self.singles += 1;
            }
        }
    }

    pub fn is_list(&self) -> bool {
        self.items.is_some()
    }

    pub fn has_objects(&self) -> bool {
        self.members.is_some() || self.items.as_ref().is_some_and(|items| items.has_objects())
    }

    /// The dotted path of every field.
    pub fn paths(&self) -> Vec<String> {
        let of_member = |(key, shape): &(String, Self)| {
            let inner = shape.paths().into_iter().map(|path| format!("{key}.{path}"));
            Vec::from_iter([key.clone()].into_iter().chain(inner))
        };
        let own = self.members.iter().flatten().flat_map(of_member);
        own.chain(self.items.iter().flat_map(|items| items.paths())).collect()
    }

    pub fn schema(&self) -> Value {
        self.schema_among(0)
    }

    /// A field may be null only if some of the `holders` that could have it do not. Small models
    /// answer null wherever they may.
    fn schema_among(&self, holders: u32) -> Value {
        let typed =
            |kind: &str| if self.singles < holders { json!([kind, "null"]) } else { json!(kind) };
        let is_all = |count| self.singles > 0 && count == self.singles;
        match (&self.items, &self.members) {
            (Some(items), _) => array(items.schema()),
            (_, Some(members)) if members.len() > MAX_KEYS => json!({"type": "object"}),
            (_, Some(members)) => object(
                members.iter().map(|(key, shape)| (key.as_str(), shape.schema_among(self.objects))),
            ),
            _ if is_all(self.numbers) => json!({"type": typed("number")}),
            _ if is_all(self.booleans) => json!({"type": typed("boolean")}),
            _ if is_all(self.dates) => {
                json!({"type": typed("string"), "description": "YYYY-MM-DD"})
            }
            _ => json!({"type": typed("string")}),
        }
    }
}

/// An expected answer with each number and boolean that it has as text in its schema's type.
pub fn conformed(value: Value, schema: &Value) -> Value {
    let is_a = |kind: &str| items(&schema["type"]).iter().any(|own| own == kind);
    match value {
        Value::Object(members) => members
            .into_iter()
            .map(|(key, value)| (key.clone(), conformed(value, &schema["properties"][key])))
            .collect(),
        Value::Array(list) => {
            list.into_iter().map(|item| conformed(item, &schema["items"])).collect()
        }
        _ if is_empty(&value) && is_a("null") => Value::Null,
        Value::String(text) if is_a("boolean") => {
            text.to_lowercase().parse().unwrap_or(text.into())
        }
        // A worked solution has no place in a field for a number.
        Value::String(text) if is_a("number") || is_a("integer") => marked_number(&text)
            .and_then(|number| number.to_string().parse().ok())
            .unwrap_or(text.into()),
        other => other,
    }
}

/// A part of a user's JSON Schema.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    root: &'a Value,
    own: &'a Value,
    depth: usize,
}

impl<'a> Given<'a> {
    /// The part for the answer, which is the whole object or one `field` of it.
    pub fn new(root: &'a Value, field: Option<&str>) -> Self {
        let whole = Self { root, own: root, depth: 0 };
        field.map_or(whole, |key| whole.inner(&root["properties"][key]))
    }

    fn inner(self, schema: &'a Value) -> Self {
        let referred =
            schema["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
        Self { own: referred.unwrap_or(schema), depth: self.depth + 1, ..self }
    }

    fn choices(self) -> impl Iterator<Item = Self> {
        let lists = ["anyOf", "oneOf"].into_iter().filter_map(move |key| self.own[key].as_array());
        lists.flatten().map(move |choice| self.inner(choice))
    }

    /// Its fields that no expected answer has, as dotted paths.
    pub fn beyond(self, shape: &Shape) -> Vec<String> {
        let mut paths = Vec::new();
        if self.depth < MAX_DEPTH && shape.has_objects() {
            for (key, member) in self.own["properties"].as_object().into_iter().flatten() {
                match shape.members.iter().flatten().find(|(known, _)| known == key) {
                    Some((_, shape)) => paths.extend(
                        self.inner(member).beyond(shape).iter().map(|path| format!("{key}.{path}")),
                    ),
                    None => paths.push(key.clone()),
                }
            }
            paths.extend(
                shape.items.iter().flat_map(|items| self.inner(&self.own["items"]).beyond(items)),
            );
            paths.extend(self.choices().take(2).flat_map(|choice| choice.beyond(shape)));
        }
        paths
    }

    /// Says why no reply that follows the schema could be right for this value. Spelling is no
    /// obstacle, so this asks less than a validator would.
    pub fn admits(self, value: &Value) -> Result<(), String> {
        if self.depth > MAX_DEPTH || is_empty(value) {
            return Ok(());
        }
        if self.choices().next().is_some() {
            let real = self.choices().filter(|choice| choice.own["type"] != "null");
            // Choices among choices may refer to each other, and would multiply at every level.
            let admits =
                |it: Self| if it.choices().next().is_some() { Ok(()) } else { it.admits(value) };
            return real.map(admits).reduce(Result::or).unwrap_or(Ok(()));
        }
        let allows =
            |kind: &str| items(&self.own["type"]).iter().any(|own| own.is_null() || own == kind);
        match value {
            Value::Object(members) if allows("object") => {
                let Some(known) = self.own["properties"].as_object() else { return Ok(()) };
                members.iter().filter(|(_, value)| !is_empty(value)).try_for_each(|(key, value)| {
                    self.inner(known.get(key).ok_or(format!("lacks the field \"{key}\""))?)
                        .admits(value)
                })
            }
            Value::Array(list) if allows("array") => {
                list.iter().try_for_each(|item| self.inner(&self.own["items"]).admits(item))
            }
            Value::Array(accepted) => {
                accepted.iter().map(|it| self.admits(it)).reduce(Result::or).unwrap_or(Ok(()))
            }
            _ => {
                let is_number =
                    (allows("number") || allows("integer")) && quantity(value).is_some();
                let is_flag =
                    allows("boolean") && shown(value).to_lowercase().parse::<bool>().is_ok();
                let is_listed = self.own["enum"]
                    .as_array()
                    .is_none_or(|all| all.iter().any(|it| are_same(it, value)));
                let fits = !value.is_object()
                    && (allows("string") || allows("array") || is_number || is_flag)
                    && is_listed;
                if fits { Ok(()) } else { Err(format!("does not allow {value}")) }
            }
        }
    }
}
