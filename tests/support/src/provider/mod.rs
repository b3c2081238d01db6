//! A model provider on loopback, which answers as a closure tells it to and remembers its calls.

mod batches;
mod completion;
mod request;
mod response;

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
};

use axum::{
    Json,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Uri},
    serve::ListenerExt,
};
use serde_json::Value;
use tokio::{net::TcpListener, sync::watch, task::JoinHandle};

pub use self::{
    batches::{Batches, Mishap},
    completion::Completion,
    request::{Message, Protocol, Request},
    response::Response,
};
use crate::wait::PATIENCE;

type Script = Arc<dyn Fn(&Request) -> Response + Send + Sync>;
type Gate = Box<dyn Fn(&Request) -> bool + Send + Sync>;

/// Serves every path until it is dropped.
pub struct Provider {
    address: SocketAddr,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

struct Shared {
    script: Mutex<Script>,
    /// True for the calls that must wait.
    gate: watch::Sender<Gate>,
    traffic: watch::Sender<Traffic>,
    log: Mutex<Option<Vec<Arc<Request>>>>,
    batches: OnceLock<Batches>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// All that have arrived.
    pub calls: usize,
    /// Those that are neither answered nor abandoned by their caller.
    pub in_flight: usize,
    /// Those of them that wait at the gate.
    pub held: usize,
    pub peak_in_flight: usize,
}

impl Provider {
    pub async fn start(script: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let shared = Arc::new(Shared {
            script: Mutex::new(Arc::new(script)),
            gate: watch::Sender::new(Box::new(|_| false)),
            traffic: watch::Sender::default(),
            log: Mutex::new(Some(Vec::new())),
            batches: OnceLock::new(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let address = listener.local_addr().expect("an address");
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let routes = batches::routes().fallback(answer).layer(DefaultBodyLimit::disable());
        let server = axum::serve(listener, routes.with_state(shared.clone()));
        let server = tokio::spawn(async { server.await.expect("to serve") });
        Self { address, shared, server }
    }

    /// Counts calls without keeping them, for runs too large to remember.
    pub fn without_log(self) -> Self {
        *lock(&self.shared.log) = None;
        self
    }

    /// It has no batch endpoints until this is first asked for.
    pub fn batches(&self) -> &Batches {
        self.shared.batches.get_or_init(Batches::default)
    }

    /// For a job's `base_url`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Replaces the script, for the calls at the gate too.
    pub fn answer_with(&self, script: impl Fn(&Request) -> Response + Send + Sync + 'static) {
        *lock(&self.shared.script) = Arc::new(script);
    }

    /// Holds the calls that match, and lets go of any others.
    pub fn hold(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) {
        self.shared.gate.send_modify(|gate| *gate = Box::new(matches));
    }

    /// Answers the first `calls` since the start, and holds the rest.
    pub fn hold_after(&self, calls: usize) {
        self.hold(move |request| request.number > calls);
    }

    pub fn release(&self) {
        self.hold(|_| false);
    }

    /// In order of arrival.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        lock(&self.shared.log).clone().expect("a provider that keeps a log")
    }

    pub fn traffic(&self) -> Traffic {
        *self.shared.traffic.borrow()
    }

    pub fn calls(&self) -> usize {
        self.traffic().calls
    }

    pub async fn wait_for(&self, condition: impl Fn(&Traffic) -> bool) -> Traffic {
        let mut traffic = self.shared.traffic.subscribe();
        match tokio::time::timeout(PATIENCE, traffic.wait_for(condition)).await {
            Ok(Ok(traffic)) => *traffic,
            _ => panic!("waited in vain, with {:?}", self.traffic()),
        }
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> axum::response::Response {
    let (request, _in_flight) = shared.arrive(uri, headers, body);
    if shared.gate.borrow()(&request) {
        let _held = Counted::new(&shared.traffic, |traffic| &mut traffic.held);
        let _ = shared.gate.subscribe().wait_for(|holds| !holds(&request)).await;
    }
    let script = lock(&shared.script).clone();
    script(&request).send(&request).await
}

impl Shared {
    fn arrive(&self, uri: Uri, headers: HeaderMap, body: Value) -> (Arc<Request>, Counted<'_>) {
        let in_flight = Counted::new(&self.traffic, |traffic| &mut traffic.in_flight);
        // Under the log's lock, so that whoever sees the count finds the request.
        let (mut log, mut number) = (lock(&self.log), 0);
        self.traffic.send_modify(|traffic| {
            traffic.calls += 1;
            traffic.peak_in_flight = traffic.peak_in_flight.max(traffic.in_flight);
            number = traffic.calls;
        });
        let request = Arc::new(Request::new(number, uri, headers, body));
        log.iter_mut().for_each(|log| log.push(request.clone()));
        (request, in_flight)
    }
}

/// Adds one to a gauge while it lives. A caller that hangs up drops it.
struct Counted<'a> {
    traffic: &'a watch::Sender<Traffic>,
    gauge: fn(&mut Traffic) -> &mut usize,
}

impl<'a> Counted<'a> {
    fn new(traffic: &'a watch::Sender<Traffic>, gauge: fn(&mut Traffic) -> &mut usize) -> Self {
        traffic.send_modify(|traffic| *gauge(traffic) += 1);
        Self { traffic, gauge }
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.traffic.send_modify(|traffic| *(self.gauge)(traffic) -= 1);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no panic under the lock")
}
