//! Handing a task to a worker, with all that it needs.

use lathe_domain::{
    dataset::{only_fields, split::Part},
    id::Lease,
    run::State,
    scoring::cell::{Grade, RowCells},
    version::Version,
};
use lathe_store::{Db, Placed, StoredTask};
use lathe_workflows::{
    batch::{BatchWork, Stage},
    job::{Job, Role},
    slice::{PendingRow, Slice, SliceWork},
    task::{Assignment, Exit, PoolRange, Task, Work},
};

use crate::{engine::Engine, error::Result};

impl Engine {
    /// `None` if the ticket no longer holds.
    pub async fn assign(&self, lease: Lease, holder: &str) -> Result<Option<Assignment>> {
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

        let mut db = self.read_for(root).await?;
        // Read before the job, so that a role which counts as settled has its adaptations there.
        let settled = db.adaptations(root).await?.into_keys().collect();
        let job = match self.runnable_job(&mut db, root).await? {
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
            Task::Scan(_) => Work::Scan,
            Task::Fusion(step) => Work::Fusion(step),
            Task::Launch(mut launch) => {
                // The job may have been given again from another folder.
                let invocation = job.invocation(&launch.method);
                launch.invocation.directory = invocation.and_then(|it| it.directory.clone());
                Work::Launch(launch)
            }
            Task::Embed(range) => Work::Embed(unembedded(&mut db, *range).await?),
            Task::Batch(purchase) => {
                let span = purchase.slice.span;
                let span = if matches!(purchase.stage, Stage::Wait(_)) {
                    span.slice(span.start, 0)
                } else {
                    span
                };
                let (slice, cells) =
                    (Slice { span, ..purchase.slice.clone() }, db.cells(run, span).await?);
                let reserved = db.reservations(root, Some(lease.task)).await?;
                Work::Batch(Box::new(BatchWork {
                    cells: slice_work(&mut db, slice, job, cells).await?,
                    reserved: reserved.into_iter().map(|(_, call)| call).collect(),
                    is_running: db.run(run).await?.state == State::Running,
                    is_called_off: purchase.is_called_off() || db.is_called_off(lease.task).await?,
                    purchase: *purchase,
                }))
            }
            Task::Slice(slice) => {
                let cells = db.cells(run, slice.span).await?;
                Work::Cells(Box::new(slice_work(&mut db, *slice, job, cells).await?))
            }
        };
        Ok(Some(Assignment {
            lease,
            run,
            root,
            key,
            retries,
            halts,
            model,
            settled,
            account,
            budget,
            work,
        }))
    }
}

/// The cells that are missing or failed, with only the fields that the worker needs.
async fn slice_work(
    db: &mut Db,
    slice: Slice,
    job: Job,
    cells: Vec<RowCells>,
) -> Result<SliceWork> {
    let model = job.model(Role::answering(slice.alternative)).clone();
    let Job { mut judges, retrieval, agent_model, .. } = job;
    let version = Version { model: Some(model), ..db.version(slice.version).await? };
    judges.retain(|judge| !judge.confirms || slice.span.part == Part::Test);
    // Where the outputs are given, what a version holds is the first judge's rubric.
    if let Some(rubric) = judges
        .first_mut()
        .and_then(|it| it.rubric.as_mut())
        .filter(|_| slice.scoring.outputs.is_some())
    {
        *rubric = version.prompt.template.render(&Default::default());
    }
    let mut fields = version.prompt.variables();
    let chosen_by = judges.iter().flat_map(|judge| judge.only.keys());
    fields.extend(slice.scoring.columns().chain(chosen_by).map(String::as_str));

    let comparing = version.prompt.retrieval.as_ref().map(|it| &it.pool.comparing);
    fields.extend(
        comparing.iter().flat_map(|it| it.columns.iter().chain(&it.group)).map(String::as_str),
    );
    let embedder = retrieval
        .and_then(|it| it.embedder)
        .filter(|_| comparing.is_some_and(|it| it.embedder.is_some()));
    let mut needed = Vec::new();
    for page in db.pages(slice.span).await? {
        let whole = db.placed(page, true).await?.into_iter();
        needed.extend(whole.map(|it| Placed { row: only_fields(&it.row, &fields), ..it }));
    }
    let mut rows = Vec::new();
    for (placed, RowCells(cells)) in needed.into_iter().zip(cells) {
        let due = (0..)
            .zip(cells)
            .filter(|(_, it)| it.as_ref().is_none_or(|it| it.grade == Grade::Failed));
        let repetitions: Vec<_> =
            due.map(|(repetition, cell)| (repetition, cell.is_some())).collect();
        if !repetitions.is_empty() {
            let Placed { position, number, group, row: fields } = placed;
            rows.push(PendingRow { position, number, group, fields, repetitions });
        }
    }
    Ok(SliceWork { slice, version, judges, embedder, agent_model, rows })
}

async fn unembedded(
    db: &mut Db,
    PoolRange { pool, start, end }: PoolRange,
) -> Result<Vec<(u32, String)>> {
    let rows = (start..).zip(db.pool_rows(pool.id, start..end).await?);
    let due = rows.filter(|(_, entry)| entry.embedding.is_none());
    Ok(due
        .map(|(position, entry)| (position, pool.comparing.text(&entry.example.inputs)))
        .collect())
}
