//! The record of a search: its rounds, their candidates and each candidate's steps.

use std::collections::BTreeMap;

use lathe_domain::{
    Timestamp,
    dataset::split::Span,
    id::{RunId, VersionId},
    model::reply::Flaw,
    run::{Cause, Reason},
    scoring::metrics::Metrics,
    summary::PerRow,
    version::Notes,
};
use serde::{Deserialize, Serialize};

use super::retrieve::Variant;
use crate::{
    job::Strategy,
    search::{
        analysis::{AppliedChange, Bundle, Proposal, UnappliedChange},
        rules::Rule,
    },
    workflow::{
        context::{Break, Context, Flow, at},
        experiment::Measured,
    },
};

const SLIGHT_GAIN: f64 = 0.01;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// Counted from 1.
    pub number: u32,
    /// The candidates that have been started. They come in cohorts: one strategy's, in flight
    /// together.
    pub candidates: Vec<Candidate>,
    /// Strategies that have yet to start theirs.
    pub(super) waiting: Vec<Strategy>,
    /// What `max_evaluations` had room for when the last cohort began.
    pub(super) rows_left: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub strategy: Strategy,
    /// The candidate's place in its round, from 1.
    pub number: u32,
    /// The candidate's place in its cohort, from 0.
    pub place: u32,
    pub parent: VersionId,
    pub steps: Steps,
    /// The version whose errors were studied.
    pub analyzed: Option<VersionId>,
    /// The training rows that it was written from, if not all.
    pub(super) studied: Option<Span>,
    /// The component that it rewrites.
    pub component: Option<String>,
    pub findings: Option<Bundle>,
    pub version: Option<VersionId>,
    pub notes: Notes,
    pub applied: Vec<AppliedChange>,
    pub unapplied: Vec<UnappliedChange>,
    pub techniques: Vec<String>,
    pub warnings: Vec<String>,
    /// The training rows that it quotes, and its parent did not.
    pub pasted: Vec<u32>,
    /// The candidate's strategy has written it, or given up on it.
    pub(super) is_proposed: bool,
    /// The batch of selection on which it is to be judged next.
    pub(super) batch: u32,
    /// On the first `rows` rows of selection.
    pub experiment: Option<RunId>,
    pub rows: u32,
    pub metrics: Option<Metrics>,
    pub standing: Option<Standing>,
    #[serde(default)]
    pub(super) trace: Trace,
}

/// What later cohorts go by, of how a candidate was made and how it fared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Trace {
    /// Over the version that it was last judged against, on the same rows.
    pub gain: Option<f64>,
    /// That version was its parent.
    pub met_parent: bool,
    pub flaws: BTreeMap<Flaw, u32>,
    pub per_row: Option<PerRow>,
    /// The numbers of the errors that it was written from.
    pub shown: Vec<u32>,
    /// Its study showed more confusions than its cohort could ask about.
    pub leaves_topics: bool,
    /// The rules that it adds, or the one that it drops.
    pub rules: Vec<Rule>,
    pub drops_rule: bool,
    pub variant: Option<Variant>,
    /// It joins the edits of its cohort's winners.
    pub is_combined: bool,
}

lathe_domain::words! {
    /// How a candidate ended.
    pub enum Standing {
        /// The candidate became the best.
        Better = "better",
        Tied = "tied",
        Worse = "worse",
        /// The candidate was turned down before it cost an experiment.
        Refused = "refused",
        Failed = "failed",
        /// The candidate was given up part of the way through its rows.
        Dropped = "dropped",
        /// The candidate tied with the best, and took its place by being shorter.
        Shorter = "shorter",
        /// The candidate's parent made no error to learn from.
        Skipped = "skipped",
        /// The candidate beat its parent, but another of its cohort did so first or by more.
        RunnerUp = "runner_up",
        /// The candidate scored higher, but too little to pay for its length.
        Costlier = "costlier",
    }
}

/// A version with its result on the first `rows` rows of selection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contender {
    pub version: VersionId,
    pub round: u32,
    pub experiment: RunId,
    pub rows: u32,
    pub metrics: Metrics,
    pub per_row: Option<PerRow>,
}

impl Contender {
    pub(super) fn new(version: VersionId, round: u32, span: Span, measured: Measured) -> Self {
        let Measured { experiment, summary } = measured;
        Self {
            version,
            round,
            experiment,
            rows: span.len(),
            metrics: summary.metrics,
            per_row: summary.per_row,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steps(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: StepName,
    pub status: StepStatus,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub error: Option<String>,
}

lathe_domain::words! {
    pub enum StepName {
        Analyze = "analyze",
        Generate = "generate",
        Experiment = "experiment",
    }
}

lathe_domain::words! {
    pub enum StepStatus {
        Running = "running",
        Completed = "completed",
        Failed = "failed",
        Skipped = "skipped",
    }
}

impl Round {
    pub fn is_finished(&self) -> bool {
        self.waiting.is_empty() && !self.has_open_cohort()
    }

    pub(super) fn has_open_cohort(&self) -> bool {
        self.candidates.iter().any(|it| it.standing.is_none())
    }

    /// Takes out the cohort that is under way.
    pub(super) fn take_open_cohort(&mut self) -> Option<Vec<Candidate>> {
        let first = self
            .candidates
            .iter()
            .rposition(|it| it.place == 0)
            .filter(|_| self.has_open_cohort())?;
        Some(self.candidates.split_off(first))
    }

    /// Whether it earns the search more patience. A slight lead on the first of the `judged` rows is
    /// enough to keep an edit, but is too often one lucky row to pay for three more rounds.
    pub(super) fn has_gained(&self, judged: u32) -> bool {
        let is_slight = |it: &Candidate| it.trace.gain.is_some_and(|gain| gain < SLIGHT_GAIN);
        self.candidates.iter().any(|it| it.gained() && !(it.rows < judged && is_slight(it)))
    }
}

impl Candidate {
    pub(super) fn new(strategy: Strategy, number: u32, place: u32, parent: &Contender) -> Self {
        Self {
            strategy,
            number,
            place,
            parent: parent.version,
            steps: Steps::default(),
            analyzed: None,
            studied: None,
            component: None,
            findings: None,
            version: None,
            notes: Notes::default(),
            applied: Vec::new(),
            unapplied: Vec::new(),
            techniques: Vec::new(),
            warnings: Vec::new(),
            pasted: Vec::new(),
            is_proposed: false,
            batch: 0,
            experiment: None,
            rows: 0,
            metrics: None,
            standing: None,
            trace: Trace::default(),
        }
    }

    /// Whether the candidate became the best.
    pub fn won(&self) -> bool {
        matches!(self.standing, Some(Standing::Better | Standing::Shorter))
    }

    pub fn gained(&self) -> bool {
        self.standing == Some(Standing::Better)
    }

    /// Selection has told how it stands to the best of its time.
    pub(super) fn is_ranked(&self) -> bool {
        self.won()
            || matches!(self.standing, Some(Standing::Tied | Standing::Worse | Standing::Costlier))
    }

    pub(super) fn give_up(&mut self, cause: &Cause, now: Timestamp) {
        let standing = match cause.reason {
            Reason::InvalidReply | Reason::NoExamples => Standing::Refused,
            Reason::MaxEvaluations => Standing::Dropped,
            _ => Standing::Failed,
        };
        self.conclude(standing, now);
    }

    /// Ends it before selection has ranked it. The steps that it has not reached are skipped.
    pub(super) fn conclude(&mut self, standing: Standing, now: Timestamp) {
        self.standing = Some(standing);
        for &name in StepName::ALL {
            self.steps.entry(name, now).ended.get_or_insert(now);
        }
    }

    pub(super) fn record(&mut self, Measured { experiment, summary }: Measured, span: Span) {
        (self.experiment, self.rows) = (Some(experiment), span.len());
        self.metrics = Some(summary.metrics);
        (self.trace.flaws, self.trace.per_row) = (summary.flaws, summary.per_row);
    }

    pub(super) fn contender(&self, round: u32) -> Option<Contender> {
        let (version, experiment) = (self.version?, self.experiment?);
        Some(Contender {
            version,
            round,
            experiment,
            rows: self.rows,
            metrics: self.metrics.clone()?,
            per_row: self.trace.per_row,
        })
    }

    pub(super) fn adopt(&mut self, version: VersionId, proposal: Proposal) {
        self.version = Some(version);
        self.notes = proposal.notes;
        self.applied = proposal.applied;
        self.unapplied = proposal.unapplied;
        self.techniques = proposal.techniques;
        self.component = proposal.component.or(self.component.take());
        self.warnings.extend(proposal.warnings);
    }
}

/// Does `work` once, as the named step of all of a cohort's candidates that have no standing.
pub(super) fn together<T>(
    name: StepName,
    cx: &mut Context,
    cohort: &mut [Candidate],
    work: impl FnOnce(&mut Context) -> Flow<T>,
) -> Flow<T> {
    let flow = work(cx);
    for candidate in cohort.iter_mut().filter(|it| it.standing.is_none()) {
        candidate.steps.note(name, cx.now, &flow);
    }
    at(name, flow)
}

impl Steps {
    /// Does `work` as the named step. A failure says which step it was.
    pub(super) fn run<T>(
        &mut self,
        name: StepName,
        cx: &mut Context,
        work: impl FnOnce(&mut Context) -> Flow<T>,
    ) -> Flow<T> {
        let flow = work(cx);
        self.note(name, cx.now, &flow);
        at(name, flow)
    }

    /// Passing through a step that has succeeded leaves its times alone.
    fn note<T>(&mut self, name: StepName, now: Timestamp, flow: &Flow<T>) {
        let step = self.entry(name, now);
        (step.status, step.ended, step.error) = match flow {
            Ok(_) if step.status == StepStatus::Completed => return,
            Ok(_) => (StepStatus::Completed, Some(now), None),
            Err(Break::Fail(cause)) => (StepStatus::Failed, Some(now), Some(cause.message.clone())),
            Err(Break::Waiting | Break::Stop(_)) => (StepStatus::Running, None, None),
        };
    }

    /// A step that is never run stays skipped.
    fn entry(&mut self, name: StepName, now: Timestamp) -> &mut Step {
        let index = self.0.iter().position(|step| step.name == name).unwrap_or_else(|| {
            let status = StepStatus::Skipped;
            self.0.push(Step { name, status, started: now, ended: None, error: None });
            self.0.len() - 1
        });
        &mut self.0[index]
    }
}
