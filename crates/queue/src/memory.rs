//! The queue of embedded mode, which lives and dies with its process.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use async_trait::async_trait;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use lathe_domain::ticket::{TaskKind, Ticket};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{Delivery, Queue, Unavailable};

/// A queue in memory. Clones share their tickets.
#[derive(Clone)]
pub struct MemoryQueue {
    lanes: HashMap<TaskKind, Arc<Lane>>,
}

impl MemoryQueue {
    pub fn new() -> Self {
        Self { lanes: TaskKind::ALL.iter().map(|&kind| (kind, Arc::default())).collect() }
    }
}

impl Default for MemoryQueue {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn publish(&self, tickets: &[Ticket]) -> Result<(), Unavailable> {
        for &ticket in tickets {
            self.lanes[&ticket.kind].push(ticket);
        }
        Ok(())
    }

    fn consume(&self, kinds: &[TaskKind]) -> BoxStream<'static, Box<dyn Delivery>> {
        stream::select_all(kinds.iter().map(|kind| deliveries(self.lanes[kind].clone()))).boxed()
    }

    async fn check(&self) -> Result<(), Unavailable> {
        Ok(())
    }
}

fn deliveries(lane: Arc<Lane>) -> BoxStream<'static, Box<dyn Delivery>> {
    stream::unfold(lane, |lane| async move {
        let ticket = lane.pop().await;
        let delivery = MemoryDelivery { ticket, lane: lane.clone(), acked: false };
        Some((Box::new(delivery) as Box<dyn Delivery>, lane))
    })
    .boxed()
}

/// The waiting tickets of one kind.
#[derive(Default)]
struct Lane {
    tickets: Mutex<VecDeque<Ticket>>,
    pushed: Notify,
}

impl Lane {
    fn push(&self, ticket: Ticket) {
        self.tickets.lock().push_back(ticket);
        // Waking only one might pick a consumer that is too busy to poll its stream.
        self.pushed.notify_waiters();
    }

    async fn pop(&self) -> Ticket {
        loop {
            let pushed = self.pushed.notified();
            if let Some(ticket) = self.tickets.lock().pop_front() {
                return ticket;
            }
            pushed.await;
        }
    }
}

struct MemoryDelivery {
    ticket: Ticket,
    lane: Arc<Lane>,
    acked: bool,
}

#[async_trait]
impl Delivery for MemoryDelivery {
    fn ticket(&self) -> Ticket {
        self.ticket
    }

    async fn ack(mut self: Box<Self>) {
        self.acked = true;
    }
}

impl Drop for MemoryDelivery {
    fn drop(&mut self) {
        if !self.acked {
            self.lane.push(self.ticket);
        }
    }
}
