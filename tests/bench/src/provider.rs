//! A provider that costs as little as one can: it reads nothing, and always gives the same answer.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Router, body::Bytes, http::header::CONTENT_TYPE, serve::ListenerExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{net::TcpSocket, sync::oneshot};

/// Serves from a thread of its own, until it is dropped.
pub struct FastProvider {
    pub url: String,
    traffic: Arc<Mutex<Traffic>>,
    _running: oneshot::Sender<()>,
}

#[derive(Default)]
pub struct Traffic {
    pub calls: usize,
    /// From the first call to the last reply.
    pub span: Duration,
    /// The mean number of calls in flight, from the first call's start to the last one's. After that
    /// a run has nothing to fill its slots with.
    pub in_flight: f64,
    first: Option<Instant>,
    /// Since the first call: the sum of all starts, and of all ends.
    starts: Duration,
    ends: Duration,
    started: usize,
}

impl Traffic {
    /// Returns the call's number, from 1.
    fn start(&mut self) -> usize {
        let now = self.first.get_or_insert_with(Instant::now).elapsed();
        let open = (self.started - self.calls) as u32;
        self.in_flight = (self.ends + now * open - self.starts).div_duration_f64(now);
        (self.starts, self.started) = (self.starts + now, self.started + 1);
        self.started
    }

    fn end(&mut self) {
        self.span = self.first.map(|first| first.elapsed()).unwrap_or_default();
        (self.ends, self.calls) = (self.ends + self.span, self.calls + 1);
    }
}

impl FastProvider {
    pub fn start(answer: &str, latency: Duration) -> Self {
        Self::uneven(answer, move |_| latency)
    }

    /// Each call's latency goes by its number.
    pub fn uneven(
        answer: &str,
        latency: impl Fn(usize) -> Duration + Clone + Send + Sync + 'static,
    ) -> Self {
        let reply = json!({
            "id": "chatcmpl-0", "object": "chat.completion", "created": 0, "model": "fake",
            "choices": [{
                "index": 0,
                "message": {"role": "assistant", "content": answer},
                "finish_reason": "stop",
            }],
            "usage": {"prompt_tokens": 60, "completion_tokens": 2, "total_tokens": 62},
        });
        let (reply, traffic) = (Bytes::from(reply.to_string()), Arc::<Mutex<Traffic>>::default());
        let seen = traffic.clone();
        let routes = Router::new().fallback(async move |_: Bytes| {
            let latency = latency(seen.lock().start());
            // Even an empty sleep would cost a tick of the timer.
            if !latency.is_zero() {
                tokio::time::sleep(latency).await;
            }
            seen.lock().end();
            ([(CONTENT_TYPE, "application/json")], reply)
        });

        let socket = TcpSocket::new_v4().expect("a socket");
        socket.bind(([127, 0, 0, 1], 0).into()).expect("a free port");
        let url = format!("http://{}/v1", socket.local_addr().expect("an address"));
        let listener = socket.listen(4096).and_then(|it| it.into_std()).expect("to listen");
        let (running, dropped) = oneshot::channel();
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            tokio::spawn(axum::serve(listener, routes).into_future());
            dropped.await.ok();
        };
        std::thread::spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime").block_on(serve);
        });
        Self { url, traffic, _running: running }
    }

    /// Since this was last asked.
    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.traffic.lock())
    }
}
