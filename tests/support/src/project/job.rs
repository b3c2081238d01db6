//! A job file, key by key.

use std::{collections::BTreeMap, fmt};

use serde_json::Value;

/// Keys are dotted, like `search.max_rounds`. It displays as TOML.
#[derive(Clone, Debug, Default)]
pub struct Job(BTreeMap<String, Value>);

impl Job {
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }

    /// Removes a key, or a whole table.
    pub fn without(mut self, key: &str) -> Self {
        self.0.retain(|other, _| other != key && !other.starts_with(&format!("{key}.")));
        self
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(key, value)| writeln!(f, "{key} = {}", toml(value)))
    }
}

fn toml(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(toml).collect::<Vec<_>>().join(", "))
        }
        Value::Object(members) => {
            let members = members.iter().map(|(key, value)| format!("{key} = {}", toml(value)));
            format!("{{ {} }}", members.collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}
