//! A call from admission to answer, with its retries.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use lathe_domain::{
    call::{Request, Tokens},
    digest::Digest,
    id::RunId,
    model::Model,
    reply::{Flaw, Reply},
    run::{Cause, Reason},
};
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

use crate::{
    Permission,
    fault::{Fault, Kind},
    health::Health,
    http::{self, Http},
    limiter::{Demand, Limiter, Settlement, Slot},
    openai::{self, Quirks},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// A provider that asks for more patience than this has closed for the day.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// Shared by all of a worker's tasks.
pub struct Client {
    http: Http,
    limiter: Arc<dyn Limiter>,
    health: Mutex<HashMap<Uuid, Arc<Health>>>,
}

/// A model, ready to be called on behalf of one run.
pub struct Endpoint {
    model: Model,
    url: Url,
    key: Option<SecretString>,
    bucket: Uuid,
    run: RunId,
    http: reqwest::Client,
    limiter: Arc<dyn Limiter>,
    health: Arc<Health>,
}

/// How a call ended. Hold it until that is committed: its slot is what bounds the calls that a
/// crash can repeat.
pub struct Exchange {
    pub result: Result<Answer, CallError>,
    pub slot: Option<Box<dyn Slot>>,
}

pub struct Answer {
    pub reply: Reply,
    pub tokens: Tokens,
    pub latency: Duration,
}

#[derive(Debug)]
pub enum CallError {
    /// Permission ended before an attempt could start.
    Withdrawn,
    /// The provider turned the request down unpaid, for a cause that the prompt is answerable for.
    Flawed(Flaw, String),
    /// This call failed while the model answered others.
    Failed(String),
    /// This call spent its attempts on errors, and no other call got through meanwhile. Either
    /// the model is down, or the row is bad and was the only one left.
    Unanswered(Cause),
    /// No call can succeed until someone has seen to the cause.
    Blocked(Cause),
}

impl Client {
    pub fn new(limiter: Arc<dyn Limiter>) -> Self {
        Self { http: Http::default(), limiter, health: Mutex::default() }
    }

    /// Reads the model's key from the environment.
    pub fn endpoint(&self, model: &Model, run: RunId) -> Result<Endpoint, Cause> {
        let misconfigured = |message: String| Cause::new(Reason::Configuration, message);
        let key = Self::key(model).map_err(misconfigured)?;
        let url = Url::parse(&model.url).map_err(|error| misconfigured(error.to_string()))?;
        let secret = key.as_ref().map_or("", ExposeSecret::expose_secret);
        let bucket = Digest::default().with(&model.url).with(&model.name).with(secret).uuid();
        let mut health = self.health.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Endpoint {
            http: self.http.client(&url).map_err(misconfigured)?,
            health: health.entry(bucket).or_default().clone(),
            limiter: self.limiter.clone(),
            model: model.clone(),
            url,
            key,
            bucket,
            run,
        })
    }

    pub fn key(model: &Model) -> Result<Option<SecretString>, String> {
        let Some(variable) = &model.settings.api_key_env else { return Ok(None) };
        match std::env::var(variable).unwrap_or_default().trim() {
            "" => Err(format!("the variable {variable} is not set; export your API key in it")),
            key if key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Some(key.into())),
            _ => {
                Err(format!("the variable {variable} holds more than a key; export the key alone"))
            }
        }
    }
}

/// How far one call has come.
#[derive(Default)]
struct Trial {
    failures: u32,
    /// The model's successes when this call first failed, and when it last did.
    successes: Option<(u64, u64)>,
    throttled_since: Option<Instant>,
}

impl Endpoint {
    /// Every attempt is admitted, and gives its slot back while it waits for the next.
    pub async fn call(&self, request: &Request, permission: &Permission) -> Exchange {
        let cap = u64::from(request.output_cap(&self.model).unwrap_or(0));
        let demand = Demand {
            bucket: self.bucket,
            run: self.run,
            limits: self.model.settings.limits,
            tokens: request.estimated_tokens() + cap,
        };
        let withdrawn = Exchange { result: Err(CallError::Withdrawn), slot: None };
        let mut trial = Trial::default();
        loop {
            let Some(mut slot) = permission.during(self.limiter.admit(&demand)).await else {
                return withdrawn;
            };
            let quirks = self.health.quirks();
            let attempt = self.attempt(request, quirks).await;
            slot.settle(settlement(&attempt, cap)).await;
            let next = match attempt {
                Ok(answer) => {
                    self.health.succeeded();
                    return Exchange { result: Ok(answer), slot: Some(slot) };
                }
                Err(fault) if self.adapt(quirks, request, &fault) => Ok(Duration::ZERO),
                Err(fault) => self.next_attempt(&mut trial, fault),
            };
            match next {
                Ok(wait) => {
                    drop(slot);
                    if permission.during(tokio::time::sleep(wait)).await.is_none() {
                        return withdrawn;
                    }
                }
                Err(error) => return Exchange { result: Err(error), slot: Some(slot) },
            }
        }
    }

    async fn attempt(&self, request: &Request, quirks: Quirks) -> Result<Answer, Fault> {
        let key = self.key.as_ref().map(ExposeSecret::expose_secret);
        let mut post = self.http.post(self.url.clone());
        if let Some(key) = key {
            post = post.bearer_auth(key);
        }
        let body = openai::body(&self.model, request, quirks).to_string();
        let timeout = Duration::from_secs(self.model.timeout_seconds.into());
        let started = Instant::now();
        let response = http::post(post, body, timeout).await.map_err(|fault| fault.without(key))?;
        let latency = started.elapsed();

        let is_success = (200..300).contains(&response.status);
        let body = serde_json::from_slice(&response.body).ok().filter(|_| is_success);
        match body.and_then(|body| openai::reply(&body, request)) {
            Some((reply, tokens)) => Ok(Answer { reply, tokens, latency }),
            None => {
                Err(Fault::of_response(response.status, &response.headers, &response.body)
                    .without(key))
            }
        }
    }

    /// Returns whether the request can be sent again in a form that the server may take.
    fn adapt(&self, sent_with: Quirks, request: &Request, fault: &Fault) -> bool {
        let Some((quirks, notice)) = sent_with.adapt(&self.model, request, fault) else {
            return false;
        };
        if self.health.learn(quirks) {
            tracing::warn!("{} {notice}", self.model.name);
        }
        true
    }

    /// How long to wait before the next attempt, or why there will be none.
    fn next_attempt(&self, trial: &mut Trial, fault: Fault) -> Result<Duration, CallError> {
        let cause = |reason, remedy: &str| {
            let (name, server) = (&self.model.name, self.url.origin().ascii_serialization());
            Cause::new(reason, format!("{name} at {server}: {}{remedy}", fault.message))
        };
        let successes = self.health.successes();
        let is_first = trial.successes.is_none();
        let (at_first, at_last) = trial.successes.unwrap_or((successes, successes));
        trial.successes = Some((at_first, successes));

        match (fault.kind, fault.wait) {
            (Kind::TooLong, _) => return Err(CallError::Flawed(Flaw::TooLong, fault.message)),
            (Kind::Filtered, _) => return Err(CallError::Flawed(Flaw::Refused, fault.message)),
            (Kind::Quota, _) => return Err(CallError::Blocked(cause(Reason::Quota, ""))),
            (Kind::Configuration, _) => {
                let remedy = " (check base_url, name and the key in api_key_env)";
                return Err(CallError::Blocked(cause(Reason::Configuration, remedy)));
            }
            // Being told to wait is no failure, as long as the wait comes to an end.
            (Kind::Throttled, Some(wait)) => {
                if successes > at_last {
                    trial.throttled_since = None;
                }
                let waited = trial.throttled_since.get_or_insert_with(Instant::now).elapsed();
                return match waited.saturating_add(wait) > LONGEST_WAIT {
                    true => {
                        Err(CallError::Blocked(cause(Reason::Quota, " (it asks for a long wait)")))
                    }
                    false => Ok(wait.max(Duration::from_millis(50))),
                };
            }
            (Kind::Throttled, None) if successes > at_last => return Ok(backoff(0)),
            (Kind::Throttled | Kind::Unreachable | Kind::Transient | Kind::Rejected, _) => {}
        }

        if is_first && self.all_calls_fail() {
            let reason =
                if fault.kind == Kind::Rejected { Reason::Configuration } else { Reason::Outage };
            return Err(CallError::Blocked(cause(reason, "")));
        }
        trial.failures += 1;
        if fault.kind != Kind::Rejected && trial.failures <= self.model.retries {
            let hint = fault.wait.unwrap_or_default().min(LONGEST_WAIT);
            return Ok(backoff(trial.failures - 1).max(hint));
        }
        let others_got_through = match fault.kind {
            Kind::Rejected => true,
            // A connection is refused to every row alike.
            Kind::Unreachable | Kind::Throttled => successes > at_last,
            _ => successes > at_first,
        };
        if others_got_through {
            return Err(CallError::Failed(fault.message));
        }
        self.health.reported();
        Err(match fault.kind {
            Kind::Transient => CallError::Unanswered(cause(Reason::Outage, "")),
            _ => CallError::Blocked(cause(Reason::Outage, "")),
        })
    }

    /// A retry queues behind every other row's first attempt, so on a large dataset no call would
    /// spend its attempts for a long time. Row after row failing for as long is the same news.
    fn all_calls_fail(&self) -> bool {
        let (calls, lasting) = self.health.failed();
        let all_backoffs = FIRST_BACKOFF * (2u32.pow(self.model.retries) - 1);
        let is_down =
            calls > self.model.settings.limits.concurrency.max(4) && lasting > all_backoffs;
        if is_down {
            self.health.reported();
        }
        is_down
    }
}

fn backoff(earlier_retries: u32) -> Duration {
    FIRST_BACKOFF * 2u32.pow(earlier_retries) + FIRST_BACKOFF.mul_f64(fastrand::f64())
}

fn settlement(attempt: &Result<Answer, Fault>, cap: u64) -> Settlement {
    match attempt {
        // These providers count the whole cap against their limit, and refund none of it.
        Ok(Answer { tokens, .. }) => {
            Settlement::Answered { tokens: tokens.input.saturating_add(tokens.output.max(cap)) }
        }
        Err(Fault { kind: Kind::Throttled, wait, .. }) => {
            Settlement::Throttled { wait: wait.filter(|wait| *wait <= LONGEST_WAIT) }
        }
        Err(_) => Settlement::Failed,
    }
}
