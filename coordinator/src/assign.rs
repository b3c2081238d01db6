//! The two ends of an attempt: handing a task to a worker, and taking its result.

use lathe_domain::{
    dataset::{only_fields, split::Part},
    run::{Cause, Reason, State},
    scoring::{
        cell::{Grade, RowCells},
        judge::Judge,
    },
    task::{Assignment, Batch, Exit, Lease, PendingRow, Slice, Task, Work},
    workflow::Event,
};
use lathe_store::{Db, EventKind, Release, StoredTask};
use lathe_telemetry::metrics::METRICS;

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
        let job = match self.armed_job(&mut db, root).await? {
            Ok(job) => job,
            Err(cause) => {
                drop(db);
                self.halt_tree(lease, cause).await?;
                return self.end_attempt(lease, Exit::Released).await.map(|()| None);
            }
        };
        let (model, budget) = (job.model(task.role()).clone(), job.budget);
        let account = task.account(&model);
        let work = match task {
            Task::Consult(consult) => Work::Consult(consult),
            Task::Fusion(step) => Work::Fusion(step),
            Task::Launch(launch) => Work::Launch(launch),
            Task::Slice(slice) => {
                let cells = db.cells(run, slice.span).await?;
                Work::Cells(Box::new(batch(&mut db, slice, job.judges, cells).await?))
            }
        };
        Ok(Some(Assignment { lease, run, root, key, retries, halts, model, account, budget, work }))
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
        // Its holder should have settled all. Any that it has not may have been sent.
        transition.tx.forfeit(task.root, Some(task.id)).await?;
        let release = match &exit {
            Exit::Unaffordable(cause) => transition.exhaust(&task, cause).await?,
            _ => Release::HandedBack,
        };
        let is_concluded = transition.conclude(&task, exit).await?;
        if !is_concluded {
            if let Some(latency) = transition.tx.stopped_for(task.run).await? {
                METRICS.stop_latency.observe(latency.as_secs_f64());
            }
            transition.tx.release(lease, release).await?;
            transition.tx.drop_needless_tasks(task.root).await?;
            transition.tx.park_halted(task.root).await?;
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

    /// Stops the tree, unless its root has kept something back for a test that is still to come.
    async fn exhaust(&mut self, task: &StoredTask, cause: &Cause) -> Result<Release> {
        if self.tx.run(task.run).await?.state != State::Running {
            return Ok(Release::HandedBack);
        }
        let (_, hold_back) = self.tx.budget(self.root).await?;
        match hold_back {
            Some(_)
                if cause.reason == Reason::Budget && task.task.phase() != Part::Test.as_str() =>
            {
                self.tell(self.root, Event::Exhausted(cause.clone()));
            }
            _ => self.stop(cause).await?,
        }
        Ok(Release::Parked)
    }

    /// Gives the task's result to its workflow, if that is running. If not, the task stays: doing
    /// it again after a resume only replays its calls, and late work overwrites no stop.
    pub async fn conclude(&mut self, task: &StoredTask, exit: Exit) -> Result<bool> {
        let (answer, detail) = match exit {
            Exit::Done(result) => (Ok(result), task.key.clone()),
            Exit::Failed(cause) => (Err(cause.clone()), cause.at(&task.key).message),
            Exit::Released | Exit::Unaffordable(_) => return Ok(false),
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

/// The cells that are missing or failed, with only the fields that the worker needs.
async fn batch(
    db: &mut Db,
    slice: Slice,
    judges: Vec<Judge>,
    cells: Vec<RowCells>,
) -> Result<Batch> {
    let prompt = db.version(slice.version).await?.prompt;
    let mut fields = prompt.variables();
    let chosen_by = judges.iter().flat_map(|judge| judge.only.keys());
    fields.extend(slice.scoring.columns().chain(chosen_by).map(String::as_str));

    let mut rows = Vec::new();
    for (placed, RowCells(cells)) in db.placed(slice.span, true).await?.into_iter().zip(cells) {
        let due = (0..)
            .zip(cells)
            .filter(|(_, it)| it.as_ref().is_none_or(|it| it.grade == Grade::Failed));
        let repetitions: Vec<_> =
            due.map(|(repetition, cell)| (repetition, cell.is_some())).collect();
        if !repetitions.is_empty() {
            let (position, number) = (placed.position, placed.number);
            rows.push(PendingRow {
                position,
                number,
                fields: only_fields(&placed.row, &fields),
                repetitions,
            });
        }
    }
    Ok(Batch { slice, prompt, judges, rows })
}
