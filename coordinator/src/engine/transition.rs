//! One transaction over one tree of runs. It delivers events to workflows and carries
//! out their effects, so that states, history and new tasks are committed together or not at all.

use std::collections::VecDeque;

use lathe_domain::{
    Timestamp,
    dataset::split::Part,
    id::RunId,
    run::{Cause, State},
    scoring::cell::Cell,
    trace::Trace,
    version::{Measurement, Version},
};
use lathe_store::{Db, EventKind, NewRun, Origin, Run, StoredTask};
use lathe_workflows::{
    job::Role,
    task::Task,
    workflow::{Effect, Event, Machine, Need, Workflow, attempt_key},
};
use serde_json::Value;

use crate::{
    engine::{Engine, query},
    error::Result,
    rules::Rules,
};

pub struct Transition {
    pub tx: Db,
    pub root: RunId,
    now: Timestamp,
    agenda: VecDeque<(RunId, Event)>,
    /// Some run or task has changed state, so workers may have orders and watchers news.
    pub(super) states_changed: bool,
    /// The tree is being started or resumed, which its project must have room for.
    pub is_opening: bool,
}

impl Transition {
    pub async fn begin(mut tx: Db, root: RunId) -> Result<Self> {
        let now = tx.lock(root).await?;
        Ok(Self {
            tx,
            root,
            now,
            agenda: VecDeque::new(),
            states_changed: false,
            is_opening: false,
        })
    }

    pub fn tell(&mut self, run: RunId, event: Event) {
        self.agenda.push_back((run, event));
    }

    /// Delivers every event, and those that follow from it.
    pub async fn deliver_all(&mut self, rules: &Rules) -> Result<()> {
        while let Some((run, event)) = self.agenda.pop_front() {
            self.deliver(rules, run, event).await?;
        }
        Ok(())
    }

    pub async fn commit(mut self, engine: &Engine) -> Result<()> {
        self.deliver_all(&engine.rules).await?;
        if self.states_changed {
            self.tx.park_halted(self.root).await?;
        }
        if self.is_opening {
            engine.admit(&mut self.tx, self.root).await?;
        }
        self.tx.commit().await?;
        engine.wakers.relay.notify_one();
        if self.states_changed {
            engine.wakers.orders.notify_one();
            engine.wakers.watchers.notify_waiters();
        }
        Ok(())
    }

    pub async fn set_state(
        &mut self,
        run: RunId,
        state: State,
        cause: Option<&Cause>,
    ) -> Result<()> {
        self.tx.set_state(run, state, cause).await?;
        if state == State::Cancelled {
            self.tx.call_off_batches(self.root, Some(run)).await?;
        }
        if run == self.root {
            // A cause's message may quote a prompt.
            let reason = cause.map(|it| it.reason.as_str());
            tracing::info!(%run, reason, "a run is now {state}");
        }
        let detail = match cause {
            Some(cause) => format!("{state} ({}) {}", cause.reason, cause.message),
            None => state.to_string(),
        };
        self.log(run, EventKind::StateChanged, detail.trim_end()).await?;
        self.states_changed = true;
        Ok(())
    }

    pub async fn log(&mut self, run: RunId, kind: EventKind, detail: &str) -> Result<()> {
        Ok(self.tx.log(self.root, run, kind, detail).await?)
    }

    /// Tells a child's parent, if it has one, how the child ended.
    pub fn report(&mut self, child: &Run, answer: std::result::Result<Value, Cause>) {
        if let Some(Origin { parent, key, retries }) = child.origin.clone() {
            self.tell(parent, Event::Answered { key, retries, answer });
        }
    }

    /// Only a running run hears events. Resuming a run brings again what it has missed.
    async fn deliver(&mut self, rules: &Rules, id: RunId, event: Event) -> Result<()> {
        let run = self.tx.run(id).await?;
        if run.state != State::Running {
            return Ok(());
        }
        let mut machine = self.tx.machine(id).await?;
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for effect in machine.handle(id, &run.name, self.now, event) {
                let completes = matches!(effect, Effect::End { state: State::Completed, .. });
                if completes {
                    self.note_result(&run, &machine.workflow).await?;
                }
                events.extend(self.apply(&run, query::defer_if_large(effect, rules)).await?);
            }
        }
        Ok(self.tx.set_machine(id, &machine).await?)
    }

    /// Returns the answer, if the effect has one at once.
    async fn apply(&mut self, run: &Run, effect: Effect) -> Result<Option<Event>> {
        let root = self.root;
        match effect {
            Effect::Ask { key, retries, need: Need::Query(query) } => {
                let answer = Ok(query::answer(&mut self.tx, query).await?);
                return Ok(Some(Event::Answered { key, retries, answer }));
            }
            Effect::Ask { key, retries, need: Need::Task(task) } => {
                let name = match task {
                    // A scan's key may be used again, and a late answer must not pass for the new one.
                    Task::Scan(_) => format!("{key}@{}", self.now),
                    _ => attempt_key(&key, retries),
                };
                let (id, run) = (run.id.task(&name), run.id);
                let task = StoredTask { id, root, run, key, retries, losses: 0, halts: 0, task };
                self.tx.insert_task(&task).await?;
            }
            Effect::Ask { key, retries, need: Need::Child { name, workflow } } => {
                let id = run.id.child(&attempt_key(&key, retries));
                let origin = Some(Origin { parent: run.id, key, retries });
                let machine = &Machine::new(workflow, Vec::new());
                self.tx.insert_run(NewRun { id, root, origin, name: &name, machine }).await?;
                self.start(id, &name).await?;
            }
            Effect::Withdraw { key, retries } => {
                self.tx.withdraw_task(run.id.task(&attempt_key(&key, retries))).await?;
                self.tx.drop_needless_tasks(root).await?;
                self.states_changed = true;
            }
            Effect::Freeze(version) => self.freeze(&version).await?,
            Effect::DiscardTestReplies => {
                self.tx.discard_replies(root, Part::Test.as_str()).await?
            }
            Effect::Log { id, entry } => self.tx.append_to_log(id, &entry).await?,
            Effect::Keep(artifact) => self.tx.keep(run.id, &artifact).await?,
            Effect::Note(note) => self.log(run.id, EventKind::Noted, &note).await?,
            // A child's test is its parent's business.
            Effect::HoldBack(_) if run.id != root => {}
            Effect::HoldBack(hold_back) => self.tx.set_hold_back(root, hold_back).await?,
            Effect::WriteOff { span, error } => {
                let failed =
                    |at, repetition| Cell { repetition, ..Cell::failed(at, error.clone()) };
                let row = |at| (0..run.repetitions).map(move |repetition| failed(at, repetition));
                let cells = (span.start..span.end).flat_map(row);
                self.tx.record(run.id, Vec::new(), cells.collect()).await?;
            }
            Effect::End { state, cause, result } => self.end(run, state, cause, result).await?,
        }
        Ok(None)
    }

    /// A completed experiment's version has been measured on its model, and a root's result may be a winner.
    async fn note_result(&mut self, run: &Run, workflow: &Workflow) -> Result<()> {
        if let Workflow::Experiment(experiment) = workflow
            && let job = self.tx.job(self.root).await?
            && !job.data.is_unlabelled
        {
            let model = job.model(Role::answering(experiment.alternative));
            let measurement = Measurement {
                scoring: experiment.scoring.clone(),
                embedder: job.embedder().cloned(),
                was_bounded: job
                    .budget
                    .max_cost
                    .or(self.tx.quota().await?.max_monthly_cost)
                    .is_some(),
            };
            self.tx.note_measurement(experiment.version, model.clone(), measurement).await?;
        }
        if run.id == self.root {
            self.tx.choose_result(workflow).await?;
        }
        Ok(())
    }

    /// Stores a version that the tree's search has made. A first version that the optimizer has
    /// just written is not yet the stored search's baseline, so all of it counts as learnt.
    async fn freeze(&mut self, version: &Version) -> Result<()> {
        self.tx.freeze(version).await?;
        let baseline = match self.tx.machine(self.root).await?.workflow.baseline() {
            Some(id) => Some(self.tx.version(id).await?),
            None => None,
        };
        Ok(self.tx.note_learnt(self.root, baseline.as_ref(), version).await?)
    }

    pub async fn start(&mut self, run: RunId, name: &str) -> Result<()> {
        if run == self.root {
            self.is_opening = true;
            let span = tracing::info_span!("run", itself = %Trace::of_tree(run), root = %run);
            span.in_scope(|| tracing::info!(%run, "a run starts"));
        }
        self.tell(run, Event::Started);
        self.log(run, EventKind::Created, name).await
    }
}
