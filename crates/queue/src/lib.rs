//! Carries tickets from coordinators to workers, at least once on a good day.
//!
//! The database holds the truth, and publishes again whatever stays unclaimed, so a queue may
//! duplicate, delay or lose a ticket at the price of time only.

mod memory;
mod rabbit;

use async_trait::async_trait;
use futures::stream::BoxStream;
use lathe_domain::ticket::{TaskKind, Ticket};

pub use self::{
    memory::MemoryQueue,
    rabbit::{MalformedUrl, RabbitQueue},
};

#[derive(Debug, thiserror::Error)]
#[error("the queue is unavailable: {0}")]
pub struct Unavailable(pub String);

#[async_trait]
pub trait Queue: Send + Sync {
    /// Succeeds only when the queue has taken every ticket. Never hangs on a broker that is away.
    async fn publish(&self, tickets: &[Ticket]) -> Result<(), Unavailable>;

    /// Tickets of the given kinds. The stream outlasts outages; dropping it ends the subscription.
    fn consume(&self, kinds: &[TaskKind]) -> BoxStream<'static, Box<dyn Delivery>>;

    /// Whether the queue can be used right now.
    async fn check(&self) -> Result<(), Unavailable>;
}

/// A ticket in a worker's hands. Dropped without [`ack`](Delivery::ack), it is delivered again.
#[async_trait]
pub trait Delivery: Send {
    fn ticket(&self) -> Ticket;

    async fn ack(self: Box<Self>);
}
