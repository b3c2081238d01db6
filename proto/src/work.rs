//! Payloads between workers and coordinators.

use lathe_domain::{invalid::Invalid, task::Lease};
use serde::{Serialize, de::DeserializeOwned};

use crate::v1;

pub fn encode(payload: &impl Serialize) -> Vec<u8> {
    // Our types have string keys only, which is all that this can fail on.
    serde_json::to_vec(payload).unwrap_or_default()
}

pub fn decode<T: DeserializeOwned>(field: &str, payload: &[u8]) -> Result<T, Invalid> {
    serde_json::from_slice(payload).map_err(|error| {
        Invalid::new(field, format!("{error}; run workers and coordinators of one version"))
    })
}

impl From<Lease> for v1::Lease {
    fn from(lease: Lease) -> Self {
        Self { task: lease.task.to_string(), attempt: lease.attempt }
    }
}

impl TryFrom<v1::Lease> for Lease {
    type Error = Invalid;

    fn try_from(lease: v1::Lease) -> Result<Self, Invalid> {
        let task = lease.task.parse().map_err(|error| Invalid::new("lease.task", error))?;
        Ok(Self { task, attempt: lease.attempt })
    }
}
