//! The provider's reply to one call. It charges nearly as much as it may, so that one call too many
//! passes a cap.

use lathe_tests::{
    bill::{INPUT_PRICE, OUTPUT_PRICE},
    provider::Request,
    tickets::{self, EMBEDDER},
};
use serde_json::{Value, json};

use crate::{
    models,
    world::{World, audit::Payer},
};

/// Charges for a call, and returns the charge's number and the reply.
pub fn complete(
    world: &mut World,
    job: usize,
    payer: Payer,
    body: &str,
    will_fail: bool,
) -> (usize, Value) {
    let request = read(body);
    let (input, output) = (body.len() as u64, request.output_cap().unwrap_or(0) * 3 / 4);
    let full = 1_000 * (input * INPUT_PRICE + output * OUTPUT_PRICE);
    let cost = if payer == Payer::Batch { full / 2 } else { full };
    world.storm.steps += 1;
    let number = world.bill.charge(&mut world.journal, job, payer, cost, will_fail);
    // Nothing acts on an embedder's reported name or on a count of reasoning, so those can take the
    // bill's number into the record.
    let reply = match request.model() {
        EMBEDDER => json!({
            "model": number.to_string(),
            "data": tickets::embeddings(&request),
            "usage": {"prompt_tokens": input},
        }),
        _ => {
            let content = models::reply(&request, world.bill.accounts[job].is_optimizer_broken);
            json!({
                "choices": [{
                    "message": {"role": "assistant", "content": content},
                    "finish_reason": "stop",
                }],
                "usage": {
                    "prompt_tokens": input,
                    "completion_tokens": output,
                    "completion_tokens_details": {"reasoning_tokens": number},
                },
            })
        }
    };
    (number, reply)
}

pub fn read(body: &str) -> Request {
    Request::new(0, Default::default(), Default::default(), body.parse().unwrap_or_default())
}
