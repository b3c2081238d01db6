//! The owner of a run, who stops and cancels it on a whim, and resumes it whenever it has stopped.

use futures::FutureExt;
use lathe_domain::{
    Timestamp,
    access::{Principal, Role},
    id::RunId,
    ledger::{Amount, Budget},
    run::{Command, Reason, State},
};
use lathe_proto::{transport::ControlClient, v1};
use lathe_store::Run;
use tokio::task::JoinHandle;

use crate::{
    journal::{Sequel, Short},
    scenario,
    storm::Fault,
    world::{Server, World},
};

pub struct User {
    /// Its job's place in the seed.
    job: usize,
    /// What a spent budget is raised by.
    raise: Amount,
    /// The command that is on its way.
    pending: Option<JoinHandle<()>>,
    resumes_at: Option<Timestamp>,
    has_tried_to_revive: bool,
    /// If so, its run may rightly end another way.
    pub has_cancelled: bool,
}

pub fn control(server: &Server) -> ControlClient {
    server.coordinator.transport(Principal::built_in("user", Role::Admin)).control()
}

impl User {
    pub fn new(job: usize, raise: Amount) -> Self {
        let (pending, resumes_at, has_tried_to_revive, has_cancelled) = Default::default();
        Self { job, raise, pending, resumes_at, has_tried_to_revive, has_cancelled }
    }

    /// Returns whether it has nothing more to do or wait for.
    pub fn act(&mut self, world: &mut World, tree: &[Run]) -> bool {
        if self.pending.as_mut().is_some_and(|it| it.now_or_never().is_none()) {
            return false;
        }
        self.pending = None;
        let (Some(root), Some(server)) = (tree.first(), world.server()) else { return false };
        let command = match root.state {
            State::Completed => return true,
            State::Cancelled if std::mem::replace(&mut self.has_tried_to_revive, true) => {
                return true;
            }
            State::Cancelled => {
                world.journal.sequel(Sequel::ResumeAfterCancel, format_args!("{}", root.name));
                Some((Command::Resume, root.id))
            }
            _ => self.whim(world, tree).or_else(|| self.resume(world, root)),
        };
        if let Some((command, run)) = command {
            world.journal.note(format_args!(
                "the user tells {} to {command} {}",
                server.name,
                Short(run)
            ));
            world.leases.may_wake = true;
            let budget = world.bill.accounts[self.job].cap;
            self.pending = Some(server.runtime.spawn(send(control(&server), command, run, budget)));
        }
        false
    }

    fn whim(&mut self, world: &mut World, tree: &[Run]) -> Option<(Command, RunId)> {
        let open: Vec<_> = tree.iter().filter(|run| run.state.is_open()).collect();
        let run = world.rng.choice(open)?;
        let cancel = if run.id == run.root { Fault::Cancel } else { Fault::CancelChild };
        if run.state == State::Running && world.strikes(Fault::Stop, &run.name) {
            Some((Command::Stop, run.id))
        } else if world.strikes(cancel, &run.name) {
            self.has_cancelled = true;
            Some((Command::Cancel, run.id))
        } else {
            None
        }
    }

    /// At once, while tasks are still being handed back, or after a while.
    fn resume(&mut self, world: &mut World, root: &Run) -> Option<(Command, RunId)> {
        if root.state == State::Running {
            return None;
        }
        let now = world.journal.now;
        self.resumes_at.get_or_insert_with(|| now + world.spell() / 4);
        self.resumes_at.take_if(|at| *at <= now)?;

        let account = &mut world.bill.accounts[self.job];
        if root.cause.as_ref().is_some_and(|cause| cause.reason == Reason::Budget) {
            world.journal.sequel(Sequel::SpentBudget, format_args!("{}", root.name));
            account.cap.max_cost = account.cap.max_cost.map(|it| it + self.raise.cost);
            account.cap.max_calls = account.cap.max_calls.map(|it| it + self.raise.calls);
        }
        world.journal.sequel(Sequel::Resume, format_args!("{}", root.name));
        Some((Command::Resume, root.id))
    }
}

/// The run may have moved on by the time that it arrives, so a refusal is no news.
async fn send(mut control: ControlClient, command: Command, run: RunId, cap: Budget) {
    let (id, budget) = (run.to_string(), Some(scenario::budget(cap)));
    match command {
        Command::Stop => {
            drop(control.stop_run(v1::StopRunRequest { id, ..Default::default() }).await)
        }
        Command::Resume => drop(
            control.resume_run(v1::ResumeRunRequest { id, budget, ..Default::default() }).await,
        ),
        Command::Cancel => {
            drop(control.cancel_run(v1::CancelRunRequest { id, ..Default::default() }).await)
        }
    }
}
