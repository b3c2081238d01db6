//! Group commit. While one transaction for a tree is under way, the outcomes that arrive for it
//! gather, and all go in the next.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use lathe_domain::{id::RunId, task::Outcome};
use lathe_store::Store;
use tokio::sync::oneshot;
use tonic::Status;

use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Committer {
    store: Store,
    /// A tree is in here for as long as a task is committing its groups.
    gathering: Arc<Mutex<HashMap<RunId, Group>>>,
}

#[derive(Default)]
struct Group {
    outcomes: Vec<Outcome>,
    waiters: Vec<oneshot::Sender<std::result::Result<(), Status>>>,
}

impl Committer {
    pub fn new(store: Store) -> Self {
        Self { store, gathering: Arc::default() }
    }

    /// Returns once all of them are committed.
    pub async fn commit(&self, outcomes: Vec<Outcome>) -> Result<()> {
        let mut trees = HashMap::<_, Vec<_>>::new();
        outcomes
            .into_iter()
            .for_each(|outcome| trees.entry(outcome.root).or_default().push(outcome));
        let receipts: Vec<_> =
            trees.into_iter().map(|(root, them)| self.join(root, them)).collect();
        for receipt in receipts {
            receipt.await.map_err(|_| Error::ShuttingDown)??;
        }
        Ok(())
    }

    fn join(
        &self,
        root: RunId,
        outcomes: Vec<Outcome>,
    ) -> oneshot::Receiver<std::result::Result<(), Status>> {
        let (waiter, receipt) = oneshot::channel();
        let mut gathering = self.gathering();
        let group = gathering.entry(root).or_insert_with(|| {
            tokio::spawn(self.clone().drain(root));
            Group::default()
        });
        group.outcomes.extend(outcomes);
        group.waiters.push(waiter);
        receipt
    }

    async fn drain(self, root: RunId) {
        while let Some(Group { outcomes, waiters }) = self.next_group(root) {
            let result =
                self.write(root, outcomes).await.map_err(Error::from).map_err(Status::from);
            for waiter in waiters {
                let _ = waiter.send(result.clone());
            }
        }
    }

    fn next_group(&self, root: RunId) -> Option<Group> {
        let mut gathering = self.gathering();
        let Entry::Occupied(mut group) = gathering.entry(root) else { return None };
        if group.get().waiters.is_empty() {
            group.remove();
            return None;
        }
        Some(std::mem::take(group.get_mut()))
    }

    async fn write(&self, root: RunId, outcomes: Vec<Outcome>) -> lathe_store::Result<()> {
        let mut tasks: Vec<_> =
            outcomes.iter().filter(|it| it.call.is_some()).map(|it| it.task).collect();
        tasks.sort_unstable();
        tasks.dedup();
        let mut runs = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        let mut all_warnings = Vec::new();
        for Outcome { run, call, cell, warnings, .. } in outcomes {
            all_warnings.extend(warnings);
            let (calls, cells) = runs.entry(run).or_default();
            calls.extend(call);
            cells.extend(cell);
        }

        let mut tx = self.store.begin().await?;
        tx.lock(root).await?;
        for (run, (calls, cells)) in runs {
            tx.record(run, calls, cells).await?;
        }
        tx.note_progress(&tasks).await?;
        if !all_warnings.is_empty() {
            let mut machine = tx.machine(root).await?;
            if machine.warn(all_warnings) {
                tx.set_machine(root, &machine).await?;
            }
        }
        tx.commit().await
    }

    fn gathering(&self) -> MutexGuard<'_, HashMap<RunId, Group>> {
        self.gathering.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
