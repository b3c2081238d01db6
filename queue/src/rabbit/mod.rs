//! The queue of a cluster: RabbitMQ, with one quorum queue per task kind.

mod consumer;
mod message;
mod publisher;
mod session;

use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use lapin::uri::AMQPUri;
use lathe_domain::ticket::{TaskKind, Ticket};

use self::publisher::Publisher;
use crate::{Delivery, Queue, Unavailable};

#[derive(Debug, thiserror::Error)]
#[error("the RabbitMQ URL is malformed ({0}); write amqp://USER:PASSWORD@HOST:PORT/VHOST")]
pub struct MalformedUrl(String);

/// Connects on first use, and again whenever the connection is lost.
///
/// A broker short of memory or disk stalls the connections that publish, so each subscription has
/// its own and goes on draining the queues.
pub struct RabbitQueue {
    uri: AMQPUri,
    publisher: Publisher,
}

impl RabbitQueue {
    pub fn new(url: &str) -> Result<Self, MalformedUrl> {
        let uri: AMQPUri = url.parse().map_err(MalformedUrl)?;
        Ok(Self { publisher: Publisher::new(uri.clone()), uri })
    }
}

#[async_trait]
impl Queue for RabbitQueue {
    async fn publish(&self, tickets: &[Ticket]) -> Result<(), Unavailable> {
        self.publisher.publish(tickets).await
    }

    fn consume(&self, kinds: &[TaskKind]) -> BoxStream<'static, Box<dyn Delivery>> {
        consumer::deliveries(self.uri.clone(), kinds.to_vec()).boxed()
    }

    async fn check(&self) -> Result<(), Unavailable> {
        self.publisher.check().await
    }
}

impl From<lapin::Error> for Unavailable {
    fn from(error: lapin::Error) -> Self {
        Self(error.to_string())
    }
}
