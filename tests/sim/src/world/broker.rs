//! A broker that loses, duplicates and delays tickets.

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use lathe_domain::{
    Timestamp,
    ticket::{TaskKind, Ticket},
};
use lathe_queue::{Delivery, Queue, Unavailable};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::{
    journal::Short,
    storm::Fault,
    world::{Name, Shared, World},
};

#[derive(Default)]
pub struct Broker {
    /// Each with when it may be delivered.
    waiting: Vec<(Timestamp, Ticket)>,
    consumers: BTreeMap<Name, Consumer>,
}

struct Consumer {
    inbox: mpsc::UnboundedSender<Ticket>,
    unacknowledged: Vec<Ticket>,
}

/// A node's connection to the broker.
#[derive(Clone)]
pub struct Channel {
    pub world: Shared,
    pub name: Name,
}

impl Broker {
    pub fn disconnect(&mut self, name: Name) {
        let returned = self.consumers.remove(&name).into_iter().flat_map(|it| it.unacknowledged);
        self.waiting.extend(returned.map(|ticket| (0, ticket)));
    }
}

/// Gives each ticket that is due to any worker within reach, frozen or not.
pub fn deliver(world: &mut World) {
    for (due, ticket) in std::mem::take(&mut world.broker.waiting) {
        let names = world.broker.consumers.keys().copied();
        let within_reach: Vec<_> = names.filter(|&name| !world.is_cut_off(name)).collect();
        let chosen = world.rng.choice(within_reach).filter(|_| due <= world.journal.now);
        match chosen.and_then(|name| world.broker.consumers.get_mut(&name)) {
            Some(consumer) => {
                consumer.unacknowledged.push(ticket);
                consumer.inbox.send(ticket).ok();
            }
            None => world.broker.waiting.push((due, ticket)),
        }
    }
}

#[async_trait]
impl Queue for Channel {
    async fn publish(&self, tickets: &[Ticket]) -> Result<(), Unavailable> {
        let world = &mut *self.world.get();
        if world.strikes(Fault::BrokerRestart, self.name) {
            world.broker.waiting.clear();
            return Err(Unavailable("it has restarted".into()));
        }
        for &ticket in tickets {
            let task = Short(ticket.task);
            world.journal.note(format_args!("{} publishes {task}#{}", self.name, ticket.attempt));
            if world.strikes(Fault::LostTicket, &task) {
                continue;
            }
            let due = if world.strikes(Fault::LateTicket, &task) { world.later() } else { 0 };
            world.broker.waiting.push((due, ticket));
            if world.strikes(Fault::DuplicatedTicket, &task) {
                let due = world.later();
                world.broker.waiting.push((due, ticket));
            }
        }
        Ok(())
    }

    /// Every worker here serves every kind.
    fn consume(&self, _: &[TaskKind]) -> BoxStream<'static, Box<dyn Delivery>> {
        let ((inbox, tickets), channel) = (mpsc::unbounded_channel(), self.clone());
        let consumer = Consumer { inbox, unacknowledged: Vec::new() };
        self.world.get().broker.consumers.insert(self.name, consumer);
        let delivered = move |ticket| Box::new(Delivered(channel.clone(), ticket)) as _;
        UnboundedReceiverStream::new(tickets).map(delivered).boxed()
    }

    async fn check(&self) -> Result<(), Unavailable> {
        Ok(())
    }
}

struct Delivered(Channel, Ticket);

#[async_trait]
impl Delivery for Delivered {
    fn ticket(&self) -> Ticket {
        self.1
    }

    async fn ack(self: Box<Self>) {
        let Self(Channel { world, name }, ticket) = *self;
        if let Some(consumer) = world.get().broker.consumers.get_mut(&name) {
            consumer.unacknowledged.retain(|it| *it != ticket);
        }
    }
}
