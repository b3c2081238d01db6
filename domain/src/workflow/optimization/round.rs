//! The record of a search: its rounds, their candidates and each candidate's steps.

use serde::{Deserialize, Serialize};

use crate::{
    Timestamp,
    analysis::{AppliedChange, Bundle, Proposal},
    id::{RunId, VersionId},
    job::Strategy,
    metrics::Metrics,
    run::{Cause, Reason},
    version::Notes,
    workflow::context::{Break, Context, Flow, at},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// Counted from 1.
    pub number: u32,
    /// Those that have been started. Each is a child of the best version of its moment.
    pub candidates: Vec<Candidate>,
    /// Strategies that have yet to start theirs.
    pub(super) waiting: Vec<Strategy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub strategy: Strategy,
    pub parent: VersionId,
    /// The round that the parent came from; 0 for the baseline.
    pub parent_round: u32,
    pub steps: Steps,
    /// The version whose errors were studied.
    pub analysed: Option<VersionId>,
    pub findings: Option<Bundle>,
    pub version: Option<VersionId>,
    pub notes: Notes,
    pub applied: Vec<AppliedChange>,
    pub unapplied: Vec<(String, String)>,
    pub techniques: Vec<String>,
    pub warnings: Vec<String>,
    /// On selection.
    pub metrics: Option<Metrics>,
    pub standing: Option<Standing>,
    /// It added to its parent's worked examples, rather than start over.
    pub(super) extended: bool,
}

crate::words! {
    /// How a candidate ended.
    pub enum Standing {
        /// It became the best.
        Better = "better",
        Tied = "tied",
        Worse = "worse",
        /// It was turned down before it cost an experiment.
        Refused = "refused",
        Failed = "failed",
    }
}

/// A version with its result on selection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contender {
    pub version: VersionId,
    pub round: u32,
    pub experiment: RunId,
    pub metrics: Metrics,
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

crate::words! {
    pub enum StepName {
        ErrorAnalysis = "error_analysis",
        GeneratePrompt = "generate_prompt",
        Experiment = "experiment",
    }
}

crate::words! {
    pub enum StepStatus {
        Running = "running",
        Success = "success",
        Failed = "failed",
        Skipped = "skipped",
    }
}

impl Round {
    pub fn is_finished(&self) -> bool {
        self.waiting.is_empty() && self.candidates.iter().all(|it| it.standing.is_some())
    }

    /// Takes out the candidate that is under way, or else starts the next.
    pub(super) fn take_turn(&mut self, best: &Contender) -> Option<Candidate> {
        self.candidates.pop_if(|candidate| candidate.standing.is_none()).or_else(|| {
            (!self.waiting.is_empty()).then(|| Candidate::new(self.waiting.remove(0), best))
        })
    }

    pub fn found_better(&self) -> bool {
        self.candidates.iter().any(Candidate::won)
    }
}

impl Candidate {
    pub(super) fn new(strategy: Strategy, parent: &Contender) -> Self {
        Self {
            strategy,
            parent: parent.version,
            parent_round: parent.round,
            steps: Steps::default(),
            analysed: None,
            findings: None,
            version: None,
            notes: Notes::default(),
            applied: Vec::new(),
            unapplied: Vec::new(),
            techniques: Vec::new(),
            warnings: Vec::new(),
            metrics: None,
            standing: None,
            extended: false,
        }
    }

    pub fn won(&self) -> bool {
        self.standing == Some(Standing::Better)
    }

    pub(super) fn give_up(&mut self, cause: &Cause, now: Timestamp) {
        let refused = matches!(cause.reason, Reason::InvalidReply | Reason::NoExamples);
        self.standing = Some(if refused { Standing::Refused } else { Standing::Failed });
        for &name in &StepName::ALL[self.steps.0.len()..] {
            self.steps.entry(name, now).ended = Some(now);
        }
    }

    pub(super) fn adopt(&mut self, version: VersionId, proposal: Proposal) {
        self.version = Some(version);
        self.notes = proposal.notes;
        self.applied = proposal.applied;
        self.unapplied = proposal.unapplied;
        self.techniques = proposal.techniques;
        self.warnings.extend(proposal.warnings);
    }
}

impl Steps {
    /// Does `work` as the named step. Passing through a step that has succeeded leaves its times
    /// alone, and a failure says which step it was.
    pub(super) fn run<T>(
        &mut self,
        name: StepName,
        cx: &mut Context,
        work: impl FnOnce(&mut Context) -> Flow<T>,
    ) -> Flow<T> {
        let flow = work(cx);
        let step = self.entry(name, cx.now);
        (step.status, step.ended, step.error) = match &flow {
            Ok(_) if step.status == StepStatus::Success => return flow,
            Ok(_) => (StepStatus::Success, Some(cx.now), None),
            Err(Break::Fail(cause)) => {
                (StepStatus::Failed, Some(cx.now), Some(cause.message.clone()))
            }
            Err(Break::Waiting | Break::Stop(_)) => (StepStatus::Running, None, None),
        };
        at(name, flow)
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
