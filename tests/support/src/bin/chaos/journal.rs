//! The provider, and its own account of every reply. Each reply's reasoning is its place in that
//! account, so whatever the store holds can be traced to one payment.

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
    tickets::{self, BILLING, REFUND, SHIPPING, TASK_MODEL},
};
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
            response.reasoning(place.to_string()).after(latency)
        });
        Self { provider: provider.await.without_log(), entries, is_slow }
    }

    pub fn url(&self) -> String {
        self.provider.url()
    }

    /// So that faults find calls in flight.
    pub fn slow_down(&self) {
        self.is_slow.store(true, Relaxed);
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
            cost: bill::cost(request, response),
            time: request.arrived..request.arrived + latency,
        }
    }
}

/// A fusion that answers a question asks for words, and one that rewrites a prompt for JSON.
fn models(request: &Request) -> Response {
    match request.schema() {
        None if request.model() != TASK_MODEL => council::models(request),
        _ => council::rewriters([BILLING, REFUND, SHIPPING], &[BILLING, REFUND, SHIPPING])(request),
    }
}
