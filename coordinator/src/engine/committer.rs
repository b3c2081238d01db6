//! Group commit. While one transaction for a tree is under way, the call records and reservations that
//! arrive for it gather, and all go in the next.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    sync::Arc,
};

use lathe_domain::{
    id::RunId,
    ledger::{Admission, Amount, Reservation},
    run::{Cause, State},
};
use lathe_store::{Db, EventKind};
use lathe_workflows::task::CallRecord;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tonic::Status;
use uuid::Uuid;

use crate::{
    engine::{Engine, transition::Transition},
    error::{Error, Result},
};

/// By receipt.
pub type Admissions = HashMap<Uuid, Admission>;
type Committed = std::result::Result<Admissions, Status>;

/// A tree is in here for as long as a task is committing its groups.
#[derive(Default)]
pub struct Committer(Mutex<HashMap<RunId, Group>>);

#[derive(Default)]
struct Group {
    call_records: Vec<CallRecord>,
    reservations: Vec<Reservation>,
    waiters: Vec<oneshot::Sender<Committed>>,
}

impl Committer {
    fn next_group(&self, root: RunId) -> Option<Group> {
        let mut gathering = self.0.lock();
        let Entry::Occupied(mut group) = gathering.entry(root) else { return None };
        if group.get().waiters.is_empty() {
            group.remove();
            return None;
        }
        Some(std::mem::take(group.get_mut()))
    }
}

impl Engine {
    /// Returns once all are committed, with the answer to each reservation.
    pub async fn commit(
        self: &Arc<Self>,
        call_records: Vec<CallRecord>,
        reservations: Vec<Reservation>,
    ) -> Result<Admissions> {
        let own: Vec<_> = reservations.iter().map(|it| it.call.receipt).collect();
        let mut trees = BTreeMap::<_, Group>::new();
        call_records
            .into_iter()
            .for_each(|it| trees.entry(it.root).or_default().call_records.push(it));
        reservations
            .into_iter()
            .for_each(|it| trees.entry(it.root).or_default().reservations.push(it));

        let joined: Vec<_> = trees.into_iter().map(|(root, part)| self.join(root, part)).collect();
        let mut all = Admissions::new();
        for committed in joined {
            all.extend(committed.await.map_err(|_| Error::ShuttingDown)??);
        }
        Ok(own.iter().filter_map(|receipt| all.remove_entry(receipt)).collect())
    }

    fn join(self: &Arc<Self>, root: RunId, part: Group) -> oneshot::Receiver<Committed> {
        let (waiter, committed) = oneshot::channel();
        let mut gathering = self.committer.0.lock();
        let group = gathering.entry(root).or_insert_with(|| {
            tokio::spawn(self.clone().commit_groups(root));
            Group::default()
        });
        group.call_records.extend(part.call_records);
        group.reservations.extend(part.reservations);
        group.waiters.push(waiter);
        committed
    }

    async fn commit_groups(self: Arc<Self>, root: RunId) {
        while let Some(Group { call_records, reservations, waiters }) =
            self.committer.next_group(root)
        {
            let result = self.write(root, call_records, &reservations).await.map_err(Status::from);
            for waiter in waiters {
                let _ = waiter.send(result.clone());
            }
        }
    }

    /// Call records come first, since what they settle makes room for the reservations.
    async fn write(
        &self,
        root: RunId,
        mut call_records: Vec<CallRecord>,
        reservations: &[Reservation],
    ) -> Result<Admissions> {
        let aborts: Vec<_> =
            call_records.iter_mut().filter_map(|it| Some((it.run, it.abort.take()?))).collect();
        let mut transition = match Transition::begin(self.store.begin().await?, root).await {
            // It was deleted after its worker had lost the lease.
            Err(Error::Store(lathe_store::Error::NoRun(_))) => return Ok(Admissions::new()),
            begun => begun?,
        };
        record(&mut transition.tx, root, call_records).await?;
        for (run, cause) in &aborts {
            transition.abort(self, *run, cause).await?;
        }
        let admissions = transition.tx.reserve(root, reservations).await?;
        match aborts.is_empty() {
            true => transition.tx.commit().await?,
            false => transition.commit(self).await?,
        }
        Ok(reservations.iter().map(|it| it.call.receipt).zip(admissions).collect())
    }
}

impl Transition {
    /// The first failure to be stored is the one that the run fails with. Only that change of
    /// state tells the other workers, so the cell's cost and receipt are in before they hear.
    async fn abort(&mut self, engine: &Engine, run: RunId, cause: &Cause) -> Result<()> {
        let run = self.tx.run(run).await?;
        if run.state == State::Running {
            self.log(run.id, EventKind::CellFailed, &cause.message).await?;
            self.end(&run, State::Failed, cause.clone(), Value::Null).await?;
        }
        // At once, so that a sibling is stopped before it can fail with no parent left to hear.
        self.deliver_all(&engine.rules).await
    }
}

async fn record(tx: &mut Db, root: RunId, call_records: Vec<CallRecord>) -> Result<()> {
    let is_progress = |it: &&CallRecord| it.call.as_ref().is_some_and(|call| call.reply.is_some());
    let mut tasks: Vec<_> = call_records.iter().filter(is_progress).map(|it| it.task).collect();
    tasks.sort_unstable();
    tasks.dedup();
    let mut runs = BTreeMap::<_, (Vec<_>, Vec<_>, Amount)>::new();
    let (mut all_warnings, mut all_released, mut waits) = (Vec::new(), Vec::new(), Vec::new());
    for CallRecord { task, run, call, cell, released, recalled, warnings, waiting, .. } in
        call_records
    {
        waits.extend(waiting.map(|why| (task, why)));
        all_warnings.extend(warnings);
        all_released.extend(released);
        let (calls, cells, worth) = runs.entry(run).or_default();
        *worth = *worth + recalled;
        calls.extend(call);
        cells.extend(cell);
    }

    tx.release_reservations(&all_released).await?;
    for (run, (calls, cells, worth)) in runs {
        tx.record(run, calls, cells).await?;
        tx.note_recalled(run, worth).await?;
    }
    tx.note_progress(&tasks).await?;
    for (task, why) in waits {
        tx.note_waiting(task, &why).await?;
    }
    if !all_warnings.is_empty() {
        let mut machine = tx.machine(root).await?;
        if machine.warn(all_warnings) {
            tx.set_machine(root, &machine).await?;
        }
    }
    Ok(())
}
