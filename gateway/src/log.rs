//! The log's buffer, between the requests and a coordinator.

use std::{collections::VecDeque, time::Duration};

use lathe_domain::route::table::Logged;
use lathe_proto::{
    caller::{Caller, pause},
    retry, v1,
    work::encode,
};
use lathe_telemetry::metrics::METRICS;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tonic::Code;

/// Some minutes of 2,000 short requests a second.
const MAX_BYTES: usize = 256 << 20;
/// Small commits keep the coordinator's work from holding up requests where the two share a core.
const BATCH_BYTES: usize = 1 << 20;
const GATHER: Duration = Duration::from_millis(20);

pub struct Log {
    coordinator: Caller,
    buffer: Mutex<Buffer>,
    has_news: Notify,
    /// How many items have left the buffer for good.
    done: watch::Sender<u64>,
}

#[derive(Default)]
struct Buffer {
    items: VecDeque<Vec<u8>>,
    /// With those that are on their way.
    bytes: usize,
    taken: u64,
    /// The batches that a coordinator could not read.
    refused: u64,
}

impl Log {
    pub fn new(coordinator: Caller) -> Self {
        Self {
            coordinator,
            buffer: Mutex::default(),
            has_news: Notify::new(),
            done: watch::Sender::new(0),
        }
    }

    /// False if there is no room for it.
    pub fn push(&self, item: &Logged) -> bool {
        let (item, mut buffer) = (encode(item), self.buffer.lock());
        let fits = buffer.bytes + item.len() <= MAX_BYTES;
        if fits {
            (buffer.bytes, buffer.taken) = (buffer.bytes + item.len(), buffer.taken + 1);
            METRICS.route_log_bytes.set(buffer.bytes as i64);
            buffer.items.push_back(item);
            self.has_news.notify_one();
        }
        fits
    }

    /// Resolves once all that it has taken so far has left it. False if a batch was refused meanwhile.
    pub async fn written(&self) -> bool {
        let Buffer { taken, refused, .. } = *self.buffer.lock();
        drop(self.done.subscribe().wait_for(|done| *done >= taken).await);
        self.buffer.lock().refused == refused
    }

    pub fn give_up(&self, unanswered: usize) {
        let lost = self.buffer.lock().taken - *self.done.borrow() + unanswered as u64;
        METRICS.route_log_dropped.inc_by(lost);
        tracing::error!(lost, "leaving with requests that are not logged");
    }

    pub async fn write(&self) {
        loop {
            let items = self.next_batch();
            if items.is_empty() {
                self.has_news.notified().await;
                tokio::time::sleep(GATHER).await;
                continue;
            }
            let (count, bytes) = (items.len() as u64, items.iter().map(Vec::len).sum::<usize>());
            self.send(v1::LogRequestsRequest { items }).await;
            {
                let mut buffer = self.buffer.lock();
                buffer.bytes -= bytes;
                METRICS.route_log_bytes.set(buffer.bytes as i64);
            }
            self.done.send_modify(|done| *done += count);
            if bytes < BATCH_BYTES {
                tokio::time::sleep(GATHER).await;
            }
        }
    }

    fn next_batch(&self) -> Vec<Vec<u8>> {
        let (mut buffer, mut bytes) = (self.buffer.lock(), 0);
        let count = buffer.items.iter().take_while(|item| {
            let has_room = bytes < BATCH_BYTES;
            bytes += item.len();
            has_room
        });
        let count = count.count();
        buffer.items.drain(..count).collect()
    }

    /// A full disk or a wrong token may be mended, so only a batch that cannot be read is given up.
    async fn send(&self, request: v1::LogRequestsRequest) {
        let mut has_warned = false;
        while let Err(status) =
            retry!(self.coordinator, gateway.log_requests, request.clone()).await
        {
            if !std::mem::replace(&mut has_warned, true) {
                tracing::error!("cannot log requests: {}", status.message());
            }
            if status.code() == Code::InvalidArgument {
                METRICS.route_log_dropped.inc_by(request.items.len() as u64);
                self.buffer.lock().refused += 1;
                return;
            }
            pause().await;
        }
    }
}
