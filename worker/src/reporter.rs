//! Sends outcomes in groups: all that have gathered while the last group was being committed.

use lathe_domain::task::Outcome;
use tokio::sync::{mpsc, oneshot};
use tonic::Status;

use crate::link::Link;

/// Bounds a message, together with the limit on a reply's size.
const MAX_GROUP_BYTES: usize = 32 << 20;

type Entry = (Vec<Outcome>, oneshot::Sender<Result<(), Status>>);

pub struct Reporter(mpsc::UnboundedSender<Entry>);

impl Reporter {
    pub fn new(link: Link) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(send_groups(link, receiver));
        Self(sender)
    }

    /// Returns once they are committed. They are sent even if the caller stops waiting.
    pub async fn report(&self, outcomes: Vec<Outcome>) -> Result<(), Status> {
        let (waiter, receipt) = oneshot::channel();
        let _ = self.0.send((outcomes, waiter));
        receipt.await.unwrap_or_else(|_| Err(Status::cancelled("the worker is shutting down")))
    }
}

async fn send_groups(link: Link, mut entries: mpsc::UnboundedReceiver<Entry>) {
    let size = |outcome: &Outcome| outcome.call.as_ref().map_or(0, |call| call.reply.text.len());
    while let Some(first) = entries.recv().await {
        let (mut group, mut waiters, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut next = Some(first);
        while let Some((outcomes, waiter)) = next {
            bytes += outcomes.iter().map(size).sum::<usize>();
            group.extend(outcomes);
            waiters.push(waiter);
            next = (bytes < MAX_GROUP_BYTES).then(|| entries.try_recv().ok()).flatten();
        }
        let result = link.report(&group).await;
        for waiter in waiters {
            let _ = waiter.send(result.clone());
        }
    }
}
