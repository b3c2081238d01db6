//! What every queue must do, and what RabbitMQ must survive.

#![allow(clippy::expect_used, clippy::unwrap_used)]

mod conformance;
mod rabbit;

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use lathe_domain::{
    id::TaskId,
    ticket::{TaskKind, Ticket},
    trace::Trace,
};
use lathe_queue::Delivery;
use tokio::time::timeout;
use uuid::Uuid;

type Deliveries = BoxStream<'static, Box<dyn Delivery>>;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

fn ticket(kind: TaskKind) -> Ticket {
    Ticket {
        task: TaskId(Uuid::new_v4()),
        attempt: 1,
        kind,
        trace: Trace { id: Uuid::new_v4(), span: 1 },
    }
}

fn tickets(kind: TaskKind, count: usize) -> Vec<Ticket> {
    (0..count).map(|_| ticket(kind)).collect()
}

async fn eventually<T>(future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future).await.expect("it to happen")
}

async fn receive(deliveries: &mut Deliveries) -> Box<dyn Delivery> {
    eventually(deliveries.next()).await.expect("the stream to go on")
}

/// Receives and acknowledges a ticket.
async fn take(deliveries: &mut Deliveries) -> Ticket {
    let delivery = receive(deliveries).await;
    let ticket = delivery.ticket();
    delivery.ack().await;
    ticket
}

/// Takes tickets until each of `expected` has come, in any order and any number of times.
async fn take_all(deliveries: &mut Deliveries, expected: &[Ticket]) {
    let mut missing: HashSet<_> = expected.iter().collect();
    while !missing.is_empty() {
        let ticket = take(deliveries).await;
        assert!(missing.remove(&ticket) || expected.contains(&ticket), "unexpected {ticket:?}");
    }
}

async fn assert_nothing_comes(deliveries: &mut Deliveries) {
    let next = timeout(Duration::from_millis(300), deliveries.next()).await;
    assert_eq!(next.map(|delivery| delivery.map(|it| it.ticket())).ok(), None);
}
