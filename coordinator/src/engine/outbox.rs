//! Publishing a ticket for each task that is due. The tasks table is the outbox.

use lathe_domain::ticket::Ticket;
use lathe_telemetry::spans::trace_of;
use tracing::Span;

use crate::{engine::Engine, error::Result};

const TICKETS_A_BATCH: u32 = 512;

impl Engine {
    pub(super) async fn publish_due(&self) -> Result<()> {
        let scope = self.locks.scope();
        loop {
            let mut tx = self.store.begin().await?;
            let mut tickets = tx.take_due(&scope, TICKETS_A_BATCH).await?;
            tx.commit().await?;
            if tickets.is_empty() {
                return Ok(());
            }
            let _spans = Vec::from_iter(tickets.iter_mut().map(publishing));
            if let Err(error) = self.queue.publish(&tickets).await {
                // Whatever the queue held may be gone too, so all is due as soon as it is back.
                let mut tx = self.store.begin().await?;
                tx.make_due(&scope).await?;
                tx.commit().await?;
                return Err(error.into());
            }
            if tickets.len() < TICKETS_A_BATCH as usize {
                return Ok(());
            }
        }
    }
}

/// The span that the ticket's task will go on from.
fn publishing(ticket: &mut Ticket) -> Span {
    let Ticket { task, trace, .. } = *ticket;
    let span = tracing::info_span!("publish", parent = %trace, otel.kind = "producer", %task);
    ticket.trace = trace_of(&span).unwrap_or(trace);
    span
}
