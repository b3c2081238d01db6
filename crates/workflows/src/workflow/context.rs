//! A workflow's only window on the world.

use std::collections::BTreeMap;

use lathe_domain::{
    Timestamp,
    dataset::split::Span,
    id::{RunId, VersionId},
    run::{Cause, Reason},
    text::clip,
    version::Version,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Effect, Event, Experiment, Need, Workflow, attempt_key, experiment::Measured,
    external::MethodRequest,
};
use crate::{
    query::{Query, Question, Scan},
    task::{Consult, Task},
};

const MAX_NAME_CHARS: usize = 200;

/// Why a workflow goes no further for now.
#[derive(Clone, Debug, PartialEq)]
pub enum Break {
    Waiting,
    Fail(Cause),
    Stop(Cause),
}

pub type Flow<T> = Result<T, Break>;

/// Says where a failure happened.
pub fn at<T>(place: impl std::fmt::Display, flow: Flow<T>) -> Flow<T> {
    flow.map_err(|stop| match stop {
        Break::Fail(cause) => Break::Fail(cause.at(place)),
        other => other,
    })
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    retries: u32,
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    #[default]
    Due,
    Asked,
    /// Asked, and mostly done.
    Lingering,
    Answered(Value),
    Failed(Cause),
}

impl Ask {
    fn is_out(&self) -> bool {
        matches!(self.status, Status::Asked | Status::Lingering)
    }
}

pub struct Context<'a> {
    pub run: RunId,
    pub name: &'a str,
    pub now: Timestamp,
    /// The event in hand is a resume.
    pub resumed: bool,
    /// Set from [`Event::Exhausted`] to the next resume. The workflow must run its test, and stop.
    pub exhausted: Option<Cause>,
    /// The event in hand, if it is a request.
    pub request: Option<MethodRequest>,
    asks: &'a mut BTreeMap<String, Ask>,
    warnings: &'a mut Vec<String>,
    effects: Vec<Effect>,
}

impl<'a> Context<'a> {
    pub(super) fn new(
        run: RunId,
        name: &'a str,
        now: Timestamp,
        asks: &'a mut BTreeMap<String, Ask>,
        warnings: &'a mut Vec<String>,
    ) -> Self {
        Self {
            run,
            name,
            now,
            resumed: false,
            exhausted: None,
            request: None,
            asks,
            warnings,
            effects: Vec::new(),
        }
    }

    pub(super) fn receive(&mut self, event: Event) {
        match event {
            Event::Started | Event::Exhausted(_) => {}
            Event::Resumed => self.resumed = true,
            Event::Requested(request) => self.request = Some(*request),
            Event::Lingering { key } => {
                if let Some(ask) = self.asks.get_mut(&key).filter(|ask| ask.is_out()) {
                    ask.status = Status::Lingering;
                }
            }
            Event::Answered { key, retries, answer } => {
                if let Some(ask) = self.asks.get_mut(&key)
                    && ask.is_out()
                    && ask.retries == retries
                {
                    ask.status = answer.map_or_else(Status::Failed, Status::Answered);
                }
            }
        }
    }

    pub(super) fn into_effects(self) -> Vec<Effect> {
        self.effects
    }

    /// The answer under `key`, asking for it if that has not been done. A failure is returned
    /// once; whoever asks after that asks anew.
    pub fn ask<T: DeserializeOwned>(&mut self, key: &str, need: impl FnOnce() -> Need) -> Flow<T> {
        let ask = self.asks.entry(key.to_owned()).or_default();
        match &ask.status {
            Status::Due => {
                ask.status = Status::Asked;
                let retries = ask.retries;
                self.effects.push(Effect::Ask { key: key.into(), retries, need: need() });
                Err(Break::Waiting)
            }
            Status::Asked | Status::Lingering => Err(Break::Waiting),
            Status::Answered(answer) => T::deserialize(answer).map_err(|error| {
                Break::Fail(Cause::new(Reason::Internal, format!("unreadable {key}: {error}")))
            }),
            Status::Failed(cause) => {
                let cause = cause.clone();
                *ask = Ask { retries: ask.retries + 1, status: Status::Due };
                Err(Break::Fail(cause))
            }
        }
    }

    pub fn consult<T: DeserializeOwned>(
        &mut self,
        key: &str,
        consult: impl FnOnce() -> Consult,
    ) -> Flow<T> {
        self.ask(key, || Need::Task(Task::Consult(Box::new(consult()))))
    }

    /// Runs an experiment as a child, named for the run and this `suffix`.
    pub(super) fn measure(
        &mut self,
        key: &str,
        suffix: &str,
        experiment: Experiment,
    ) -> Flow<Measured> {
        let name = self.child_name(suffix);
        self.ask(key, || Need::Child { name, workflow: Workflow::Experiment(experiment.into()) })
    }

    pub fn child_name(&self, suffix: &str) -> String {
        let suffix = clip(&format!(" · {suffix}"), MAX_NAME_CHARS / 2);
        clip(self.name, MAX_NAME_CHARS - suffix.chars().count()) + &suffix
    }

    pub fn scan<T: DeserializeOwned>(
        &mut self,
        key: &str,
        span: Span,
        experiments: &[RunId],
        question: impl FnOnce() -> Question,
    ) -> Flow<T> {
        let scan = || Scan { span, experiments: experiments.to_vec(), question: question() };
        self.ask(key, || Need::Query(Query::Scan(vec![scan()])))
    }

    /// The version, remembered under `scope`.
    pub fn version(&mut self, scope: &str, id: VersionId) -> Flow<Version> {
        self.ask(&format!("{scope}version/{id}"), || Need::Query(Query::Version(id)))
    }

    /// The run's own artifacts of these names. They are read anew each time, so that they
    /// never rest in the state. So a step may read them only once, before its other asks.
    pub fn artifacts(&mut self, names: Vec<String>) -> Flow<BTreeMap<String, String>> {
        let run = self.run;
        let texts = self.ask("artifacts", || Need::Query(Query::Artifacts(run, names)))?;
        self.forget("artifacts");
        Ok(texts)
    }

    pub fn has_asked(&self, key: &str) -> bool {
        self.asks.contains_key(key)
    }

    pub fn is_lingering(&self, key: &str) -> bool {
        self.asks.get(key).is_some_and(|ask| ask.status == Status::Lingering)
    }

    /// How often the ask has failed.
    pub fn retries(&self, key: &str) -> u32 {
        self.asks.get(key).map_or(0, |ask| ask.retries)
    }

    /// The run that answers the ask, if its need is a child.
    pub fn child(&self, key: &str) -> RunId {
        self.run.child(&attempt_key(key, self.retries(key)))
    }

    /// The failure that [`Self::ask`] would return. It stands until that is called.
    pub fn failure(&self, key: &str) -> Option<Cause> {
        match &self.asks.get(key)?.status {
            Status::Failed(cause) => Some(cause.clone()),
            _ => None,
        }
    }

    /// Gives up on a task, if it is still out. Whoever asks after that asks anew.
    pub fn withdraw(&mut self, key: &str) {
        if let Some(ask) = self.asks.get_mut(key).filter(|ask| ask.is_out()) {
            self.effects.push(Effect::Withdraw { key: key.into(), retries: ask.retries });
            *ask = Ask { retries: ask.retries + 1, status: Status::Due };
        }
    }

    /// Stops a search whose test has met two models under one name. It must ask under new keys when
    /// it is resumed, and will then pay for new replies.
    pub fn stop_for_drift(&mut self, drift: &str) -> Break {
        self.emit(Effect::DiscardTestReplies);
        let message = format!("during the test, {drift}. A resume measures the test again");
        Break::Stop(Cause::new(Reason::ModelChanged, message))
    }

    pub fn emit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    /// Drops the answers whose keys start with `scope`, which keeps the state small.
    pub fn forget(&mut self, scope: &str) {
        self.asks.retain(|key, _| !key.starts_with(scope));
    }

    pub fn warn(&mut self, warning: String) {
        warn(self.warnings, warning);
    }

    /// Takes back the warnings that start with these words.
    pub fn retract(&mut self, opening: &str) {
        self.warnings.retain(|warning| !warning.starts_with(opening));
    }
}

/// Adds a warning to the run, unless it already has it.
pub(super) fn warn(warnings: &mut Vec<String>, warning: String) {
    if !warnings.contains(&warning) {
        warnings.push(warning);
    }
}
