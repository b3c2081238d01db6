//! The search: measure a baseline, try candidates round after round, then prove the gain.
//!
//! The optimizer and the examples draw on train, selection picks the best, and test is read after the
//! last round, or when the budget is spent.

mod examples;
mod fusion;
mod history;
mod meter;
mod pareto;
mod proof;
mod race;
mod reflect;
mod revise;
mod round;
mod schedule;
mod turn;
mod validate;

use lathe_domain::{
    dataset::split::{Part, Span},
    digest::to_json,
    id::VersionId,
    run::{Cause, Reason},
    scoring::metrics::Metrics,
    version::Version,
};
pub use meter::Meter;
pub use proof::Test;
pub use round::{Candidate, Contender, Round, Standing, Step, StepName, StepStatus, Steps};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use turn::{Turn, proposer};

use super::{
    Choice, Effect, Experiment,
    context::{Break, Context, Flow, at},
    experiment::Measured,
};
use crate::{
    design::Design,
    job::Strategy,
    search::analysis::{Draft, Proposal},
    task::Consult,
    workflow::query::Question,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Optimization {
    pub design: Design,
    /// Round 0: writing a first version, if the job gave none.
    pub opening: Steps,
    pub baseline: Option<Contender>,
    pub best: Option<Contender>,
    /// The last best that was measured on all of selection.
    confirmed: Option<Contender>,
    pub rounds: Vec<Round>,
    pub meter: Meter,
    pub test: Option<Test>,
    /// How often the test has had to be measured again.
    #[serde(default)]
    retests: u32,
}

impl Optimization {
    pub fn new(design: Design) -> Self {
        Self {
            design,
            opening: Steps::default(),
            baseline: None,
            best: None,
            confirmed: None,
            rounds: Vec::new(),
            meter: Meter::default(),
            test: None,
            retests: 0,
        }
    }

    pub fn goals_met(&self) -> bool {
        self.on_all_of_selection().is_some_and(|metrics| self.design.goals.are_met(metrics))
    }

    /// The best's metrics, unless it has only won a race.
    fn on_all_of_selection(&self) -> Option<&Metrics> {
        let best = self.best.as_ref().filter(|best| best.rows == self.design.selection.len());
        best.map(|best| &best.metrics)
    }

    pub(super) fn advance(&mut self, cx: &mut Context) -> Flow<(Reason, Value)> {
        let baseline = match &self.baseline {
            Some(baseline) => baseline.clone(),
            None => self.measure_baseline(cx)?,
        };
        // A test that a spent budget brought on is not the last word, once the search goes on.
        self.test = None;
        loop {
            let best = self.best.clone().unwrap_or_else(|| baseline.clone());
            if let Some(cause) = cx.exhausted.clone() {
                self.warn_of_pasted_rows(cx, &best);
                self.prove(cx, &baseline, &best)?;
                self.hold_back(cx);
                return Err(Break::Stop(cause));
            } else if self.confirm(cx, &best)? {
                continue;
            } else if let Some(cohort) =
                self.rounds.last_mut().and_then(|it| it.take_cohort(&self.design, &best))
            {
                self.play(cx, cohort)?;
            } else if let Some(reason) = self.ending() {
                self.warn_of_pasted_rows(cx, &best);
                self.prove(cx, &baseline, &best)?;
                cx.forget("");
                return Ok((reason, to_json(&Choice::of(best.version))));
            } else {
                self.warn_of_nothing_to_gain(cx);
                let number = self.rounds.len() as u32 + 1;
                let waiting = self.strategies_due(number);
                self.rounds.push(Round { number, candidates: Vec::new(), waiting });
            }
        }
    }

    fn warn_of_nothing_to_gain(&self, cx: &mut Context) {
        if self.on_all_of_selection().is_some_and(|it| self.design.goals.cannot_be_beaten(it)) {
            let warning = "The best scores 100% on selection, so later rounds can only find a \
                           shorter prompt. A [[goal]] with at_least = 1 ends a search there.";
            cx.warn(warning.into());
        }
    }

    fn ending(&self) -> Option<Reason> {
        let search = &self.design.search;
        let idle = self.rounds.iter().rev().take_while(|round| !round.found_better()).count();
        if self.goals_met() {
            Some(Reason::GoalsMet)
        } else if self.is_out_of_evaluations() {
            Some(Reason::MaxEvaluations)
        } else if search.patience > 0 && idle >= search.patience as usize {
            Some(Reason::NoImprovement)
        } else {
            (self.rounds.len() >= search.max_rounds as usize).then_some(Reason::MaxRounds)
        }
    }

    /// No candidate is written that could not be measured.
    fn is_out_of_evaluations(&self) -> bool {
        self.meter.is_spent
            || !self.meter.has_room_for(&self.design, race::batch(&self.design, 0).len())
    }

    fn measure_baseline(&mut self, cx: &mut Context) -> Flow<Contender> {
        let version = match self.design.start {
            Some(version) => version,
            None => self.write_first_version(cx)?,
        };
        let selection = self.design.selection;
        self.meter.admits(&self.design, version, selection);
        let measured = self.experiment(cx, "", version, selection, "baseline");
        let Measured { experiment, summary } = at("baseline", measured)?;
        summary.advice().into_iter().for_each(|advice| cx.warn(format!("Baseline: {advice}")));
        let (rows, metrics) = (selection.len(), summary.metrics);
        let baseline = Contender { version, round: 0, experiment, rows, metrics };
        self.warn_of_little_headroom(cx, &baseline);
        self.hold_back(cx);
        cx.forget("r0/");
        self.baseline = Some(baseline.clone());
        self.crown(baseline.clone());
        Ok(baseline)
    }

    fn write_first_version(&mut self, cx: &mut Context) -> Flow<VersionId> {
        let (design, brief, wishes) = (&self.design, self.brief(), self.wishes());
        let written = self.opening.run(StepName::Generate, cx, |cx| {
            // Train is in seeded, stratified order, so its first rows are a fair draw.
            let span = design.train.slice(0, design.search.first_version_rows);
            let question = || Question::Samples(design.fields.clone());
            let samples = cx.scan("r0/samples", span, &[], question)?;
            let answer = design.answer.clone();
            cx.consult("r0/generate", || Consult::Draft(Draft { brief, wishes, samples, answer }))
        });
        let Proposal { prompt, notes, .. } = at("round 0", written)?;
        let version = Version::first(cx.name, prompt, self.design.scoring.judgment.clone(), notes);
        let version = version.identified(self.design.model_digest.map(|model| to_json(&model)));
        let id = *self.design.start.insert(version.id);
        cx.emit(Effect::Freeze(Box::new(version)));
        Ok(id)
    }

    /// Takes a cohort of the last round as far as it will go, and puts it back.
    fn play(&mut self, cx: &mut Context, mut cohort: Vec<Candidate>) -> Flow<()> {
        let round = self.rounds.len() as u32;
        let scope = format!("r{round}/{}/", self.rounds.last().map_or(0, |it| it.candidates.len()));
        let mut meter = std::mem::take(&mut self.meter);
        let flow = match self.try_cohort(cx, &mut cohort, &scope, &mut meter) {
            Err(Break::Fail(cause)) if self.can_get_over(&cause, false) => {
                if cause.reason == Reason::WindowExceeded {
                    cx.warn(format!("Round {round} made no candidate: {}", cause.message));
                }
                let open = cohort.iter_mut().filter(|it| it.standing.is_none());
                open.for_each(|candidate| candidate.give_up(&cause, cx.now));
                Ok(())
            }
            flow => at(format_args!("round {round}"), flow),
        };
        self.meter = meter;
        if let Some(round) = self.rounds.last_mut() {
            round.candidates.extend(cohort);
        }
        self.close_round_if_over();
        flow.inspect(|()| cx.forget(&scope))
    }

    fn close_round_if_over(&mut self) {
        let is_over = self.goals_met() || self.is_out_of_evaluations();
        if let Some(round) = self.rounds.last_mut().filter(|_| is_over) {
            round.waiting.clear();
        }
    }

    fn try_cohort(
        &mut self,
        cx: &mut Context,
        cohort: &mut [Candidate],
        scope: &str,
        meter: &mut Meter,
    ) -> Flow<()> {
        let round = self.rounds.len() as u32;
        while let Some(best) = &self.best
            && let Some(strategy) =
                cohort.iter().find(|it| it.standing.is_none()).map(|it| it.strategy)
        {
            let turn = &mut Turn { search: self, round, best, scope, meter, awaited: Vec::new() };
            if cohort.iter().any(|candidate| !candidate.is_proposed) {
                proposer(strategy).propose(cx, turn, cohort)?;
                cohort.iter_mut().for_each(|candidate| candidate.is_proposed = true);
            }
            if let Some(best) = race::step(cx, turn, cohort)? {
                self.crown(best);
            }
        }
        Ok(())
    }

    /// Whether a candidate's failure ends only that candidate, and not the search. `has_others`
    /// says that its cohort has another that may yet succeed.
    ///
    /// An experiment that failed or was cancelled says nothing about the next one. An optimizer
    /// whose answer is unusable will probably answer so again, so the search goes on only if
    /// another candidate or strategy can carry it, or if it already has a gain that must reach its
    /// test. Any other cause, such as a spent budget or a wrong key, would meet every candidate
    /// alike.
    fn can_get_over(&self, cause: &Cause, has_others: bool) -> bool {
        match cause.reason {
            Reason::AllRowsFailed | Reason::User | Reason::NoExamples | Reason::MaxEvaluations => {
                true
            }
            Reason::InvalidReply
            | Reason::EvaluationInvalid
            | Reason::OutputTooLarge
            | Reason::WindowExceeded
                if self.has_gain_to_prove() =>
            {
                true
            }
            Reason::InvalidReply | Reason::CallFailed | Reason::Lost => {
                has_others || self.is_mixed()
            }
            _ => false,
        }
    }

    /// An optimizer that has nothing more to add must not keep a gain from its test. Only `reflect`
    /// fails instead, since a resume saves it a whole analysis.
    fn has_gain_to_prove(&self) -> bool {
        self.design.search.strategy != Strategy::Reflect
            && self.best.as_ref().is_some_and(|best| best.round > 0)
    }

    /// The experiment of a version over a span. A scope has only one, whoever asks.
    fn experiment(
        &self,
        cx: &mut Context,
        scope: &str,
        version: VersionId,
        span: Span,
        label: &str,
    ) -> Flow<Measured> {
        let suffix = match span.part {
            Part::Train | Part::Test => format!("{label} · {}", span.part),
            Part::Selection | Part::All => label.into(),
        };
        // The proof must be this run's own measurement.
        let reuse = self.design.reuse && span.part != Part::Test;
        let experiment = Experiment::new(version, span, self.design.scoring.clone(), reuse);
        let whole =
            [self.design.train, self.design.selection].into_iter().find(|it| it.part == span.part);
        let experiment = experiment.within(whole.unwrap_or(span));
        let key = format!("{scope}{}/{}-{}/{version}", span.part, span.start, span.end);
        cx.measure(&key, &suffix, experiment)
    }
}
