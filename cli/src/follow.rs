//! Following a run to its end, and what Ctrl-C does on the way.

use std::path::PathBuf;

use lathe_client::{
    follow::{goals_met, watch},
    seen_file,
};
use lathe_domain::run::Reason;
use lathe_proto::v1::{self, State};
use tokio::sync::watch::Sender;

use crate::{
    backend::Backend,
    display,
    display::progress::Progress,
    failure::{Exit, Failure, Result},
    global::Global,
    report_file,
    signals::Signals,
};

pub struct Follower<'a> {
    pub global: &'a Global,
    pub backend: &'a Backend,
    pub signals: Signals,
    /// Ctrl-C stops the run, rather than only look away from it.
    pub is_in_charge: bool,
    pub check: bool,
    /// Where to note what a search's result has seen.
    pub seen_file: Option<PathBuf>,
}

impl Follower<'_> {
    /// Prints the run however this ends, since it has begun and may have cost something.
    pub async fn follow(mut self, run: v1::Run) -> Result<Exit> {
        let latest = Sender::new(run);
        let ended = self.wait(&latest).await;
        let run = latest.borrow().clone();
        let printed = display::run(self.global, &run);
        if self.is_in_charge && matches!(ended, Ok(Ended::ByItself)) {
            let client = &self.backend.client;
            let leave_files = async {
                if let Some(path) = &self.seen_file {
                    seen_file::update(client, &run, path, &display::log::notice).await;
                }
                report_file::leave(self.global, client, &run).await;
            };
            tokio::select! {
                () = leave_files => {}
                () = self.signals.next() => {}
            }
        }
        ensure_checkable(self.check, &run)?;
        let exit = match ended?.exit(&run) {
            Exit::Done if self.check && goals_met(&run) == Some(false) => Exit::GoalUnmet,
            exit => exit,
        };
        match printed {
            Err(failure) if failure.exit != Exit::Done => Err(failure),
            _ => Ok(exit),
        }
    }

    /// For a run that is only a step of its command, and so is not printed.
    pub async fn complete(&mut self, run: v1::Run) -> Result<Exit> {
        let latest = Sender::new(run);
        let ended = self.wait(&latest).await?;
        let run = latest.borrow().clone();
        if run.state() != State::Completed {
            let why = run.message.as_ref().or(run.reason.as_ref());
            display::log::error(why.map_or("", String::as_str));
        }
        Ok(ended.exit(&run))
    }

    async fn wait(&mut self, latest: &Sender<v1::Run>) -> Result<Ended> {
        let (client, id) = (&self.backend.client, latest.borrow().id.clone());
        if latest.borrow().is_at_rest() {
            return Ok(Ended::ByItself);
        }
        let mut progress = Progress::start(&latest.borrow());
        let mut watching = std::pin::pin!(watch(client, &id, move |run| {
            progress.update(&run);
            latest.send_replace(run);
        }));
        tokio::select! {
            result = &mut watching => return Ok(result.map(|()| Ended::ByItself)?),
            fault = self.backend.fault() => {
                latest.send_modify(abandon);
                return Err(fault);
            }
            () = self.signals.next() => {}
        }
        if self.is_in_charge {
            self.backend.drain();
            display::log::note(
                "Stopping once the calls in flight are kept. Ctrl-C again drops them.",
            );
            let stop = async {
                // It is refused if the run has just stopped or ended, which serves as well.
                if let Ok(run) = client.stop(&id, true).await {
                    latest.send_replace(run);
                }
                tokio::select! {
                    result = watching => result,
                    // Another process may have resumed the run, and be waiting for our lock.
                    () = self.backend.drained() => {
                        client.run(&id).await.map(|run| drop(latest.send_replace(run)))
                    }
                }
            };
            tokio::select! {
                result = stop => result?,
                () = self.signals.next() => {
                    if self.global.server().is_none() {
                        latest.send_modify(abandon);
                    }
                }
            }
        }
        Ok(Ended::Interrupted)
    }
}

/// Shows a run as it will be found once this process, which drives it, has left.
fn abandon(run: &mut v1::Run) {
    if run.state() == State::Running {
        run.set_state(State::Stopped);
        run.reason = Some(Reason::Interrupted.to_string());
    }
    run.active_tasks = 0;
    let running = run.children.iter_mut().filter(|child| child.state() == State::Running);
    running.for_each(|child| child.set_state(State::Stopped));
}

enum Ended {
    ByItself,
    Interrupted,
}

impl Ended {
    fn exit(self, run: &v1::Run) -> Exit {
        match (self, run.state()) {
            (_, State::Completed) => Exit::Done,
            (Self::Interrupted, _) => Exit::Interrupted,
            (Self::ByItself, State::Stopped) => Exit::Stopped,
            (Self::ByItself, _) => Exit::Failed,
        }
    }
}

/// Refuses `--check` for a run that could not fail it. A comparison shows its goals only once it is
/// tested, so it is asked again at its end.
pub fn ensure_checkable(check: bool, run: &v1::Run) -> Result<()> {
    let is_known = run.kind() != v1::Kind::Comparison || run.state() == State::Completed;
    if check && is_known && goals_met(run).is_none() { Err(nothing_to_check()) } else { Ok(()) }
}

pub fn nothing_to_check() -> Failure {
    Failure::input(
        "--check could never fail, since the job has no [[goal]]; add one, or leave --check out",
    )
}
