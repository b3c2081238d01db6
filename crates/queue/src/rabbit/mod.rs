//! The queue of a cluster: RabbitMQ, with one quorum queue per task kind.

mod consumer;
mod message;
mod publisher;
mod session;

use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use lapin::uri::AMQPUri;
use lathe_domain::ticket::{TaskKind, Ticket};

use self::{publisher::Publisher, session::Broker};
use crate::{Delivery, Queue, Unavailable};

#[derive(Debug, thiserror::Error)]
#[error("the RabbitMQ URL is malformed ({0}); write amqp://USER:PASSWORD@HOST:PORT/VHOST")]
pub struct MalformedUrl(String);

/// Connects on first use, and again whenever the connection is lost.
///
/// A broker short of memory or disk stalls the connections that publish, so each subscription has
/// its own and goes on draining the queues.
pub struct RabbitQueue {
    broker: Broker,
    publisher: Publisher,
}

impl RabbitQueue {
    /// For `amqps://`, `ca_pem` holds authorities to trust beside the system's.
    pub fn new(url: &str, ca_pem: Option<&str>) -> Result<Self, MalformedUrl> {
        let mut uri: AMQPUri = url.parse().map_err(MalformedUrl)?;
        // A URL that ends in a slash names the empty virtual host, which RabbitMQ cannot have.
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        let broker = Broker { uri, ca_pem: ca_pem.map(Into::into) };
        Ok(Self { publisher: Publisher::new(broker.clone()), broker })
    }
}

#[async_trait]
impl Queue for RabbitQueue {
    async fn publish(&self, tickets: &[Ticket]) -> Result<(), Unavailable> {
        self.publisher.publish(tickets).await
    }

    fn consume(&self, kinds: &[TaskKind]) -> BoxStream<'static, Box<dyn Delivery>> {
        consumer::deliveries(self.broker.clone(), kinds.to_vec()).boxed()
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
