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
use lathe_tests::{
    provider::Request,
    tickets::{self, EMBEDDER, TASK_MODEL},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    journal::millis,
    models::{self, JUDGE},
    storm::Fault,
    world::{Name, Shared, World, audit::Payer, batches},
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
        let path = Vec::from_iter(to.url.path_segments().into_iter().flatten());
        let job = path[0].parse().unwrap_or_default();
        match path.iter().position(|part| ["files", "batches"].contains(part)) {
            Some(at) => self.manage_batch(job, &path[at..], body.as_deref()).await,
            None => self.call(job, &body.unwrap_or_default(), timeout).await,
        }
    }
}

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

fn read(body: &str) -> Request {
    Request::new(0, Default::default(), Default::default(), body.parse().unwrap_or_default())
}

impl Provider {
    async fn call(&self, job: usize, body: &str, timeout: Duration) -> Result<Response, Failure> {
        let (fault, latency) = (self.fault(read(body).model()), self.latency());
        if let Some(refusal) = fault.and_then(refusal) {
            sleep(latency).await;
            return Ok(refusal);
        }
        let payer = Payer::Worker(self.worker);
        let (number, reply) = complete(&mut self.world.get(), job, payer, body, fault.is_some());
        sleep(if fault == Some(Fault::Silence) { timeout } else { latency }).await;
        self.world.get().bill.answered(number);
        match fault {
            Some(Fault::Silence) => Err(Failure::timed_out(timeout)),
            Some(Fault::BrokenConnection) => Err(Failure::new(Kind::Transient, "it broke")),
            Some(_) => Ok(error(500, "something went wrong")),
            None => Ok(response(200, reply)),
        }
    }

    /// A server's error comes before the request takes effect, and a connection breaks after.
    async fn manage_batch(
        &self,
        job: usize,
        path: &[&str],
        body: Option<&str>,
    ) -> Result<Response, Failure> {
        let strikes =
            |fault| self.world.get().strikes(fault, format_args!("{} to {path:?}", self.worker));
        sleep(self.latency()).await;
        if strikes(Fault::ServerError) {
            return Ok(error(500, "something went wrong"));
        }
        let reply = batches::exchange(&mut self.world.get(), job, path, body);
        sleep(self.latency()).await;
        match strikes(Fault::BrokenConnection) {
            true => Err(Failure::new(Kind::Transient, "it broke")),
            false => Ok(reply.map_or_else(|| error(404, "not found"), |it| response(200, it))),
        }
    }

    fn latency(&self) -> Duration {
        millis(self.world.get().rng.i64(LATENCY))
    }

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

fn response(status: u16, body: impl ToString) -> Response {
    Response { status, headers: HeaderMap::new(), body: body.to_string().into_bytes() }
}
