//! The parts of a plan on the wire.

use lathe_domain::stats::Power;
use lathe_workflows::forecast::{Estimate, Range};

use crate::v1;

impl From<Range> for v1::AmountRange {
    fn from(Range { least, most }: Range) -> Self {
        Self { least, most }
    }
}

impl From<Range> for v1::CountRange {
    fn from(Range { least, most }: Range) -> Self {
        Self { least: least as u64, most: most.ceil() as u64 }
    }
}

impl From<Estimate> for v1::Estimate {
    fn from(estimate: Estimate) -> Self {
        Self {
            calls: Some(estimate.calls.into()),
            input_tokens: Some(estimate.input.into()),
            output_tokens: Some(estimate.output.into()),
            cost_usd: estimate.cost.map(Into::into),
            duration_seconds: Some(estimate.seconds.into()),
        }
    }
}

impl v1::Power {
    pub fn new(rows: u32, Power { detectable, deviation, headroom, rows_needed }: Power) -> Self {
        Self { rows, detectable_gain: detectable, deviation, headroom, rows_needed }
    }
}
