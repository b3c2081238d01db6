//! The two ends of an attempt: handing a task to a worker, and taking its result.

use lathe_domain::{
    cell::{Cell, Grade},
    dataset::project,
    run::{Cause, State},
    task::{Assignment, Batch, Exit, Lease, PendingRow, Slice, Task, Work},
    workflow::Event,
};
use lathe_store::{Db, EventKind, Release, StoredTask};

use crate::{Coordinator, error::Result, transition::Transition};

impl Coordinator {
    /// `None` if the ticket no longer holds.
    pub(crate) async fn assign(&self, lease: Lease, holder: &str) -> Result<Option<Assignment>> {
        let mut tx = self.store.begin().await?;
        let Some(root) = tx.root_of_task(lease.task).await? else { return Ok(None) };
        // Under the lock, a claim comes either before a stop, and gets its order, or not at all.
        tx.lock(root).await?;
        if !tx.claim(lease, holder, self.lease).await? {
            return Ok(None);
        }
        let task = tx.leased_task(lease).await?;
        tx.commit().await?;
        let Some(StoredTask { run, key, retries, halts, task, .. }) = task else { return Ok(None) };

        let mut db = self.store.read().await?;
        let model = db.job(root).await?.model(task.role()).clone();
        let work = match task {
            Task::Consult(consult) => Work::Consult(consult),
            Task::Fusion(step) => Work::Fusion(step),
            Task::Slice(slice) => {
                let cells = db.cells(run, slice.span).await?;
                Work::Cells(Box::new(batch(&mut db, slice, &cells).await?))
            }
        };
        Ok(Some(Assignment { lease, run, root, key, retries, halts, model, work }))
    }

    pub(crate) async fn halt_tree(&self, lease: Lease, cause: Cause) -> Result<()> {
        let Some((mut transition, task)) = Transition::of_lease(self, lease).await? else {
            return Ok(());
        };
        transition.tx.note_halt(task.id).await?;
        if transition.tx.run(task.run).await?.state == State::Running {
            transition.stop(&cause).await?;
        }
        transition.commit(self).await
    }

    pub(crate) async fn end_attempt(&self, lease: Lease, exit: Exit) -> Result<()> {
        let Some((mut transition, task)) = Transition::of_lease(self, lease).await? else {
            return Ok(());
        };
        let is_concluded = transition.conclude(&task, exit).await?;
        if !is_concluded {
            transition.tx.release(lease, Release::HandedBack).await?;
            transition.tx.drop_needless_tasks(task.root).await?;
        }
        transition.commit(self).await?;
        if !is_concluded {
            self.wakers.watchers.notify_waiters();
        }
        Ok(())
    }
}

impl Transition {
    /// `None` if the lease is not the task's current one, which fences out an old holder.
    pub async fn of_lease(
        coordinator: &Coordinator,
        lease: Lease,
    ) -> Result<Option<(Self, StoredTask)>> {
        let mut tx = coordinator.store.begin().await?;
        let Some(root) = tx.root_of_task(lease.task).await? else { return Ok(None) };
        let mut transition = Self::begin(tx, root).await?;
        Ok(transition.tx.leased_task(lease).await?.map(|task| (transition, task)))
    }

    /// Gives the task's result to its workflow, if that is running. If not, the task stays: doing
    /// it again after a resume only replays its calls, and late work overwrites no stop.
    pub async fn conclude(&mut self, task: &StoredTask, exit: Exit) -> Result<bool> {
        let (answer, detail) = match exit {
            Exit::Done(result) => (Ok(result), task.key.clone()),
            Exit::Failed(cause) => (Err(cause.clone()), cause.at(&task.key).message),
            Exit::Released => return Ok(false),
        };
        if self.tx.run(task.run).await?.state != State::Running {
            return Ok(false);
        }
        self.tx.delete_task(task.id).await?;
        self.log(task.run, EventKind::TaskEnded, &detail).await?;
        self.tell(
            task.run,
            Event::Answered { key: task.key.clone(), retries: task.retries, answer },
        );
        Ok(true)
    }
}

/// The rows that have no cell or a failed one, with only the fields that the worker needs.
async fn batch(db: &mut Db, slice: Slice, cells: &[Option<Cell>]) -> Result<Batch> {
    let prompt = db.version(slice.version).await?.prompt;
    let mut fields = prompt.variables();
    fields.extend(slice.expected.as_deref());
    let placed = db.placed(slice.span, true).await?.into_iter().zip(cells);
    let rows = placed
        .filter(|(_, cell)| cell.as_ref().is_none_or(|cell| cell.grade == Grade::Failed))
        .map(|(it, cell)| PendingRow {
            position: it.position,
            number: it.number,
            fields: project(&it.row, &fields),
            has_failed: cell.is_some(),
        })
        .collect();
    Ok(Batch { slice, prompt, rows })
}
