//! A field of a job, with what its options and its comment say.

use prost_reflect::{DynamicMessage, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use serde_json::Value;

use crate::v1::KeyRules;

#[derive(Clone)]
pub struct Key {
    pub field: FieldDescriptor,
    pub rules: KeyRules,
}

/// An enum's value, as a job file spells it.
pub struct Choice {
    pub word: String,
    pub number: i32,
    pub about: String,
}

impl Key {
    pub fn all(message: &MessageDescriptor) -> Vec<Self> {
        let option = message.parent_pool().get_extension_by_name("lathe.v1.key");
        let key = |field: FieldDescriptor| {
            let rules = option.as_ref().and_then(|option| {
                field.options().get_extension(option).as_message().map(DynamicMessage::transcode_to)
            });
            Self { rules: rules.and_then(Result::ok).unwrap_or_default(), field }
        };
        message.fields().map(key).collect()
    }

    /// The key's name as the job file spells it, and so as refusals do.
    pub fn name(&self) -> &str {
        let KeyRules { name, file_key, api_only, .. } = &self.rules;
        match (name.as_str(), file_key.as_str()) {
            ("", "") => self.field.name(),
            ("", file_key) if *api_only => file_key,
            ("", _) => self.field.name(),
            (name, _) => name,
        }
    }

    pub fn about(&self) -> String {
        comment(&self.field.parent_file(), self.field.path())
    }

    pub fn default(&self) -> Option<Value> {
        self.rules.default.parse().ok()
    }

    /// The message of a field that the job file gives as a table, or as a list of tables.
    pub fn table(&self) -> Option<MessageDescriptor> {
        let message = self.field.kind().as_message().cloned();
        message.filter(|message| {
            !(self.field.is_map() || self.rules.path || message.name() == "RowFilter")
        })
    }

    /// The message of a map's values, if they are tables.
    pub fn entry_table(&self) -> Option<MessageDescriptor> {
        let entry =
            self.field.kind().as_message().filter(|_| self.field.is_map())?.map_entry_value_field();
        entry.kind().as_message().cloned()
    }

    /// Empty unless it is an enum. `STRATEGY_AUTO` is `auto`.
    pub fn choices(&self) -> Vec<Choice> {
        let Kind::Enum(values) = self.field.kind() else { return Vec::new() };
        let unspecified = values.default_value();
        let prefix = unspecified.name().trim_end_matches("UNSPECIFIED");
        let choice = |value: prost_reflect::EnumValueDescriptor| Choice {
            word: value.name().trim_start_matches(prefix).to_lowercase(),
            number: value.number(),
            about: comment(&values.parent_file(), value.path()),
        };
        values.values().filter(|value| value.number() != 0).map(choice).collect()
    }
}

fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let mut places =
        file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let comment =
        places.find(|place| place.path == path).map_or("", |place| place.leading_comments());
    Vec::from_iter(comment.split_whitespace()).join(" ")
}
