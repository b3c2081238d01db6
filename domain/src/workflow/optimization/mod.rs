//! The search: measure a baseline, try candidates round after round, then prove the gain.
//!
//! The optimizer and the examples draw on train, selection picks the best, and test is read once,
//! after the last round.

mod examples;
mod reflect;
mod round;
mod schedule;
mod test;

pub use round::{Candidate, Contender, Round, Standing, Step, StepName, StepStatus, Steps};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use test::Test;

use super::{
    Effect, Experiment, Need, Workflow,
    context::{Break, Context, Flow, at},
    experiment::Measured,
};
use crate::{
    analysis::{Attempt, Brief, Draft, Proposal, Wishes},
    contrast::Contrast,
    id::VersionId,
    job::Strategy,
    plan::Plan,
    query::Question,
    run::{Cause, Reason},
    split::{Part, Span},
    task::Consult,
    text::clip,
    version::Version,
};

const MAX_NAME_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Optimization {
    pub plan: Plan,
    /// Round 0: writing a first version, if the job gave none.
    pub opening: Steps,
    pub baseline: Option<Contender>,
    pub best: Option<Contender>,
    pub rounds: Vec<Round>,
    pub test: Option<Test>,
}

/// What a strategy has to go on when it proposes a candidate.
struct Turn<'a> {
    search: &'a Optimization,
    round: u32,
    best: &'a Contender,
    parent: &'a Version,
    /// Prefixes the keys of answers that only this candidate needs.
    scope: &'a str,
}

impl Optimization {
    pub fn new(plan: Plan) -> Self {
        let (opening, baseline, best, rounds, test) = Default::default();
        Self { plan, opening, baseline, best, rounds, test }
    }

    pub fn goals_met(&self) -> bool {
        self.best.as_ref().is_some_and(|best| self.plan.goals.are_met(&best.metrics))
    }

    pub(super) fn advance(&mut self, cx: &mut Context) -> Flow<(Reason, Value)> {
        let baseline = match &self.baseline {
            Some(baseline) => baseline.clone(),
            None => self.measure_baseline(cx)?,
        };
        loop {
            let best = self.best.clone().unwrap_or_else(|| baseline.clone());
            if let Some(candidate) = self.rounds.last_mut().and_then(|it| it.take_turn(&best)) {
                self.play(cx, candidate, &best)?;
            } else if let Some(reason) = self.ending() {
                self.prove(cx, &baseline, &best)?;
                return Ok((reason, Value::Null));
            } else {
                let number = self.rounds.len() as u32 + 1;
                let waiting = self.strategies_due(number);
                self.rounds.push(Round { number, candidates: Vec::new(), waiting });
            }
        }
    }

    fn ending(&self) -> Option<Reason> {
        let search = &self.plan.search;
        let idle = self.rounds.iter().rev().take_while(|round| !round.found_better()).count();
        if self.goals_met() {
            Some(Reason::GoalsMet)
        } else if search.patience > 0 && idle >= search.patience as usize {
            Some(Reason::NoImprovement)
        } else {
            (self.rounds.len() >= search.max_rounds as usize).then_some(Reason::MaxRounds)
        }
    }

    fn measure_baseline(&mut self, cx: &mut Context) -> Flow<Contender> {
        let version = match self.plan.start {
            Some(version) => version,
            None => self.write_first_version(cx)?,
        };
        let measured = self.experiment(cx, version, self.plan.selection, "baseline");
        let Measured { experiment, summary } = at("baseline", measured)?;
        summary.advice().into_iter().for_each(|advice| cx.warn(format!("Baseline: {advice}")));
        let baseline = Contender { version, round: 0, experiment, metrics: summary.metrics };
        self.warn_of_little_headroom(cx, &baseline);
        cx.forget("r0/");
        (self.baseline, self.best) = (Some(baseline.clone()), Some(baseline.clone()));
        Ok(baseline)
    }

    fn write_first_version(&mut self, cx: &mut Context) -> Flow<VersionId> {
        let (plan, brief, wishes) = (&self.plan, self.brief(), self.wishes());
        let written = self.opening.run(StepName::GeneratePrompt, cx, |cx| {
            // Train is in seeded, stratified order, so its first rows are a fair draw.
            let span = plan.train.slice(0, plan.search.first_version_rows);
            let question = || Question::Samples(plan.fields.clone());
            let samples = cx.scan("r0/samples", span, &[], question)?;
            let answer = plan.answer.clone();
            cx.consult("r0/generate", || Consult::Draft(Draft { brief, wishes, samples, answer }))
        });
        let Proposal { prompt, notes, .. } = at("round 0", written)?;
        let version = Version::first(cx.name, prompt, notes);
        let id = *self.plan.start.insert(version.id);
        cx.emit(Effect::Freeze(Box::new(version)));
        Ok(id)
    }

    /// Takes a candidate of the last round as far as it will go, and puts it back.
    fn play(&mut self, cx: &mut Context, mut candidate: Candidate, best: &Contender) -> Flow<()> {
        let round = self.rounds.len() as u32;
        let scope = format!("r{round}/{}/", candidate.strategy);
        let flow = match self.try_candidate(cx, round, &mut candidate, best, &scope) {
            Err(Break::Fail(cause)) if self.can_do_without(&candidate, &cause) => {
                candidate.give_up(&cause, cx.now);
                Ok(())
            }
            flow => at(format_args!("round {round}"), flow),
        };
        let goals_met = self.goals_met();
        if let Some(round) = self.rounds.last_mut() {
            round.candidates.push(candidate);
            round.waiting.retain(|_| !goals_met);
        }
        flow.inspect(|()| cx.forget(&scope))
    }

    fn try_candidate(
        &mut self,
        cx: &mut Context,
        round: u32,
        candidate: &mut Candidate,
        best: &Contender,
        scope: &str,
    ) -> Flow<()> {
        let version = match candidate.version {
            Some(version) => version,
            None => {
                let parent = &cx.version(scope, best.version)?;
                let turn = Turn { search: self, round, best, parent, scope };
                let proposal = match candidate.strategy {
                    Strategy::Examples => examples::propose(cx, &turn, candidate)?,
                    Strategy::Reflect | Strategy::Auto => reflect::propose(cx, &turn, candidate)?,
                };
                let version = parent.child(proposal.prompt.clone(), proposal.notes.clone());
                let id = version.id;
                candidate.adopt(id, proposal);
                cx.emit(Effect::Freeze(Box::new(version)));
                id
            }
        };

        let (selection, label) = (self.plan.selection, self.label(round, candidate.strategy));
        let (measured, contrast) = candidate.steps.run(StepName::Experiment, cx, |cx| {
            let measured = self.experiment(cx, version, selection, &label)?;
            let (key, pair) = (format!("{scope}contrast"), [best.experiment, measured.experiment]);
            Ok((measured, cx.scan::<Contrast>(&key, selection, &pair, || Question::Contrast)?))
        })?;

        let Measured { experiment, summary } = measured;
        let Contrast { incumbent, challenger, .. } = &contrast;
        candidate.metrics = Some(summary.metrics.clone());
        candidate.standing = Some(if self.plan.goals.is_better(challenger, incumbent) {
            let metrics = summary.metrics;
            self.best = Some(Contender { version, round, experiment, metrics });
            Standing::Better
        } else if self.plan.goals.is_better(incumbent, challenger) {
            Standing::Worse
        } else {
            Standing::Tied
        });
        Ok(())
    }

    /// A failed or cancelled experiment only uses up its candidate. So does a failing optimizer,
    /// as long as another strategy is there to carry the search.
    fn can_do_without(&self, candidate: &Candidate, cause: &Cause) -> bool {
        match cause.reason {
            Reason::AllSamplesFailed | Reason::User | Reason::NoExamples => true,
            Reason::InvalidReply | Reason::CallFailed | Reason::Lost => {
                self.strategies().iter().any(|&other| other != candidate.strategy)
            }
            _ => false,
        }
    }

    /// The experiment of a version over a span. There is only ever one, whoever asks.
    fn experiment(
        &self,
        cx: &mut Context,
        version: VersionId,
        span: Span,
        label: &str,
    ) -> Flow<Measured> {
        let suffix = match span.part {
            Part::Train | Part::Test => format!(" · {label} · {}", span.part),
            Part::Selection | Part::All => format!(" · {label}"),
        };
        let name = clip(cx.name, MAX_NAME_CHARS - suffix.chars().count()) + &suffix;
        // The proof must be this run's own measurement.
        let reuse = self.plan.reuse && span.part != Part::Test;
        let experiment = Experiment::new(version, span, self.plan.fields.expected.clone(), reuse);
        let key = format!("{}/{}-{}/{version}", span.part, span.start, span.end);
        cx.ask(&key, || Need::Child { name, workflow: Workflow::Experiment(experiment.into()) })
    }

    fn label(&self, round: u32, strategy: Strategy) -> String {
        match self.strategies().len() {
            1 => format!("R{round}"),
            _ => format!("R{round} · {strategy}"),
        }
    }

    /// Concluded candidates, oldest first, each with its round.
    fn past(&self) -> impl DoubleEndedIterator<Item = (u32, &Candidate)> {
        let all = self
            .rounds
            .iter()
            .flat_map(|round| round.candidates.iter().map(|candidate| (round.number, candidate)));
        all.filter(|(_, candidate)| candidate.standing.is_some())
    }

    fn brief(&self) -> Brief {
        let Plan { language, description, fields, images, labels, goals, .. } = self.plan.clone();
        let best = self.best.as_ref().map(|best| best.version);
        let attempt = |(round, candidate): (u32, &Candidate)| Attempt {
            round,
            strategy: candidate.strategy,
            parent_round: candidate.parent_round,
            score: candidate.metrics.as_ref().and_then(|metrics| goals.score(metrics)),
            change_summary: candidate.notes.change_summary.clone(),
            applied: candidate.applied.clone(),
            techniques: candidate.techniques.clone(),
            won: candidate.won(),
            is_best: candidate.won() && candidate.version == best,
        };
        let history = self.past().filter(|(_, it)| it.version.is_some()).map(attempt).collect();
        Brief { language, description, fields, images, labels, goals, history }
    }

    fn wishes(&self) -> Wishes {
        let search = &self.plan.search;
        Wishes { hint: search.hint.clone(), max_prompt_chars: search.max_prompt_chars }
    }
}

impl Turn<'_> {
    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.scope)
    }

    /// A version's experiment over training rows, named after the round that made the version.
    fn train(&self, cx: &mut Context, version: VersionId, span: Span) -> Flow<Measured> {
        let origin = self.search.past().find(|(_, it)| it.version == Some(version));
        let label = origin.map(|(round, candidate)| self.search.label(round, candidate.strategy));
        self.search.experiment(cx, version, span, label.as_deref().unwrap_or("baseline"))
    }
}
