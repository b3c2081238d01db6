//! A search by a program of another's making. One task runs the program, and the requests that it
//! makes on the way come here as events: each evaluation becomes an ordinary experiment.

mod proposal;

use std::collections::{BTreeMap, BTreeSet};

use lathe_domain::{
    dataset::split::{Part, Span},
    digest::{Digest, to_json},
    id::{CallId, RunId, VersionId},
    invalid::Invalid,
    run::{Cause, Reason},
    text::clip,
    version::Version,
};
pub use proposal::candidate;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{
    CallRange, Choice, Effect, Experiment, Need, attempt_key,
    context::{Break, Context, Flow},
};
use crate::{
    design::Design,
    job::method::{Declaration, Launch, RowId},
    search::log::LogEvent,
    task::Task,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct External {
    pub design: Design,
    pub baseline: VersionId,
    pub launch: Launch,
    /// Stands for all that its identity covers, but for what the program says of itself.
    terms: Uuid,
    /// How many rows it may have evaluated.
    pub quota: u32,
    pub used: Used,
    pub optimizer: Option<Declaration>,
    /// The searches that it goes on from, the latest last.
    pub forebears: Vec<RunId>,
    pub choice: Option<Choice>,
    candidates: BTreeSet<VersionId>,
    /// The evaluations under way, by key.
    open: BTreeMap<String, (VersionId, Span)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Used {
    pub rows: u32,
    pub requests: u32,
}

/// What a search takes over with another's state.
#[derive(Clone, Debug, PartialEq)]
pub struct Inheritance {
    pub forebears: Vec<RunId>,
    pub used: Used,
}

/// A request of the program's that has been checked, and is new.
#[derive(Clone, Debug, PartialEq)]
pub enum MethodRequest {
    Begin {
        optimizer: Declaration,
        inherits: Option<Inheritance>,
    },
    /// `span` has each of `rows` once.
    Evaluate {
        id: String,
        version: Version,
        rows: Vec<RowId>,
        span: Span,
    },
    Chat(CallId),
    Choose {
        version: Version,
        spent_elsewhere: bool,
    },
}

/// The key of an evaluation's ask, and of its entry in the log.
pub fn evaluation_key(request_id: &str) -> String {
    format!("evaluate/{request_id}/")
}

impl MethodRequest {
    /// What the log says of it, with the id under which a repeat finds that.
    pub(super) fn event(&self, run: RunId) -> Option<(Option<String>, LogEvent)> {
        Some(match self.clone() {
            Self::Begin { optimizer, inherits } => {
                let resumed_from = inherits.and_then(|it| it.forebears.last().copied());
                (None, LogEvent::OptimizerDeclared { optimizer, resumed_from })
            }
            Self::Evaluate { id, version, rows, .. } => {
                let (key, version) = (evaluation_key(&id), version.id);
                let experiment = run.child(&attempt_key(&key, 0));
                (Some(key), LogEvent::EvaluationRequested { version, rows, experiment })
            }
            Self::Chat(call) => (Some(call.to_string()), LogEvent::ChatRequested { call }),
            Self::Choose { .. } => return None,
        })
    }
}

impl External {
    pub fn new(
        design: Design,
        baseline: VersionId,
        launch: Launch,
        terms: Uuid,
        quota: u32,
    ) -> Self {
        let (used, optimizer, forebears, choice, open) = Default::default();
        Self {
            design,
            baseline,
            launch,
            terms,
            quota,
            used,
            optimizer,
            forebears,
            choice,
            candidates: [baseline].into(),
            open,
        }
    }

    /// State is handed back only under the identity that it was saved under.
    pub fn identity(&self, optimizer: &Declaration) -> Uuid {
        Digest::of(&(self.terms, optimizer)).uuid()
    }

    /// Test rows get the answer that any other unknown id gets.
    pub fn rows(&self, field: &str, ids: &[String], parts: &[Part]) -> Result<Vec<RowId>, Invalid> {
        let spans = [self.design.train, self.design.selection];
        let spans = spans.iter().filter(|span| parts.contains(&span.part));
        let is_known =
            |row: &RowId| spans.clone().any(|it| it.part == row.part && row.position < it.end);
        let unknown = |id: &str| {
            let known = spans.clone().map(|it| format!("{0}/0 to {0}/{1}", it.part, it.end - 1));
            let (id, known) = (clip(id, 60), known.collect::<Vec<_>>().join(", or "));
            Invalid::new(field, format!("there is no row \"{id}\" here; use {known}"))
        };
        ids.iter().map(|id| id.parse().ok().filter(is_known).ok_or_else(|| unknown(id))).collect()
    }

    pub fn quota_left(&self) -> u32 {
        self.quota.saturating_sub(self.used.rows)
    }

    pub fn is_evaluating(&self) -> bool {
        !self.open.is_empty()
    }

    /// The keys of this version's evaluations that are under way.
    pub fn evaluations_of(&self, version: VersionId) -> impl Iterator<Item = &str> {
        self.open.iter().filter(move |(_, it)| it.0 == version).map(|(key, _)| key.as_str())
    }

    pub(super) fn advance(&mut self, cx: &mut Context) -> Flow<(Reason, Value)> {
        if let Some(request) = cx.request.take() {
            self.accept(cx, request);
        }
        for (key, (version, span)) in self.open.clone() {
            let measured = cx.measure(&key, span.part.as_str(), self.experiment(version, span));
            if measured != Err(Break::Waiting) {
                cx.forget(&key);
                self.open.remove(&key);
            }
            // However else the experiment ends, the program is answered from its cells.
            if let Err(Break::Fail(cause @ Cause { reason: Reason::CellFailed, .. })) = measured {
                return Err(Break::Fail(cause));
            }
        }

        cx.ask::<()>("program", || Need::Task(Task::Launch(self.launch.clone().into())))?;
        if self.is_evaluating() {
            let message = "its command ended with an evaluation under way; have it wait for that";
            return Err(Break::Fail(Cause::new(Reason::MethodFailed, message)));
        }
        let Some(choice) = &self.choice else {
            let message = "its command ended without choosing a candidate; have it call Choose";
            return Err(Break::Fail(Cause::new(Reason::MethodFailed, message)));
        };
        Ok((Reason::Finished, to_json(choice)))
    }

    fn accept(&mut self, cx: &mut Context, request: MethodRequest) {
        match request {
            MethodRequest::Begin { optimizer, inherits } => {
                (self.optimizer, self.choice) = (Some(optimizer), None);
                if let Some(Inheritance { forebears, used }) = inherits {
                    (self.forebears, self.used) = (forebears, used);
                }
            }
            MethodRequest::Evaluate { id, version, rows, span } => {
                self.used.rows += rows.len() as u32;
                let version = self.register(cx, version);
                self.open.insert(evaluation_key(&id), (version, span));
            }
            MethodRequest::Chat(_) => self.used.requests += 1,
            MethodRequest::Choose { version, spent_elsewhere } => {
                let (best, forebears) = (self.register(cx, version), self.forebears.clone());
                self.choice = Some(Choice { best, forebears, spent_elsewhere });
            }
        }
    }

    fn register(&mut self, cx: &mut Context, version: Version) -> VersionId {
        let id = version.id;
        if self.candidates.insert(id) {
            cx.emit(Effect::Freeze(version.into()));
        }
        id
    }

    fn experiment(&self, version: VersionId, span: Span) -> Experiment {
        let experiment =
            Experiment::new(version, span, self.design.scoring.clone(), self.design.reuse);
        // What a failed row means is for the program to say.
        experiment.within(Span { end: u32::MAX, ..span })
    }

    pub(super) fn forecast(&self) -> CallRange {
        let calls = self.design.scoring.calls(self.quota);
        CallRange { least: 0, most: calls + u64::from(self.launch.invocation.max_requests) }
    }
}
