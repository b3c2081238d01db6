//! A provider's own account of what it is owed.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use serde_json::Value;

use crate::{
    project::Job,
    provider::{Request, Response},
};

/// US dollars a million tokens.
pub const INPUT_PRICE: u64 = 2;
pub const OUTPUT_PRICE: u64 = 8;

/// In millionths of a dollar. A call is charged for whether or not its caller is still there.
#[derive(Clone, Default)]
pub struct Bill(Arc<AtomicU64>);

impl Bill {
    /// The same response, charged for if it is a reply.
    pub fn charge(&self, request: &Request, response: Response) -> Response {
        self.0.fetch_add(cost(request, &response), Ordering::SeqCst);
        response
    }

    pub fn total(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }
}

/// Only a reply costs anything, and one in a batch costs half.
pub fn cost(request: &Request, response: &Response) -> u64 {
    let cost = |output| request.input_tokens() as u64 * INPUT_PRICE + output as u64 * OUTPUT_PRICE;
    response.output_tokens().map_or(0, cost) / if request.is_batched() { 2 } else { 1 }
}

/// The job with the provider's prices in one of its tables.
pub fn priced(job: Job, table: &str) -> Job {
    job.with(&format!("{table}.input_price"), INPUT_PRICE)
        .with(&format!("{table}.output_price"), OUTPUT_PRICE)
}

/// What a run, or a line of its ledger, has booked, in the bill's unit.
pub fn booked(run: &Value) -> u64 {
    (run["usage"]["cost_usd"].as_f64().expect("a known cost") * 1e6).round() as u64
}

pub fn dollars(millionths: u64) -> f64 {
    millionths as f64 / 1e6
}
