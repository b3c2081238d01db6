//! The promises of [`Queue`], held against each implementation.

use futures::{StreamExt, stream};
use lathe_domain::ticket::{
    TaskKind,
    TaskKind::{Analyze, Experiment},
    Ticket,
};
use lathe_queue::{MemoryQueue, Queue};
use lathe_tests::services::RabbitMq;

use crate::{assert_nothing_comes, receive, take, take_all, ticket, tickets};

macro_rules! conformance {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn memory() {
                $test(&MemoryQueue::new()).await;
            }

            #[tokio::test]
            async fn rabbit() {
                let url = RabbitMq::shared().await.new_vhost().await;
                $test(&crate::rabbit::ready(&url).await).await;
            }
        }
    )+};
}

conformance!(
    a_large_batch_arrives_whole_and_in_order,
    a_consumer_gets_only_its_kinds,
    a_backlog_of_one_kind_does_not_hold_up_another,
    a_dropped_delivery_comes_again,
    an_acknowledged_ticket_is_gone,
    an_ended_subscription_keeps_no_tickets,
    consumers_share_the_tickets,
    an_idle_queue_is_ready,
);

async fn a_large_batch_arrives_whole_and_in_order(queue: &dyn Queue) {
    let batch: Vec<_> = (0..600).map(|attempt| Ticket { attempt, ..ticket(Experiment) }).collect();
    queue.publish(&batch).await.unwrap();

    let mut deliveries = queue.consume(TaskKind::ALL);
    for expected in batch {
        assert_eq!(take(&mut deliveries).await, expected);
    }
}

async fn a_consumer_gets_only_its_kinds(queue: &dyn Queue) {
    let all: Vec<_> = TaskKind::ALL.iter().map(|&kind| ticket(kind)).collect();
    queue.publish(&all).await.unwrap();

    for expected in all {
        let mut deliveries = queue.consume(&[expected.kind]);
        assert_eq!(take(&mut deliveries).await, expected);
        assert_nothing_comes(&mut deliveries).await;
    }
}

async fn a_backlog_of_one_kind_does_not_hold_up_another(queue: &dyn Queue) {
    queue.publish(&tickets(Experiment, 50)).await.unwrap();
    queue.publish(&[ticket(Analyze)]).await.unwrap();

    let mut deliveries = queue.consume(TaskKind::ALL);
    let mut experiments = Vec::new();
    while let delivery = receive(&mut deliveries).await
        && delivery.ticket().kind == Experiment
    {
        experiments.push(delivery);
    }
    assert!(experiments.len() < 50);
}

async fn a_dropped_delivery_comes_again(queue: &dyn Queue) {
    let ticket = ticket(Analyze);
    let mut deliveries = queue.consume(TaskKind::ALL);
    queue.publish(&[ticket]).await.unwrap();

    // More often than RabbitMQ 4 allows by default.
    for _ in 0..25 {
        assert_eq!(receive(&mut deliveries).await.ticket(), ticket);
    }
}

async fn an_acknowledged_ticket_is_gone(queue: &dyn Queue) {
    queue.publish(&[ticket(Analyze)]).await.unwrap();

    let mut deliveries = queue.consume(TaskKind::ALL);
    let delivery = receive(&mut deliveries).await;
    drop(deliveries);
    delivery.ack().await;

    assert_nothing_comes(&mut queue.consume(TaskKind::ALL)).await;
}

async fn an_ended_subscription_keeps_no_tickets(queue: &dyn Queue) {
    let batch = tickets(Experiment, 10);
    queue.publish(&batch).await.unwrap();

    let mut deliveries = queue.consume(TaskKind::ALL);
    let delivery = receive(&mut deliveries).await;
    drop((deliveries, delivery));

    take_all(&mut queue.consume(TaskKind::ALL), &batch).await;
}

async fn consumers_share_the_tickets(queue: &dyn Queue) {
    let batch = tickets(Experiment, 40);
    queue.publish(&batch).await.unwrap();

    let (mut busy, mut idle) = (queue.consume(TaskKind::ALL), queue.consume(TaskKind::ALL));
    let mut taken = vec![take(&mut busy).await];
    for _ in 0..30 {
        taken.push(take(&mut idle).await);
    }
    let mut both = stream::select(busy, idle).boxed();
    while taken.len() < batch.len() {
        taken.push(take(&mut both).await);
    }
    assert!(batch.iter().all(|ticket| taken.contains(ticket)));
}

async fn an_idle_queue_is_ready(queue: &dyn Queue) {
    queue.check().await.unwrap();
    queue.publish(&[]).await.unwrap();
    assert_nothing_comes(&mut queue.consume(TaskKind::ALL)).await;
}
