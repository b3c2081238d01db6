//! How stop, resume, cancel and a run's own end pass through a tree, the same for every workflow.

use lathe_domain::{
    invalid::Invalid,
    ledger::Budget,
    run::{Cause, Command, Reason, State},
};
use lathe_proto::command_files;
use lathe_store::{Run, Scope, Store};
use lathe_workflows::{job::Job, workflow::Event};
use serde_json::Value;

use crate::{
    engine::{Engine, transition::Transition},
    error::{Error, Result},
};

/// A user's command, with what goes with it.
#[derive(Clone, Copy)]
pub enum UserCommand {
    Stop(Reason),
    /// Each limit that is given replaces the job's.
    Resume(Option<Budget>),
    Cancel,
}

impl UserCommand {
    fn command(self) -> Command {
        match self {
            Self::Stop(_) => Command::Stop,
            Self::Resume(_) => Command::Resume,
            Self::Cancel => Command::Cancel,
        }
    }
}

impl Engine {
    /// Carries out a user's command, or refuses it and changes nothing.
    pub async fn command(
        &self,
        store: &Store,
        found: &Run,
        given: UserCommand,
        request: Option<String>,
    ) -> Result<()> {
        let command = given.command();
        let is_driven = self.locks.is_driven(found.root)?;
        // It takes a worker to tell a provider that its batch is off.
        let has_batches = store.read().await?.open_batches(found.root).await? > 0;
        let needs_a_worker = command == Command::Resume || has_batches && !is_driven;
        let _lock = needs_a_worker.then(|| self.request_lock(found.root)).transpose()?;
        let mut transition = Transition::begin(store.begin().await?, found.root).await?;

        let run = transition.tx.run(found.id).await?;
        let root = transition.tx.run(found.root).await?;
        if let Some(request) = request.map(|request| format!("{command} {} {request}", run.id)) {
            if transition.tx.run_of_request(&request).await?.is_some() {
                return Ok(());
            }
            transition.tx.remember_request(&request, root.id).await?;
        }
        // A run goes on only as part of its tree, so its root must be able to go on too.
        for run in [&run].into_iter().chain((command == Command::Resume).then_some(&root)) {
            let state = match run.state {
                State::Running if !is_driven => State::Stopped,
                state => state,
            };
            let is_allowed = state.after(command).is_some()
                || command == Command::Stop && has_batches
                || (command, state, run.parent()) == (Command::Resume, State::Completed, None)
                    && transition.tx.machine(run.id).await?.workflow.has_loose_ends();
            if !is_allowed {
                return Err(Error::Refused { command, state });
            }
        }

        match given {
            UserCommand::Stop(reason) => {
                transition.stop(&reason.into()).await?;
                // Whoever only interrupts a run leaves its batches at work, to be picked up later.
                if reason == Reason::User {
                    transition.tx.call_off_batches(root.id, None).await?;
                }
            }
            UserCommand::Resume(budget) => {
                check_files(transition.tx.job(root.id).await?)?;
                if let Some(budget) = budget {
                    transition.set_budget(&root, budget).await?;
                }
                transition.resume().await?
            }
            UserCommand::Cancel => {
                transition.end(&run, State::Cancelled, Reason::User.into(), Value::Null).await?
            }
        }
        transition.commit(self).await
    }
}

impl Transition {
    async fn set_budget(&mut self, root: &Run, given: Budget) -> Result<()> {
        let mut job = self.tx.job(root.id).await?;
        job.budget.max_cost = given.max_cost.or(job.budget.max_cost);
        job.budget.max_calls = given.max_calls.or(job.budget.max_calls);
        job.check_models(root.kind)?;
        Ok(self.tx.set_job(root.id, job.identity(root.kind), &job).await?)
    }

    /// A tree stops as a whole, whichever of its runs the stop came from.
    pub async fn stop(&mut self, cause: &Cause) -> Result<()> {
        for run in self.tx.tree(self.root).await? {
            if run.state == State::Running {
                self.set_state(run.id, State::Stopped, Some(cause)).await?;
            }
        }
        Ok(())
    }

    /// Tasks that are still draining stay with their holders.
    pub async fn resume(&mut self) -> Result<()> {
        self.is_opening = true;
        let tree = self.tx.tree(self.root).await?;
        // Only a failed root goes on, so nobody would read the results of what is below another.
        let failed = tree.iter().filter(|run| run.state == State::Failed && run.id != self.root);
        let orphans: Vec<_> = failed.flat_map(|run| run.subtree(&tree)).map(|run| run.id).collect();
        for run in &tree {
            let is_root = run.id == self.root;
            match run.state {
                State::Running => {}
                State::Stopped if orphans.contains(&run.id) => {
                    self.set_state(run.id, State::Cancelled, run.cause.as_ref()).await?;
                    self.tx.drop_needless_tasks(self.root).await?;
                }
                State::Stopped => self.reopen(run).await?,
                State::Failed | State::Completed if is_root => self.reopen(run).await?,
                // Its parent has heard of it, and will ask anew if it needs to.
                State::Failed | State::Completed => {}
                // It may have been cancelled while its parent was stopped.
                State::Cancelled => self.report(run, Err(cancelled(run))),
            }
        }
        Ok(self.tx.make_due(&Scope::Roots(vec![self.root])).await?)
    }

    async fn reopen(&mut self, run: &Run) -> Result<()> {
        self.set_state(run.id, State::Running, None).await?;
        self.tell(run.id, Event::Resumed);
        Ok(())
    }

    /// Takes a run out of `Running`, with its descendants, and tells its parent.
    pub async fn end(
        &mut self,
        run: &Run,
        state: State,
        cause: Cause,
        result: Value,
    ) -> Result<()> {
        let (descendants, answer) = match state {
            State::Running | State::Stopped => return self.stop(&cause).await,
            // A failed run may be resumed, and its unfinished children with it.
            State::Failed => (State::Stopped, Err(cause.clone())),
            State::Cancelled => (State::Cancelled, Err(cancelled(run))),
            State::Completed => (State::Cancelled, Ok(result)),
        };
        self.set_state(run.id, state, Some(&cause)).await?;
        for below in run.subtree(&self.tx.tree(self.root).await?) {
            if below.id != run.id && below.state.is_open() && below.state != descendants {
                self.set_state(below.id, descendants, Some(&cause)).await?;
            }
        }
        self.tx.drop_needless_tasks(self.root).await?;
        self.report(run, answer);
        Ok(())
    }
}

/// Refuses to add the replies of new code to those of the old.
fn check_files(mut job: Job) -> Result<()> {
    for (_, directory, files) in job.commands_mut() {
        let has_changed = |(name, old): &(&String, &String)| {
            command_files::digest(name, directory).is_some_and(|new| new != **old)
        };
        if let Some((name, _)) = files.iter().find(has_changed) {
            let message = format!(
                "{name} has changed since this run began; give the job again for a new run, or \
                 undo the change"
            );
            return Err(Invalid::new("id", message).into());
        }
    }
    Ok(())
}

fn cancelled(run: &Run) -> Cause {
    Cause::new(Reason::User, format!("\"{}\" was cancelled", run.name))
}
