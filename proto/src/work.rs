//! Payloads between workers and coordinators.

use lathe_domain::{id::Lease, invalid::Invalid, text::clip};
use serde::{Serialize, de::DeserializeOwned};
use tonic::Status;

use crate::{error::ErrorReason, v1};

/// Payloads may change from one release to the next.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

pub fn check_releases(worker: &str, coordinator: &str) -> Result<(), Status> {
    if worker == coordinator {
        return Ok(());
    }
    let [worker, coordinator] = [worker, coordinator].map(|it| clip(it, 40));
    let message = format!(
        "the worker is lathe {worker:?} and the coordinator is lathe {coordinator:?}; they work \
         together only within one release, so upgrade the older"
    );
    Err(ErrorReason::OtherRelease.status(message))
}

pub fn encode(payload: &impl Serialize) -> Vec<u8> {
    // Our types have string keys only, which is all that this can fail on.
    serde_json::to_vec(payload).unwrap_or_default()
}

pub fn decode<T: DeserializeOwned>(field: &str, payload: &[u8]) -> Result<T, Invalid> {
    serde_json::from_slice(payload).map_err(|error| {
        Invalid::new(field, format!("{error}; run workers and coordinators of one release"))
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
