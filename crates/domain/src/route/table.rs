//! What a gateway is told by the coordinators, and what it tells them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Route, label::Label, record::Record};
use crate::access::{Principal, Project};

/// All that it takes to serve, so that a gateway can go on with no coordinator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub routes: Vec<Entry>,
    /// By their hashes. Unset if the server has no tokens.
    pub tokens: Option<BTreeMap<String, Principal>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub project: Project,
    /// Its models are complete, and of its earlier versions it has only the last.
    pub route: Route,
    /// Why it must not be served just now.
    pub refusal: Option<Refusal>,
    /// A day since 1970, and what the log has of that day's cost, if the route has a cap.
    pub spent: (i64, u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Refusal {
    /// The project's monthly quota is used up.
    Quota,
    /// Its production model may no longer be called, for this cause.
    Model(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Logged {
    pub project: Project,
    pub route: String,
    pub item: Item,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Item {
    Request(Box<Record>),
    /// With the name of the token that gave it.
    Feedback(Box<Label>, String),
}
