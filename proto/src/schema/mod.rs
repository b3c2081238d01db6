//! The one schema of a job: the messages of `job.proto`, with the options of `schema.proto`.

mod key;
mod spelling;
mod values;

use std::sync::LazyLock;

use lathe_domain::invalid::{Invalid, in_range};
use prost::{Message, Name};
use prost_reflect::DescriptorPool;
pub use prost_reflect::{
    DynamicMessage, MapKey, MessageDescriptor, ReflectMessage, Value as Field,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::{
    key::{Choice, Key},
    spelling::{Form, Spelling, json_schema, spellings},
    values::to_json,
};

#[expect(clippy::expect_used, reason = "the types and the descriptor come from one build")]
pub fn descriptor<M: Name>() -> MessageDescriptor {
    static POOL: LazyLock<DescriptorPool> =
        LazyLock::new(|| DescriptorPool::decode(crate::DESCRIPTOR).unwrap_or_default());
    POOL.get_message_by_name(&M::full_name()).expect("a message of ours")
}

pub fn dynamic<M: Name>(message: &M) -> DynamicMessage {
    let mut dynamic = DynamicMessage::new(descriptor::<M>());
    // It has the message's own descriptor, so the bytes fit.
    let _ = dynamic.transcode_from(message);
    dynamic
}

pub fn generated<M: Message + Default>(message: &DynamicMessage) -> M {
    message.transcode_to().unwrap_or_default()
}

/// A message whose own fields are within their limits, and have their defaults.
pub fn checked<M: Name + Default>(message: &M) -> Result<M, Invalid> {
    let mut message = dynamic(message);
    for key in Key::all(&message.descriptor()) {
        if message.has_field(&key.field) && !check(&key, &message.get_field(&key.field))? {
            message.clear_field(&key.field);
        }
        if !message.has_field(&key.field)
            && let Some(Ok(default)) = key.default().map(|default| key.parse(&default))
        {
            message.set_field(&key.field, default);
        }
    }
    Ok(generated(&message))
}

/// The domain's struct for a message. Each field takes the message's of the same name, unless
/// `others` has it, so a key that needs no more than its range needs no code here.
pub fn typed<T: DeserializeOwned>(message: &impl Name, others: Value) -> Result<T, Invalid> {
    let mut members = to_json(&dynamic(message));
    members.extend(others.as_object().cloned().unwrap_or_default());
    serde_json::from_value(members.into()).map_err(|error| Invalid::new("job", error))
}

/// Returns whether the value counts as set.
fn check(key: &Key, value: &Field) -> Result<bool, Invalid> {
    let (rules, refuse) = (&key.rules, |message: String| Err(Invalid::new(key.name(), message)));
    let items = value.as_list().map(<[_]>::len).or(value.as_map().map(|entries| entries.len()));
    let number = value.as_f64().or(key.json(value).as_f64());
    if let (Some(number), Some(least), Some(most)) = (number, rules.min, rules.max) {
        in_range(key.name(), number, least..=most)?;
    }
    match value {
        Field::EnumNumber(number) if key.json(value).is_null() => {
            refuse(format!("{number} is not one of this enum's values"))
        }
        Field::String(text) if rules.max_chars > 0 => match text.chars().count() {
            chars if chars > rules.max_chars as usize => {
                refuse(format!("this has {chars} characters; keep it to {}", rules.max_chars))
            }
            _ => Ok(key.field.containing_oneof().is_some_and(|oneof| !oneof.is_synthetic())
                || !text.trim().is_empty()),
        },
        _ if rules.max_items > 0 && items > Some(rules.max_items as usize) => {
            refuse(format!("keep at most {}", rules.max_items))
        }
        _ => Ok(true),
    }
}
