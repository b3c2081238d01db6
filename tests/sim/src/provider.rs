//! A provider in memory, and the faults on the way to it.

use std::time::Duration;

use async_trait::async_trait;
use http::{HeaderMap, HeaderValue};
use lathe_llm::{
    Response,
    fault::{Fault as Failure, Kind},
    http::{HttpTransport, Server},
};
use lathe_tests::tickets::TASK_MODEL;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    journal::millis,
    models::JUDGE,
    storm::Fault,
    world::{
        Name, Shared,
        audit::Payer,
        batches,
        completion::{complete, read},
    },
};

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
