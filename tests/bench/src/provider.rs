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
    first: Option<Instant>,
}

impl FastProvider {
    pub fn start(answer: &str, latency: Duration) -> Self {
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
            let first = *seen.lock().first.get_or_insert_with(Instant::now);
            // Even an empty sleep would cost a tick of the timer.
            if !latency.is_zero() {
                tokio::time::sleep(latency).await;
            }
            let mut seen = seen.lock();
            (seen.calls, seen.span) = (seen.calls + 1, first.elapsed());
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
