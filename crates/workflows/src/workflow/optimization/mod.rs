//! The search: measure a baseline, try candidates round after round, then prove the gain.
//!
//! The optimizer and the examples draw on train, selection picks the best, and test is read after the
//! last round, or when the budget is spent.

mod alternatives;
mod cascade;
mod combine;
mod examples;
mod folds;
mod forecast;
mod fusion;
mod history;
mod meter;
mod pareto;
mod proof;
mod race;
mod reflect;
mod retrieve;
mod revise;
mod round;
mod rules;
mod schedule;
mod shortlist;
mod study;
mod turn;
mod validate;
mod vote;

pub use alternatives::{Fate, Trial};
pub use folds::{CrossValidation, divide_into_folds};
use lathe_domain::{
    dataset::split::{Part, Span},
    digest::to_json,
    id::VersionId,
    run::Reason,
    scoring::metrics::Metrics,
    version::Version,
};
pub use meter::Meter;
pub use proof::Test;
pub use round::{Candidate, Contender, Round, Standing, Step, StepName, StepStatus, Steps};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use shortlist::{Point, Shortlist};
use turn::{Turn, give_up, proposer};
pub use vote::Vote;

use super::{
    Choice, Effect, Experiment,
    context::{Break, Context, Flow, at},
    experiment::Measured,
};
use crate::{
    design::Design,
    job::Strategy,
    query::Question,
    search::analysis::{Draft, Proposal},
    task::Consult,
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
    pub cross_validation: Option<CrossValidation>,
    /// The version that is the neighbours' vote alone, once that is stored.
    vote: Option<VersionId>,
    /// Set once the rounds are over, if there are other models to try or a cost to minimize.
    pub shortlist: Option<Shortlist>,
    /// How often the test has had to be measured again.
    #[serde(default)]
    retests: u32,
    /// The calls that an agent makes through the proxy for one cell, going by the baseline.
    #[serde(default)]
    chats_a_cell: u32,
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
            cross_validation: None,
            vote: None,
            shortlist: None,
            retests: 0,
            chats_a_cell: 0,
        }
    }

    pub fn goals_met(&self) -> bool {
        self.on_all_of_selection().is_some_and(|metrics| self.design.goals.are_met(metrics))
    }

    /// The best's metrics, unless it has only won a race.
    fn on_all_of_selection(&self) -> Option<&Metrics> {
        let best = self.best.as_ref().filter(|best| best.rows == self.design.judged().len());
        best.map(|best| &best.metrics)
    }

    pub(super) fn advance(&mut self, cx: &mut Context) -> Flow<(Reason, Value)> {
        self.cross_validate(cx)?;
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
            } else if let Some(reason) = self.shortlist.as_ref().map(|it| it.ending) {
                self.try_alternatives(cx)?;
                self.try_cascades(cx)?;
                return self.finish(cx, &baseline, reason);
            } else if self.confirm(cx, &best)? {
                continue;
            } else if let Some(cohort) = self.take_cohort(&best) {
                self.play(cx, cohort)?;
            } else if let Some(reason) = self.ending() {
                if self.design.alternatives.is_empty() && self.design.search.minimize.is_none() {
                    return self.finish(cx, &baseline, reason);
                }
                self.open_shortlist(cx, &baseline, &best, reason)?;
            } else {
                let number = self.rounds.len() as u32 + 1;
                let waiting = self.strategies_due(number);
                self.rounds.push(Round {
                    number,
                    candidates: Vec::new(),
                    waiting,
                    rows_left: None,
                });
            }
        }
    }

    fn finish(
        &mut self,
        cx: &mut Context,
        baseline: &Contender,
        reason: Reason,
    ) -> Flow<(Reason, Value)> {
        let best = self.best.clone().unwrap_or_else(|| baseline.clone());
        self.warn_of_pasted_rows(cx, &best);
        if best.version == baseline.version {
            self.warn_of_a_refused_lead(cx);
        }
        self.prove(cx, baseline, &best)?;
        cx.forget("");
        let mut result = to_json(&Choice::of(best.version));
        result["meter"] = to_json(&self.meter);
        Ok((reason, result))
    }

    fn is_perfect(&self) -> bool {
        self.on_all_of_selection()
            .is_some_and(|metrics| self.design.goals.cannot_be_beaten(metrics))
    }

    /// Every version that it has made.
    pub fn versions(&self) -> impl Iterator<Item = VersionId> {
        self.rounds
            .iter()
            .flat_map(|round| &round.candidates)
            .filter_map(|it| it.version)
            .chain(self.vote)
            .chain(self.shortlist.iter().flat_map(|it| it.versions.keys().copied()))
    }

    /// Takes out the last round's cohort that is under way, or else starts its next. Strategies whose
    /// edits can be joined play as one cohort, so that all their calls to the optimizer are in flight
    /// together.
    fn take_cohort(&mut self, best: &Contender) -> Option<Vec<Candidate>> {
        let round = self.rounds.last_mut()?;
        if let Some(cohort) = round.take_open_cohort() {
            return Some(cohort);
        }
        let first = *round.waiting.first()?;
        let plays = |it: &mut Strategy| {
            *it == first || [*it, first].iter().all(|&it| proposer(it).has_siblings())
        };
        let mut strategies = Vec::from_iter(round.waiting.extract_if(.., plays));
        strategies.dedup();
        round.rows_left = self.meter.rows_left(&self.design);
        let number = round.candidates.last().map_or(1, |last| last.number + 1);
        let all = strategies
            .iter()
            .flat_map(|&it| (0..self.width(it, strategies.len() as u32)).map(move |_| it));
        Some(
            all.zip(0..)
                .map(|(strategy, place)| Candidate::new(strategy, number + place, place, best))
                .collect(),
        )
    }

    fn ending(&self) -> Option<Reason> {
        let (search, judged) = (&self.design.search, self.design.judged().len());
        let idle = self.rounds.iter().rev().take_while(|round| !round.has_gained(judged)).count();
        if self.goals_met() {
            Some(Reason::GoalsMet)
        } else if search.minimize.is_some() && self.design.goals.listed.is_empty() {
            // The baseline is good enough by definition, and its model is the dear one.
            Some(Reason::Finished)
        } else if self.is_perfect() {
            Some(Reason::PerfectScore)
        } else if self.is_out_of_evaluations() {
            Some(Reason::MaxEvaluations)
        } else if search.patience > 0 && idle >= search.patience as usize
            || self.strategies_due(self.rounds.len() as u32 + 1).is_empty()
        {
            Some(Reason::NoImprovement)
        } else {
            (self.rounds.len() >= search.max_rounds as usize).then_some(Reason::MaxRounds)
        }
    }

    /// No candidate is written that could not be measured.
    fn is_out_of_evaluations(&self) -> bool {
        let batch = race::batch(&self.design, 0).len();
        self.meter.is_spent || self.meter.rows_left(&self.design).is_some_and(|rows| rows < batch)
    }

    fn measure_baseline(&mut self, cx: &mut Context) -> Flow<Contender> {
        let version = match self.design.start {
            Some(version) => version,
            None => self.write_first_version(cx)?,
        };
        let selection = self.design.judged();
        self.meter.admits(&self.design, version, selection);
        let probe = Experiment::new(version, selection, self.design.scoring.clone(), false);
        probe.check_batch_endpoints(cx, &self.design.alternatives)?;
        let measured = self.experiment(cx, "", version, selection, "baseline");
        let measured = at("baseline", measured)?;
        let summary = &measured.summary;
        summary.advice().into_iter().for_each(|advice| cx.warn(format!("Baseline: {advice}")));
        if self.design.target.is_agent {
            let chats = summary.calls.saturating_sub(self.design.scoring.calls(selection.len()));
            self.chats_a_cell = chats.div_ceil(summary.counts.done().max(1).into()) as u32;
        }
        let baseline = Contender::new(version, 0, selection, measured);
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
        let flow = self.try_cohort(cx, &mut cohort, &scope, &mut meter);
        let flow = at(format_args!("round {round}"), give_up(cx, &mut cohort, flow));
        self.meter = meter;
        if let Some(round) = self.rounds.last_mut() {
            round.candidates.extend(cohort);
        }
        self.close_round_if_over();
        flow.inspect(|()| cx.forget(&scope))
    }

    fn close_round_if_over(&mut self) {
        let is_over = self.goals_met() || self.is_perfect() || self.is_out_of_evaluations();
        if let Some(round) = self.rounds.last_mut().filter(|_| is_over) {
            round.waiting.clear();
        }
    }

    fn try_cohort(
        &mut self,
        cx: &mut Context,
        cohort: &mut Vec<Candidate>,
        scope: &str,
        meter: &mut Meter,
    ) -> Flow<()> {
        let round = self.rounds.len() as u32;
        while let Some(best) = &self.best {
            let turn = &mut Turn { search: self, round, best, scope, meter, awaited: Vec::new() };
            turn.propose(cx, cohort)?;
            if cohort.iter().all(|it| it.standing.is_some()) && !combine::enter(cx, turn, cohort)? {
                break;
            }
            if let Some(best) = race::step(cx, turn, cohort)? {
                self.crown(best);
            }
        }
        Ok(())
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
            [self.design.train, self.design.judged()].into_iter().find(|it| it.part == span.part);
        // A race could not wait a day for each of its steps.
        let is_batched =
            (span.part == Part::Test || self.baseline.is_none()) && self.is_batched(version);
        let experiment = experiment
            .within(whole.unwrap_or(span))
            .on(self.alternative_of(version))
            .batched(is_batched);
        let key = format!("{scope}{}/{}-{}/{version}", span.part, span.start, span.end);
        cx.measure(&key, &suffix, experiment)
    }
}
