//! A subscription that outlasts the broker's outages.

use std::{sync::Arc, time::Duration};

use async_stream::{stream, try_stream};
use async_trait::async_trait;
use futures::{
    Stream, StreamExt,
    stream::{BoxStream, SelectAll},
};
use lapin::{
    Acker, Channel, Connection, Consumer,
    options::{
        BasicAckOptions, BasicConsumeOptions, BasicNackOptions, BasicQosOptions, BasicRejectOptions,
    },
    types::FieldTable,
};
use lathe_domain::ticket::{TaskKind, Ticket};
use lathe_telemetry::metrics::METRICS;
use tokio::{
    runtime::Handle,
    time::{sleep, timeout},
};

use super::{
    message,
    session::{BackOff, Broker, DEAD_LETTERS, Session, in_time, queue_of},
};
use crate::{Delivery, Unavailable};

/// Unacknowledged tickets per kind. Few, because a busy worker keeps them from an idle one.
const PREFETCH: u16 = 4;
/// A consumer that hears nothing for this long is replaced. When a queue is deleted and at once
/// declared again, RabbitMQ can leave its consumers deaf, yet counted and sent tickets.
const QUIET: Duration = Duration::from_secs(10);

/// One connection, with a consumer for each kind.
type Subscription = SelectAll<BoxStream<'static, Result<RabbitDelivery, Unavailable>>>;

pub fn deliveries(broker: Broker, kinds: Vec<TaskKind>) -> impl Stream<Item = Box<dyn Delivery>> {
    stream! {
        while !kinds.is_empty() {
            for await delivery in subscribe_eventually(&broker, &kinds).await {
                match delivery {
                    Ok(delivery) => yield Box::new(delivery) as Box<dyn Delivery>,
                    Err(error) => {
                        tracing::warn!(%error, "lost the subscription to tickets");
                        break;
                    }
                }
            }
            sleep(BackOff::new().next_wait()).await;
        }
    }
}

async fn subscribe_eventually(broker: &Broker, kinds: &[TaskKind]) -> Subscription {
    let mut back_off = None;
    loop {
        match in_time(subscribe(broker, kinds)).await {
            Ok(subscription) => {
                if back_off.is_some() {
                    tracing::info!("RabbitMQ is back");
                }
                return subscription;
            }
            Err(error) => {
                if back_off.is_none() {
                    tracing::warn!(%error, "cannot subscribe to tickets; will keep trying");
                }
                sleep(back_off.get_or_insert_with(BackOff::new).next_wait()).await;
            }
        }
    }
}

async fn subscribe(broker: &Broker, kinds: &[TaskKind]) -> Result<Subscription, Unavailable> {
    let connection = Arc::new(Session::open(broker.clone(), "consumer").await?.connection);
    let mut subscription = Subscription::new();
    for &kind in kinds {
        let connection = connection.clone();
        let mut lane = Lane::open(&connection, kind).await?;
        subscription.push(Box::pin(try_stream! {
            loop {
                match lane.next().await? {
                    Some(delivery) => yield delivery,
                    None => lane = Lane::open(&connection, kind).await?,
                }
            }
        }));
    }
    Ok(subscription)
}

/// The tickets of one kind. Closing its channel returns those that were not acknowledged.
struct Lane {
    consumer: Consumer,
    channel: Channel,
}

impl Lane {
    async fn open(connection: &Connection, kind: TaskKind) -> Result<Self, Unavailable> {
        let channel = connection.create_channel().await?;
        channel.basic_qos(PREFETCH, BasicQosOptions::default()).await?;
        let (options, arguments) = (BasicConsumeOptions::default(), FieldTable::default());
        let consumer = channel.basic_consume(queue_of(kind), "".into(), options, arguments).await?;
        Ok(Self { consumer, channel })
    }

    /// The next readable ticket, or `None` once the lane has gone [`QUIET`].
    async fn next(&mut self) -> Result<Option<RabbitDelivery>, Unavailable> {
        let cancelled = || Unavailable("RabbitMQ cancelled the subscription".into());
        while let Ok(message) = timeout(QUIET, self.consumer.next()).await {
            let message = message.ok_or_else(cancelled)??;
            match message::decode(&message.data) {
                Ok(ticket) => {
                    let channel = self.channel.clone();
                    return Ok(Some(RabbitDelivery { ticket, acker: message.acker, channel }));
                }
                Err(reason) => {
                    METRICS.dead_letters.inc();
                    tracing::warn!(%reason, "moving a message to {DEAD_LETTERS}");
                    message.reject(BasicRejectOptions { requeue: false }).await?;
                }
            }
        }
        Ok(None)
    }
}

struct RabbitDelivery {
    ticket: Ticket,
    acker: Acker,
    /// Stays open for the acknowledgement, should the lane end first.
    channel: Channel,
}

#[async_trait]
impl Delivery for RabbitDelivery {
    fn ticket(&self) -> Ticket {
        self.ticket
    }

    async fn ack(self: Box<Self>) {
        // A lost acknowledgement only has the ticket delivered again.
        in_time(async { Ok(self.acker.ack(BasicAckOptions::default()).await?) }).await.ok();
    }
}

impl Drop for RabbitDelivery {
    fn drop(&mut self) {
        if self.acker.usable()
            && let Ok(runtime) = Handle::try_current()
        {
            let (acker, channel) = (self.acker.clone(), self.channel.clone());
            runtime.spawn(async move {
                // If this fails the channel is gone, which returns the ticket as well.
                acker.nack(BasicNackOptions { requeue: true, multiple: false }).await.ok();
                drop(channel);
            });
        }
    }
}
