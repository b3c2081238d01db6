//! How hard a model may be driven.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Requests a minute.
    pub rpm: Option<NonZeroU32>,
    /// Tokens a minute.
    pub tpm: Option<NonZeroU32>,
    /// Calls in flight, counted until their outcome is committed.
    pub concurrency: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { rpm: None, tpm: None, concurrency: 16 }
    }
}

/// The limiter's bucket that all of a project's calls pass, before their model's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    pub bucket: Uuid,
    pub limits: Limits,
}
