//! The end of an attempt: taking a task's result, or the task back.

use lathe_domain::{
    dataset::split::Part,
    id::Lease,
    invalid::Invalid,
    run::{Cause, Reason, State},
};
use lathe_store::{EventKind, LeaseEnd, StoredTask};
use lathe_telemetry::metrics::METRICS;
use lathe_workflows::{
    batch::{Pending, Purchase, Stage},
    task::{Exit, Task},
    workflow::Event,
};
use serde_json::Value;

use crate::{
    engine::{Engine, transition::Transition},
    error::Result,
};

const RETRY_SECONDS: u32 = 60;

impl Engine {
    pub async fn halt_tree(&self, lease: Lease, cause: Cause) -> Result<()> {
        let Some((mut transition, task)) = Transition::of_lease(self, lease).await? else {
            return Ok(());
        };
        transition.tx.note_halt(task.id).await?;
        if transition.tx.run(task.run).await?.state == State::Running {
            transition.stop(&cause).await?;
        }
        transition.commit(self).await
    }

    pub async fn note_lingering(&self, lease: Lease) -> Result<()> {
        let Some((mut transition, task)) = Transition::of_lease(self, lease).await? else {
            return Ok(());
        };
        transition.tell(task.run, Event::Lingering { key: task.key });
        transition.commit(self).await
    }

    pub async fn end_attempt(&self, lease: Lease, exit: Exit) -> Result<()> {
        let Some((mut transition, task)) = Transition::of_lease(self, lease).await? else {
            return Ok(());
        };
        let exit = match (exit, &task.task) {
            (Exit::Later { purchase, seconds, waiting }, _) => {
                let has_heard = purchase.is_called_off();
                transition.defer(lease, &task, *purchase, (seconds, waiting), has_heard).await?;
                return transition.commit(self).await;
            }
            // With its run stopped, nothing else keeps it from meeting the same trouble at once.
            (_, Task::Batch(purchase))
                if purchase.is_out()
                    && transition.tx.run(task.run).await?.state != State::Running =>
            {
                // This attempt has not told the provider of a call-off, so the next one must.
                let mut purchase = (**purchase).clone();
                if let Stage::Wait(pending) = &mut purchase.stage {
                    pending.is_called_off |= transition.tx.is_called_off(task.id).await?;
                }
                transition.defer(lease, &task, purchase, (RETRY_SECONDS, None), true).await?;
                return transition.commit(self).await;
            }
            (exit, _) => exit,
        };
        let release = match &exit {
            Exit::Unaffordable(cause) => transition.exhaust(&task, cause).await?,
            _ => LeaseEnd::HandedBack,
        };
        let is_concluded = transition.conclude(&task, exit).await?;
        // Its holder should have settled all. Any that it has not may have been sent. A batch's lines
        // are spared while its task stands, so this comes after that is deleted.
        transition.tx.forfeit(task.root, Some(task.id)).await?;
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
    pub async fn of_lease(engine: &Engine, lease: Lease) -> Result<Option<(Self, StoredTask)>> {
        let mut tx = engine.store.begin().await?;
        let Some(root) = tx.root_of_task(lease.task).await? else { return Ok(None) };
        let mut transition = Self::begin(tx, root).await?;
        Ok(transition.tx.leased_task(lease).await?.map(|task| (transition, task)))
    }

    async fn defer(
        &mut self,
        lease: Lease,
        task: &StoredTask,
        purchase: Purchase,
        (seconds, waiting): (u32, Option<String>),
        has_heard: bool,
    ) -> Result<()> {
        if let Stage::Wait(Pending { ids, polls: 0, is_known: true, .. }) = &purchase.stage {
            self.log(
                task.run,
                EventKind::Noted,
                &format!("The provider has batch {}.", ids.concat()),
            )
            .await?;
        }
        self.tx.defer(lease, purchase, seconds, waiting, has_heard).await?;
        self.tx.forfeit(task.root, Some(task.id)).await?;
        self.tx.drop_needless_tasks(task.root).await?;
        self.states_changed = true;
        Ok(())
    }

    /// Stops the tree, unless its root has kept something back for a test that is still to come.
    async fn exhaust(&mut self, task: &StoredTask, cause: &Cause) -> Result<LeaseEnd> {
        if self.tx.run(task.run).await?.state != State::Running {
            return Ok(LeaseEnd::HandedBack);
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
        Ok(LeaseEnd::Parked)
    }

    /// Gives the task's result to its workflow, if that is running. If not, the task stays: doing
    /// it again after a resume only replays its calls, and late work overwrites no stop.
    pub async fn conclude(&mut self, task: &StoredTask, exit: Exit) -> Result<bool> {
        let (answer, detail) = match exit {
            // They would swell the workflow's state, which needs only to know that they are stored.
            Exit::Done(result) if let Task::Embed(range) = &task.task => {
                let embeddings: Vec<_> =
                    serde_json::from_value(result).map_err(|it| Invalid::new("exit", it))?;
                self.tx.add_embeddings(range.pool.id, &embeddings).await?;
                (Ok(Value::Null), task.key.clone())
            }
            Exit::Done(result) => (Ok(result), task.key.clone()),
            Exit::Failed(cause) => (Err(cause.clone()), cause.at(&task.key).message),
            Exit::Released | Exit::Unaffordable(_) | Exit::Later { .. } => return Ok(false),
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
