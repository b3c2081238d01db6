//! A provider in memory. It charges for a call as it arrives, and nearly as much as it may, so that
//! one call too many passes a cap.

use std::time::Duration;

use async_trait::async_trait;
use http::{HeaderMap, HeaderValue};
use lathe_llm::{
    fault::{Fault as Failure, Kind},
    http::{HttpTransport, Server},
    response::Response,
};
use lathe_tests::{provider::Request, tickets::TASK_MODEL};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    journal::millis,
    models::{self, JUDGE},
    storm::Fault,
    world::{Name, Shared},
};

/// In dollars a million tokens.
pub const INPUT_PRICE: u64 = 2;
pub const OUTPUT_PRICE: u64 = 8;
/// In milliseconds.
const LATENCY: std::ops::Range<i64> = 1..50;

/// As one worker reaches it.
pub struct Provider {
    pub world: Shared,
    pub worker: Name,
}

/// Each job has its own address, and so its own account. Nothing is ever sent there.
pub fn url(job: usize) -> String {
    format!("http://127.0.0.1/{job}")
}

#[async_trait]
impl HttpTransport for Provider {
    async fn send(
        &self,
        to: &Server,
        body: Option<String>,
        timeout: Duration,
    ) -> Result<Response, Failure> {
        let body = body.unwrap_or_default();
        let job = to.url.path_segments().and_then(|mut path| path.next()?.parse().ok());
        let json = serde_json::from_str(&body).unwrap_or_default();
        let request = Request::new(0, Default::default(), Default::default(), json);
        let fault = self.fault(request.model());
        let latency = millis(self.world.get().rng.i64(LATENCY));
        if let Some(refusal) = fault.and_then(refusal) {
            sleep(latency).await;
            return Ok(refusal);
        }

        let output = request.body["max_tokens"].as_u64().unwrap_or(0) * 3 / 4;
        let (input, job) = (body.len() as u64, job.unwrap_or_default());
        let cost = 1_000 * (input * INPUT_PRICE + output * OUTPUT_PRICE);
        let (number, is_broken) = {
            let world = &mut *self.world.get();
            world.storm.steps += 1;
            let number =
                world.bill.charge(&mut world.journal, job, self.worker, cost, fault.is_some());
            (number, world.bill.accounts[job].is_optimizer_broken)
        };
        sleep(if fault == Some(Fault::Silence) { timeout } else { latency }).await;
        self.world.get().bill.answered(number);
        match fault {
            Some(Fault::Silence) => Err(Failure::timed_out(timeout)),
            Some(Fault::BrokenConnection) => Err(Failure::new(Kind::Transient, "it broke")),
            Some(_) => Ok(error(500, "something went wrong")),
            None => Ok(response(
                200,
                json!({
                    "choices": [{
                        "message": {"role": "assistant", "content": models::reply(&request, is_broken)},
                        "finish_reason": "stop",
                    }],
                    "usage": {
                        "prompt_tokens": input,
                        "completion_tokens": output,
                        // Nothing acts on this figure, so it can take the bill's number into the record.
                        "completion_tokens_details": {"reasoning_tokens": number},
                    },
                }),
            )),
        }
    }
}

impl Provider {
    fn fault(&self, model: &str) -> Option<Fault> {
        use Fault::*;
        // A search that is refused a rewrite rightly goes on without it. A cell is sent again.
        let rejection = [TASK_MODEL, JUDGE].contains(&model).then_some(Rejection);
        let faults = [ServerError, Throttle, SpentQuota, Silence, BrokenConnection];
        let mut world = self.world.get();
        let strikes =
            |&fault: &Fault| world.strikes(fault, format_args!("{} to {model}", self.worker));
        faults.into_iter().chain(rejection).find(strikes)
    }
}

/// Those that cost nothing.
fn refusal(fault: Fault) -> Option<Response> {
    match fault {
        Fault::Rejection => Some(error(400, "this will not do")),
        Fault::SpentQuota => Some(error(429, "insufficient_quota")),
        Fault::Throttle => {
            let mut throttled = error(429, "slow down");
            throttled.headers.insert("retry-after-ms", HeaderValue::from(200));
            Some(throttled)
        }
        _ => None,
    }
}

fn error(status: u16, message: &str) -> Response {
    response(status, json!({"error": {"message": message}}))
}

fn response(status: u16, body: Value) -> Response {
    Response { status, headers: HeaderMap::new(), body: body.to_string().into_bytes() }
}
