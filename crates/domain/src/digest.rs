//! Content hashes: the source of ids, identities and every seeded draw.

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest as _, Sha256};
use uuid::Uuid;

/// SHA-256 over a sequence of parts, cut to 128 bits.
#[derive(Clone, Default)]
pub struct Digest(Sha256);

impl Digest {
    /// Hashes JSON with keys sorted and null members left out, so that adding an optional field
    /// to a type leaves the digests of stored values alone.
    pub fn of(value: &impl Serialize) -> Self {
        let mut value = to_json(value);
        drop_nulls(&mut value);
        value.sort_all_objects();
        Self::default().with(value.to_string())
    }

    pub fn add(&mut self, part: impl AsRef<[u8]>) {
        let part = part.as_ref();
        self.0.update((part.len() as u64).to_le_bytes());
        self.0.update(part);
    }

    pub fn with(mut self, part: impl AsRef<[u8]>) -> Self {
        self.add(part);
        self
    }

    pub fn uuid(self) -> Uuid {
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&self.0.finalize()[..16]);
        Uuid::from_bytes(bytes)
    }

    pub fn number(self) -> u64 {
        self.uuid().as_u64_pair().0
    }
}

/// A text's hash as `sha256sum` prints it, for hashes that users check.
pub fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// The generator for one named draw under a job's seed.
pub fn rng(seed: u64, key: &str) -> fastrand::Rng {
    fastrand::Rng::with_seed(Digest::default().with(seed.to_le_bytes()).with(key).number())
}

/// Our types have string keys only, which is all that serialising to JSON can fail on.
pub fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn key_order_and_absent_fields_do_not_matter() {
        let digest = |value| Digest::of(&value).uuid();
        assert_eq!(digest(json!({"a": 1, "b": 2})), digest(json!({"b": 2, "c": null, "a": 1})));
        assert_ne!(digest(json!({"a": 1})), digest(json!({"a": 2})));
    }

    #[test]
    fn parts_do_not_run_together() {
        let digest = |a, b| Digest::default().with(a).with(b).uuid();
        assert_ne!(digest("ab", "c"), digest("a", "bc"));
    }
}
