//! Three drafts, a blind evaluation and a merge. The texts are artifacts, so the state only says
//! how far each seat has come.

use std::collections::{BTreeMap, BTreeSet};

use lathe_domain::{
    digest::{Digest, to_json},
    invalid::Invalid,
    run::{Cause, Reason},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    CallRange, Effect, Need,
    context::{Break, Context, Flow},
};
use crate::{
    fusion::{
        BlindedDrafts, Capability, Input, LABELS, Profile, Seat, Step, blind, names, shuffle,
        window::{Fit, Panel},
    },
    task::Task,
    workflow::artifact::Artifact,
};

lathe_domain::words! {
    pub enum Stage {
        Initializing = "initializing",
        Drafting = "drafting",
        CandidatesComplete = "candidates_complete",
        Evaluating = "evaluating",
        EvaluationComplete = "evaluation_complete",
        Merging = "merging",
        Completed = "completed",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    #[default]
    Pending,
    Running,
    Done,
    Failed(Cause),
    /// Another slot's failure left no use for it.
    Aborted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fusion {
    pub profile: Profile,
    pub capability: Capability,
    pub stage: Stage,
    /// Both in the order of the seats.
    pub fits: Vec<Fit>,
    pub progress: [Progress; 5],
    /// The slots whose drafts go on, in the order of their labels.
    pub labelled: Vec<Seat>,
    /// The seat whose error has failed the run.
    pub culprit: Option<Seat>,
    /// Sets its calls apart from those of the other fusions in its tree.
    scope: String,
    /// How often its parent has had to start it again. What was finished then replays.
    retries: u32,
    panel: Panel,
    seed: u64,
    /// Only until the first event, which keeps it as an artifact.
    input: Option<Input>,
}

/// Artifacts by name.
struct Texts(BTreeMap<String, String>);

impl Fusion {
    pub fn new(input: Input, panel: Panel, job_seed: u64) -> Result<Self, Invalid> {
        Ok(Self {
            profile: input.profile,
            capability: input.capability,
            stage: Stage::Initializing,
            fits: panel.preflight(&input)?,
            progress: Default::default(),
            labelled: Vec::new(),
            culprit: None,
            scope: String::new(),
            retries: 0,
            seed: panel.rules.seed.unwrap_or_else(|| Digest::of(&(job_seed, &input)).number()),
            panel,
            input: Some(input),
        })
    }

    /// The same fusion as the child that answers this ask of its parent.
    pub(super) fn within(self, key: &str, retries: u32) -> Self {
        Self { scope: format!("{key}/"), retries, ..self }
    }

    pub fn is_degraded(&self) -> bool {
        (1..Seat::SLOTS.len()).contains(&self.labelled.len())
    }

    pub(super) fn forecast(&self) -> CallRange {
        CallRange {
            least: Seat::ALL.len() as u64,
            most: self.panel.most_calls(self.capability).into(),
        }
    }

    pub(super) fn advance(&mut self, cx: &mut Context) -> Flow<(Reason, Value)> {
        // Only a resume lets a failed run hear anything. Its finished steps stand.
        if self.culprit.take().is_some() && self.stage == Stage::Drafting {
            let unfinished = self.progress.iter_mut().filter(|it| **it != Progress::Done);
            unfinished.for_each(|progress| *progress = Progress::Pending);
        }
        loop {
            self.stage = match self.stage {
                Stage::Initializing => self.begin(cx),
                Stage::Drafting => self.draft(cx)?,
                Stage::CandidatesComplete => self.label(cx)?,
                Stage::Evaluating => self.evaluate(cx)?,
                Stage::EvaluationComplete => Stage::Merging,
                Stage::Merging => self.merge(cx)?,
                Stage::Completed => return Ok((Reason::Finished, to_json(&cx.run))),
            };
            cx.emit(Effect::Note(format!("stage {}", self.stage)));
        }
    }

    fn begin(&mut self, cx: &mut Context) -> Stage {
        cx.emit(Effect::Keep(Artifact::json(names::INPUT, &self.input.take())));
        cx.emit(Effect::Keep(Artifact::json(names::WINDOWS, &self.fits)));
        let warnings: BTreeSet<_> = self.fits.iter().filter_map(Fit::warning).collect();
        warnings.into_iter().for_each(|warning| warn(cx, warning));
        Stage::Drafting
    }

    fn draft(&mut self, cx: &mut Context) -> Flow<Stage> {
        let input: Input = Texts::read(cx, [])?.json(names::INPUT)?;
        let mut just_failed = None;
        for slot in Seat::SLOTS {
            if matches!(self.progress[slot as usize], Progress::Pending | Progress::Running)
                && let Err(Break::Fail(cause)) =
                    self.sit(cx, slot, |panel| Step::draft(panel, &input, slot))
            {
                just_failed = Some((slot, cause));
            }
        }
        let running = self.slots(&Progress::Running);
        let within_reach = running.len() + self.slots(&Progress::Done).len();
        match just_failed {
            Some((slot, cause)) if within_reach < self.panel.rules.quorum as usize => {
                for sibling in running {
                    cx.withdraw(&self.key(sibling));
                    self.progress[sibling as usize] = Progress::Aborted;
                    cx.emit(Effect::Note(format!("{sibling} aborted")));
                }
                self.culprit = Some(slot);
                Err(Break::Fail(cause))
            }
            _ if running.is_empty() => Ok(Stage::CandidatesComplete),
            _ => Err(Break::Waiting),
        }
    }

    fn label(&mut self, cx: &mut Context) -> Flow<Stage> {
        let texts = Texts::read(cx, Seat::SLOTS.map(Seat::output))?;
        self.labelled = shuffle(self.slots(&Progress::Done), self.seed);
        let drafts = self.labelled.iter().map(|slot| texts.text(&slot.output()));
        let blind = blind(&texts.json(names::INPUT)?, drafts);
        let labels: BTreeMap<_, _> = LABELS.iter().zip(&self.labelled).collect();
        cx.emit(Effect::Keep(Artifact::json(names::LABELS, &labels)));
        cx.emit(Effect::Keep(Artifact::json(names::BLIND, &blind)));
        for (slot, progress) in Seat::SLOTS.iter().zip(&self.progress) {
            if let Progress::Failed(Cause { message, .. }) = progress {
                warn(
                    cx,
                    format!("The result is degraded, as it lacks the draft of {slot}: {message}"),
                );
            }
        }
        Ok(Stage::Evaluating)
    }

    fn evaluate(&mut self, cx: &mut Context) -> Flow<Stage> {
        let texts = Texts::read(cx, [names::BLIND.into()])?;
        let (input, blind): (Input, BlindedDrafts) =
            (texts.json(names::INPUT)?, texts.json(names::BLIND)?);
        self.sit_alone(cx, Seat::Evaluator, |panel| Step::evaluation(panel, &input, &blind))?;
        Ok(Stage::EvaluationComplete)
    }

    fn merge(&mut self, cx: &mut Context) -> Flow<Stage> {
        let texts = Texts::read(cx, [names::BLIND.into(), Seat::Evaluator.output()])?;
        let (input, blind): (Input, BlindedDrafts) =
            (texts.json(names::INPUT)?, texts.json(names::BLIND)?);
        let evaluation = texts.text(&Seat::Evaluator.output());
        self.sit_alone(cx, Seat::Merger, |panel| Step::merge(panel, &input, &blind, evaluation))?;
        Ok(Stage::Completed)
    }

    /// Has a seat do its step, and keeps what it wrote.
    fn sit(&mut self, cx: &mut Context, seat: Seat, step: impl FnOnce(&Panel) -> Step) -> Flow<()> {
        let task = || Need::Task(Task::Fusion(Box::new(step(&self.panel).after(self.retries))));
        let (progress, flow) = match cx.ask::<String>(&self.key(seat), task) {
            Ok(text) => {
                cx.emit(Effect::Keep(Artifact::new(seat.output(), text)));
                cx.forget(&self.key(seat));
                (Progress::Done, Ok(()))
            }
            Err(Break::Waiting) => (Progress::Running, Err(Break::Waiting)),
            Err(Break::Fail(cause) | Break::Stop(cause)) => {
                (Progress::Failed(cause.clone()), Err(Break::Fail(cause.at(seat))))
            }
        };
        if progress == Progress::Running && self.progress[seat as usize] != progress {
            cx.emit(Effect::Note(format!("{seat} started")));
        }
        self.progress[seat as usize] = progress;
        flow
    }

    /// The same, for a seat that the run cannot do without.
    fn sit_alone(
        &mut self,
        cx: &mut Context,
        seat: Seat,
        step: impl FnOnce(&Panel) -> Step,
    ) -> Flow<()> {
        let flow = self.sit(cx, seat, step);
        self.culprit = matches!(flow, Err(Break::Fail(_))).then_some(seat);
        flow
    }

    fn key(&self, seat: Seat) -> String {
        format!("{}{seat}", self.scope)
    }

    fn slots(&self, progress: &Progress) -> Vec<Seat> {
        Seat::SLOTS.into_iter().filter(|&slot| self.progress[slot as usize] == *progress).collect()
    }
}

/// Into the history too, where it is seen in its place among the steps.
fn warn(cx: &mut Context, warning: String) {
    cx.emit(Effect::Note(warning.clone()));
    cx.warn(warning);
}

impl Texts {
    /// The input and these others.
    fn read<const N: usize>(cx: &mut Context, others: [String; N]) -> Flow<Self> {
        cx.artifacts(others.into_iter().chain([names::INPUT.into()]).collect()).map(Self)
    }

    fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn json<T: DeserializeOwned>(&self, name: &str) -> Flow<T> {
        serde_json::from_str(self.text(name)).map_err(|error| {
            Break::Fail(Cause::new(Reason::Internal, format!("unreadable {name}: {error}")))
        })
    }
}
