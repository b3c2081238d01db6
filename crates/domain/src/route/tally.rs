//! What a version has done in a lane, summed as its records arrive.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::record::{Answer, Fault};
use crate::{model::call::Usage, stats::Histogram};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub requests: u64,
    pub faults: BTreeMap<Fault, u64>,
    pub usage: Usage,
    /// Of the replies, to two figures.
    pub latencies: Histogram,
    pub classes: BTreeMap<String, u64>,
}

impl Tally {
    pub fn add(&mut self, answer: &Answer) {
        self.requests += 1;
        self.usage += answer.usage;
        if let Some(fault) = answer.fault {
            *self.faults.entry(fault).or_default() += 1;
            return;
        }
        let step = 10u32.pow(answer.latency_ms.max(10).ilog10() - 1);
        self.latencies.extend([f64::from(answer.latency_ms / step * step)]);
        if self.requests.is_multiple_of(1 << 20) {
            self.latencies.make_room();
        }
        if let Some(class) = &answer.class {
            *self.classes.entry(class.clone()).or_default() += 1;
        }
    }
}
