//! The provider, and its own account of every reply. Each reply's reasoning, or an embedding's model,
//! is its place in that account, so whatever the store holds can be traced to one payment.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use lathe_domain::digest::Digest;
use lathe_tests::{
    bill, council,
    provider::{Provider, Request, Response},
    tickets::{self, BILLING, EMBEDDER, REFUND, SHIPPING, TASK_MODEL},
};
use serde_json::json;
use uuid::Uuid;

const LATENCY_MS: Range<u64> = 500..1500;

#[derive(Clone)]
pub struct Entry {
    /// The number of the job, which is the last part of its URL's path.
    pub job: usize,
    pub model: String,
    /// The same for the same request.
    pub request: Uuid,
    /// The one that the task model was asked about.
    pub row: Option<usize>,
    pub reply: String,
    /// Owed whether or not the caller is still there.
    pub cost: u64,
    pub is_batched: bool,
    pub time: Range<Instant>,
}

pub struct Journal {
    provider: Provider,
    entries: Arc<Mutex<Vec<Entry>>>,
    is_slow: Arc<AtomicBool>,
}

impl Journal {
    pub async fn start() -> Self {
        let (entries, is_slow) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<AtomicBool>::default());
        let shared = (entries.clone(), is_slow.clone());
        let provider = Provider::start(move |request| {
            let (entries, is_slow) = &shared;
            let latency = if is_slow.load(Relaxed) { fastrand::u64(LATENCY_MS) } else { 0 };
            let (response, latency) = (models(request), Duration::from_millis(latency));
            let entry = Entry::of(request, &response, latency);
            let mut entries = entries.lock().expect("no panic under the lock");
            let place = entries.len();
            entries.push(entry);
            match request.model() {
                EMBEDDER => embeddings(request, place),
                _ => response.reasoning(place.to_string()),
            }
            .after(latency)
        });
        let journal = Self { provider: provider.await.without_log(), entries, is_slow };
        journal.hold_batches(false);
        journal
    }

    pub fn url(&self) -> String {
        self.provider.url()
    }

    /// So that faults find calls in flight.
    pub fn slow_down(&self) {
        self.is_slow.store(true, Relaxed);
    }

    /// While they are held, batches stay at work.
    pub fn hold_batches(&self, are_held: bool) {
        self.provider.batches().hold(are_held);
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.entries.lock().expect("no panic under the lock").clone()
    }
}

impl Entry {
    fn of(request: &Request, response: &Response, latency: Duration) -> Self {
        let job = request.uri.path().split('/').find_map(|part| part.parse().ok());
        Self {
            job: job.expect("a job's number"),
            model: request.model().into(),
            request: Digest::of(&request.body).uuid(),
            row: (request.model() == TASK_MODEL).then(|| tickets::asked(request)),
            reply: response.words().unwrap_or_default().into(),
            cost: match request.model() {
                EMBEDDER => request.items().len() as u64 * bill::INPUT_PRICE,
                _ => bill::cost(request, response),
            },
            is_batched: request.is_batched(),
            time: request.arrived..request.arrived + latency,
        }
    }
}

/// A fusion that answers a question asks for words, and one that rewrites a prompt for JSON.
fn models(request: &Request) -> Response {
    match request.schema() {
        None if request.model() == EMBEDDER => Response::text(""),
        None if request.model() != TASK_MODEL => council::models(request),
        _ => council::rewriters([BILLING, REFUND, SHIPPING], &[BILLING, REFUND, SHIPPING])(request),
    }
}

/// Each text takes one token.
fn embeddings(request: &Request, place: usize) -> Response {
    let (data, usage) =
        (tickets::embeddings(request), json!({"prompt_tokens": request.items().len()}));
    Response::raw(200, json!({"model": place.to_string(), "data": data, "usage": usage}))
}
