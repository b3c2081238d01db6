//! Buying a slice's replies through a provider's batch endpoint. A batch only fills the record of
//! calls, from which ordinary slices then take them.
//!
//! It is one task that lasts for hours, in attempts that each last seconds. An attempt ends by storing
//! the next [`Stage`] and when to go on, so nothing is held in between, and any worker can take the
//! next step. The calls' reservations belong to the task and outlive its leases. They are also the
//! batch's list of contents, since each line is named by its reservation's receipt.

use std::collections::BTreeSet;

use lathe_domain::{
    id::CallId,
    model::{call::Call, provider::Api},
};
use serde::{Deserialize, Serialize};

use crate::slice::{Slice, SliceWork};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Purchase {
    pub slice: Slice,
    pub stage: Stage,
    /// Tries in a row that have brought no reply.
    pub setbacks: u32,
    /// What went wrong with the last of them.
    pub error: Option<String>,
    /// Calls that no batch will answer. The ordinary slices see to them.
    pub refused: BTreeSet<CallId>,
    /// The first few of their errors, which may be about a parameter that every row has.
    pub objections: Vec<Objection>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objection {
    pub call: CallId,
    pub status: u16,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Reserve the calls that the record lacks. Nothing is at the provider.
    Plan,
    /// Create their batch. Providers take no idempotency key, so only the first `attempt` may do that.
    /// Any later one looks among the provider's batches for what the first may have made.
    Send {
        attempt: u32,
        api: Api,
        /// The provider's newest batch before then.
        after: Option<String>,
        /// How often it has been looked for in vain.
        looks: u32,
    },
    /// Ask after it until it ends, and book its replies.
    Wait(Pending),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub api: Api,
    pub ids: Vec<String>,
    /// Anthropic's batches carry no label. After a lost reply, any of the right size may be ours,
    /// and only its results can tell.
    pub is_known: bool,
    pub polls: u32,
    pub is_called_off: bool,
}

/// A purchase, with all that its stage needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchWork {
    pub purchase: Purchase,
    /// With no rows while it waits.
    pub cells: SliceWork,
    /// Its open reservations.
    pub reserved: Vec<Call>,
    /// A batch that is out is seen through whatever its run's state, but no new one is sent.
    pub is_running: bool,
    /// A user has stopped or cancelled the run.
    pub is_called_off: bool,
}

impl Purchase {
    pub fn new(slice: Slice) -> Self {
        let (refused, objections) = Default::default();
        Self { slice, stage: Stage::Plan, setbacks: 0, error: None, refused, objections }
    }

    /// Whether the provider has, or may have, a batch that is not booked yet.
    pub fn is_out(&self) -> bool {
        self.stage != Stage::Plan
    }

    pub fn is_called_off(&self) -> bool {
        matches!(self.stage, Stage::Wait(Pending { is_called_off: true, .. }))
    }
}
