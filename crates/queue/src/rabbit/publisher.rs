//! Publishes tickets, and believes only the broker's confirmation.

use futures::future::try_join_all;
use lapin::{
    Confirmation,
    options::{BasicPublishOptions, ConfirmSelectOptions},
};
use lathe_domain::ticket::Ticket;
use tokio::{sync::Mutex, time::Instant};

use super::{
    message,
    session::{BackOff, Broker, Session, in_time, queue_of},
};
use crate::Unavailable;

/// The most tickets that await their confirmation together, under one timeout.
const PIPELINE: usize = 512;

pub struct Publisher {
    broker: Broker,
    /// One batch at a time: a returned message does not say which of them it came from.
    state: Mutex<State>,
}

struct State {
    session: Option<Session>,
    outage: Option<Outage>,
}

/// Until `retry_at`, callers get the last error at once rather than a timeout each.
struct Outage {
    cause: String,
    retry_at: Instant,
    back_off: BackOff,
}

#[derive(Clone, Copy)]
enum Request<'a> {
    Publish(&'a [Ticket]),
    Check,
}

impl Publisher {
    pub fn new(broker: Broker) -> Self {
        Self { broker, state: Mutex::new(State { session: None, outage: None }) }
    }

    pub async fn publish(&self, tickets: &[Ticket]) -> Result<(), Unavailable> {
        for batch in tickets.chunks(PIPELINE) {
            self.send(Request::Publish(batch)).await?;
        }
        Ok(())
    }

    pub async fn check(&self) -> Result<(), Unavailable> {
        self.send(Request::Check).await
    }

    async fn send(&self, request: Request<'_>) -> Result<(), Unavailable> {
        let mut state = self.state.lock().await;
        if let Some(outage) = state.outage.as_ref().filter(|it| it.retry_at > Instant::now()) {
            return Err(Unavailable(outage.cause.clone()));
        }
        if state.session.as_ref().is_some_and(is_blocked) {
            return Err(Unavailable("RabbitMQ is short of memory or disk".into()));
        }

        let result = in_time(self.attempt(&mut state.session, request)).await;
        if let Err(Unavailable(cause)) = &result {
            // A blocked connection cannot be closed, and a new one would be blocked too.
            state.session.take_if(|session| !is_blocked(session));
            let mut back_off = state.outage.take().map_or_else(BackOff::new, |it| it.back_off);
            let retry_at = Instant::now() + back_off.next_wait();
            state.outage = Some(Outage { cause: cause.clone(), retry_at, back_off });
        } else {
            state.outage = None;
        }
        result
    }

    /// A failure on an old session gets a second try on a new one, which heals both a connection
    /// that was lost meanwhile and a queue that was deleted.
    async fn attempt(
        &self,
        session: &mut Option<Session>,
        request: Request<'_>,
    ) -> Result<(), Unavailable> {
        if let Some(session) = session
            && request.send(session).await.is_ok()
        {
            return Ok(());
        }
        let fresh = Session::open(self.broker.clone(), "publisher").await?;
        fresh.channel.confirm_select(ConfirmSelectOptions::default()).await?;
        request.send(session.insert(fresh)).await
    }
}

impl Request<'_> {
    async fn send(self, session: &Session) -> Result<(), Unavailable> {
        match self {
            Self::Publish(tickets) => {
                try_join_all(tickets.iter().map(|&ticket| publish(session, ticket))).await?;
                Ok(())
            }
            Self::Check => session.declare_queues().await,
        }
    }
}

async fn publish(session: &Session, ticket: Ticket) -> Result<(), Unavailable> {
    let (queue, body) = (queue_of(ticket.kind), message::encode(ticket));
    let options = BasicPublishOptions { mandatory: true, ..Default::default() };
    let confirmation = session
        .channel
        .basic_publish("".into(), queue.clone(), options, body.as_bytes(), message::properties())
        .await?;
    match confirmation.await? {
        Confirmation::Ack(None) => Ok(()),
        // The broker also acknowledges a message that it could not route, and returns it.
        Confirmation::Ack(Some(_)) => Err(Unavailable(format!("RabbitMQ has no queue {queue}"))),
        Confirmation::Nack(_) | Confirmation::NotRequested => {
            Err(Unavailable(format!("RabbitMQ refused a ticket for {queue}")))
        }
    }
}

fn is_blocked(session: &Session) -> bool {
    let status = session.connection.status();
    status.connected() && status.blocked()
}
