//! RabbitMQ under faults.

use std::time::Duration;

use futures::StreamExt;
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use lathe_domain::ticket::{
    TaskKind,
    TaskKind::{Analyze, Experiment},
};
use lathe_queue::{Queue, RabbitQueue};
use lathe_tests::services::RabbitMq;
use serde_json::json;
use tokio::{net::TcpListener, time::sleep};

use crate::{assert_nothing_comes, eventually, receive, take, take_all, ticket, tickets};

/// A queue, and a channel through which to meddle with it.
async fn queue_and_channel() -> (RabbitQueue, Channel) {
    let url = RabbitMq::shared().await.new_vhost().await;
    let connection = Connection::connect(&url, ConnectionProperties::default()).await.unwrap();
    (ready(&url).await, connection.create_channel().await.unwrap())
}

/// A new virtual host's queues are slow to declare on a busy machine.
pub async fn ready(url: &str) -> RabbitQueue {
    let queue = RabbitQueue::new(url, None).unwrap();
    until_ready(&queue).await;
    queue
}

async fn until_ready(queue: &RabbitQueue) {
    eventually(async {
        while queue.check().await.is_err() {
            sleep(Duration::from_millis(50)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_url_that_ends_in_a_slash_means_the_default_virtual_host() {
    let url = RabbitMq::shared().await.url();
    ready(url.strip_suffix("%2f").unwrap()).await;
}

/// One story, because a broker takes seconds to start.
#[tokio::test]
async fn a_broker_may_be_purged_run_short_of_memory_and_crash() {
    let mut broker = RabbitMq::start().await;
    let queue = ready(&broker.url()).await;

    queue.publish(&tickets(Experiment, 20)).await.unwrap();
    broker.purge().await;
    let confirmed = tickets(Experiment, 20);
    queue.publish(&confirmed).await.unwrap();

    broker.raise_memory_alarm().await;
    eventually(queue.publish(&confirmed)).await.unwrap_err();
    queue.check().await.unwrap_err();
    let mut early = queue.consume(&[Experiment]);
    let in_hand = receive(&mut early).await;
    assert_eq!(in_hand.ticket(), confirmed[0]);

    broker.stop().await;
    queue.publish(&[ticket(Experiment)]).await.unwrap_err();
    queue.check().await.unwrap_err();
    in_hand.ack().await;
    let mut late = RabbitQueue::new(&broker.url(), None).unwrap().consume(&[Analyze]);
    assert_nothing_comes(&mut late).await;

    broker.restart().await;
    until_ready(&queue).await;
    take_all(&mut early, &confirmed).await;
    let fresh = ticket(Analyze);
    queue.publish(&[fresh]).await.unwrap();
    assert_eq!(take(&mut late).await, fresh);
}

#[tokio::test]
async fn a_publisher_declares_a_deleted_queue_again() {
    let (queue, channel) = queue_and_channel().await;
    channel.queue_delete("lathe.analyze".into(), Default::default()).await.unwrap();

    let ticket = ticket(Analyze);
    queue.publish(&[ticket]).await.unwrap();
    assert_eq!(take(&mut queue.consume(TaskKind::ALL)).await, ticket);
}

#[tokio::test]
async fn a_subscription_outlasts_the_deletion_of_one_of_its_queues() {
    let (queue, channel) = queue_and_channel().await;
    let mut deliveries = queue.consume(TaskKind::ALL);
    let (before, after) = (ticket(Analyze), ticket(Analyze));
    queue.publish(&[before]).await.unwrap();
    assert_eq!(take(&mut deliveries).await, before);

    channel.queue_delete("lathe.analyze".into(), Default::default()).await.unwrap();
    queue.publish(&[after]).await.unwrap();
    assert_eq!(take(&mut deliveries).await, after);
}

#[tokio::test]
async fn unreadable_tickets_become_dead_letters() {
    let (queue, channel) = queue_and_channel().await;
    let unreadable = [
        "not JSON".to_owned(),
        json!({ "version": 1, "ticket": { "kind": "refusal of" } }).to_string(),
        json!({ "version": 2, "ticket": ticket(Analyze) }).to_string(),
    ];
    channel.confirm_select(Default::default()).await.unwrap();
    for body in &unreadable {
        let (key, properties) = ("lathe.analyze".into(), BasicProperties::default());
        let sent =
            channel.basic_publish("".into(), key, Default::default(), body.as_bytes(), properties);
        sent.await.unwrap().await.unwrap();
    }
    let readable = ticket(Analyze);
    queue.publish(&[readable]).await.unwrap();

    let mut deliveries = queue.consume(TaskKind::ALL);
    assert_eq!(take(&mut deliveries).await, readable);
    assert_eq!(lathe_telemetry::metrics::METRICS.dead_letters.get(), unreadable.len() as u64);

    let name = "lathe.dead-letters".into();
    let dead = channel.basic_consume(name, "".into(), Default::default(), Default::default());
    let dead = dead.await.unwrap().take(unreadable.len()).map(|message| message.unwrap().data);
    let dead: Vec<_> = eventually(dead.collect()).await;
    assert!(unreadable.iter().all(|body| dead.iter().any(|data| data == body.as_bytes())));
}

#[tokio::test]
async fn a_silent_broker_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let queue =
        RabbitQueue::new(&format!("amqp://{}", silent.local_addr().unwrap()), None).unwrap();

    let error = eventually(queue.publish(&[ticket(Analyze)])).await.unwrap_err();
    assert!(error.to_string().contains("did not answer"), "{error}");
}

#[tokio::test]
async fn errors_keep_the_password_to_themselves() {
    let url = RabbitMq::shared().await.url().replace(":guest@", ":hunter2@");
    let refused = RabbitQueue::new(&url, None).unwrap().check().await.unwrap_err();
    assert!(!format!("{refused:?}").contains("hunter2"), "{refused}");

    for url in [url.replace("amqp:", "http:"), url.replace("amqp://", ""), format!("{url}#a")] {
        let malformed = RabbitQueue::new(&url, None).err().unwrap();
        assert!(!format!("{malformed:?}").contains("hunter2"), "{malformed}");
    }
}
