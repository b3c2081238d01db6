//! Sends call records and reservations in groups: all that have gathered while the last group was
//! being committed.

use lathe_domain::ledger::{Admission, Reservation};
use lathe_workflows::task::CallRecord;
use tokio::sync::{mpsc, oneshot};
use tonic::Status;

use crate::coordinator::CoordinatorClient;

/// Bounds a message, together with the limit on a reply's size.
const MAX_GROUP_BYTES: usize = 32 << 20;

struct Entry {
    call_records: Vec<CallRecord>,
    reservation: Option<Reservation>,
    waiter: oneshot::Sender<Result<Option<Admission>, Status>>,
}

pub struct Reporter(mpsc::UnboundedSender<Entry>);

impl Reporter {
    pub fn new(coordinator: CoordinatorClient) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(send_groups(coordinator, receiver));
        Self(sender)
    }

    /// Returns once they are committed. They are sent even if the caller stops waiting.
    pub async fn report(&self, call_records: Vec<CallRecord>) -> Result<(), Status> {
        self.send(call_records, None).await.map(drop)
    }

    pub async fn reserve(&self, reservation: Reservation) -> Result<Admission, Status> {
        Ok(self.send(Vec::new(), Some(reservation)).await?.unwrap_or(Admission::Void))
    }

    async fn send(
        &self,
        call_records: Vec<CallRecord>,
        reservation: Option<Reservation>,
    ) -> Result<Option<Admission>, Status> {
        let (waiter, committed) = oneshot::channel();
        let _ = self.0.send(Entry { call_records, reservation, waiter });
        committed.await.unwrap_or_else(|_| Err(Status::cancelled("the worker is shutting down")))
    }
}

async fn send_groups(coordinator: CoordinatorClient, mut entries: mpsc::UnboundedReceiver<Entry>) {
    let size = |call_record: &CallRecord| {
        let paid =
            call_record.call.as_ref().and_then(|call| call.reply.as_ref()).map(|it| &it.text);
        paid.or(call_record.cell.as_ref().and_then(|cell| cell.reply.as_ref()))
            .map_or(0, String::len)
    };
    while let Some(first) = entries.recv().await {
        let (mut group, mut reservations, mut waiters, mut bytes) = (vec![], vec![], vec![], 0);
        let mut next = Some(first);
        while let Some(Entry { call_records, reservation, waiter }) = next {
            bytes += call_records.iter().map(size).sum::<usize>();
            group.extend(call_records);
            waiters.push((reservation.as_ref().map(|it| it.call.receipt), waiter));
            reservations.extend(reservation);
            next = (bytes < MAX_GROUP_BYTES).then(|| entries.try_recv().ok()).flatten();
        }
        let mut result = coordinator.report(&group, &reservations).await;
        for (receipt, waiter) in waiters {
            let _ = waiter.send(match &mut result {
                Ok(admissions) => Ok(receipt.and_then(|receipt| admissions.remove(&receipt))),
                Err(status) => Err(status.clone()),
            });
        }
    }
}
