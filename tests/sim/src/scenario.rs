//! The jobs. They are as small as can be while taking every step of their workflows.

use fastrand::Rng;
use lathe_domain::{ledger::Budget, money::dollars};
use lathe_proto::v1::{self, Kind, Strategy};
use lathe_tests::{
    bill::{INPUT_PRICE, OUTPUT_PRICE},
    council, tickets,
};

use crate::{
    models::{JUDGE, QUESTION},
    provider,
};

/// Too few for an experiment to do without one, so a failed cell always stops its run.
pub const ROWS: usize = 12;

lathe_domain::words! {
    pub enum Work {
        Experiment = "experiment",
        Fusion = "fusion",
        Comparison = "comparison",
        /// With no prompt to start from.
        Reflect = "reflect",
        Examples = "examples",
        /// With an embedder.
        Retrieve = "retrieve",
        Revise = "revise",
        Auto = "auto",
        Pareto = "pareto",
        FusedRewrite = "fused rewrite",
        /// Its optimizer says nothing that can be used.
        RefusedPareto = "refused pareto",
    }
}

/// All that a job's result depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scenario {
    pub work: Work,
    pub is_judged: bool,
    /// Its task model is called through batches, where it can be.
    pub is_batched: bool,
    pub repetitions: u32,
}

/// What it must not depend on.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub is_priced: bool,
    pub budget: Budget,
    pub concurrency: u32,
}

impl Terms {
    pub const PLAIN: Self = Self {
        is_priced: true,
        budget: Budget { max_cost: None, max_calls: None },
        concurrency: 4,
    };

    pub fn is_reserved(self) -> bool {
        self.is_priced || self.budget != Budget::default()
    }

    /// A cap is between a third and five thirds of what the job takes undisturbed.
    pub fn draw(rng: &mut Rng, cost: u64, calls: u64) -> Self {
        let (percent, concurrency) = (rng.u64(33..167), rng.u32(2..=8));
        let cap = |whole: u64| Some(whole * percent / 100);
        let (is_priced, max_cost, max_calls) = match rng.u8(..6) {
            0 | 1 => (false, None, None),
            2 => (true, None, None),
            3 => (false, None, cap(calls)),
            _ => (true, cap(cost), None),
        };
        Self { is_priced, budget: Budget { max_cost, max_calls }, concurrency }
    }
}

pub fn budget(Budget { max_cost, max_calls }: Budget) -> v1::Budget {
    v1::Budget { max_cost: max_cost.map(dollars), max_calls }
}

impl Scenario {
    /// Experiments and fusions are the cheapest, and what the others are made of.
    pub fn draw(rng: &mut Rng) -> Self {
        let work = match rng.u8(..10) {
            0..4 => Work::Experiment,
            4 => Work::Fusion,
            _ => Work::ALL[rng.usize(2..Work::ALL.len())],
        };
        let (is_judged, is_repeated) = match work {
            Work::Fusion => (false, false),
            Work::Experiment => (rng.u8(..3) == 0, rng.bool()),
            _ => (rng.u8(..6) == 0, rng.u8(..8) == 0),
        };
        let is_batched =
            matches!(work, Work::Experiment | Work::Examples | Work::Retrieve) && rng.u8(..3) == 0;
        Self { work, is_judged, is_batched, repetitions: 1 + u32::from(is_repeated) }
    }

    /// `place` sets it apart from the other jobs of its seed.
    pub fn request(self, place: usize, dataset: &str, terms: Terms) -> v1::CreateRunRequest {
        let model = |name: &str| v1::Model {
            name: Some(name.into()),
            base_url: Some(provider::url(place)),
            concurrency: Some(terms.concurrency),
            max_output_tokens: Some(200),
            timeout_seconds: Some(1),
            retries: Some(10),
            input_price: terms.is_priced.then_some(INPUT_PRICE as f64),
            output_price: terms.is_priced.then_some(OUTPUT_PRICE as f64),
            ..Default::default()
        };
        let seats = v1::FusionSpec {
            slots: council::SLOTS.map(model).into(),
            evaluator: Some(model(council::EVALUATOR)),
            merger: Some(model(council::MERGER)),
            ..Default::default()
        };
        let mut job = v1::Job {
            name: self.work.to_string(),
            model: Some(v1::Model {
                batch: self.is_batched.then_some(true),
                ..model(tickets::TASK_MODEL)
            }),
            budget: Some(budget(terms.budget)),
            ..Default::default()
        };
        let kind = match self.work {
            Work::Experiment => Kind::Experiment,
            Work::Fusion => Kind::Fusion,
            Work::Comparison => Kind::Comparison,
            _ => Kind::Optimization,
        };
        if kind == Kind::Fusion {
            job.fusion = Some(v1::FusionSpec { question: Some(QUESTION.into()), ..seats });
        } else {
            job.fusion = (self.work == Work::FusedRewrite).then_some(seats);
            job.optimizer = Some(model(tickets::OPTIMIZER));
            job.judges.extend(self.is_judged.then(|| judge(model(JUDGE))));
            job.retrieval = (self.work == Work::Retrieve).then(|| v1::RetrievalSpec {
                embedder: Some(v1::Model { max_output_tokens: None, ..model(tickets::EMBEDDER) }),
                k: Some(2),
            });
            self.add_rows(&mut job, dataset);
            self.add_search(&mut job);
        }
        let request_id = place.to_string();
        v1::CreateRunRequest { kind: kind.into(), job: Some(job), request_id, fresh: false }
    }

    fn add_rows(self, job: &mut v1::Job, dataset: &str) {
        let third = 1.0 / 3.0;
        job.dataset = Some(v1::DatasetSpec {
            id: dataset.into(),
            expected: Some("label".into()),
            inputs: vec!["text".into()],
            split: (self.work != Work::Experiment).then_some(v1::Split {
                train: third,
                selection: third,
                test: third,
                none: false,
            }),
            ..Default::default()
        });
        job.prompt = (self.work != Work::Reflect).then(|| v1::PromptSpec {
            source: Some(v1::prompt_spec::Source::Text(tickets::PROMPT.into())),
            ..Default::default()
        });
        job.output =
            Some(v1::OutputSpec { judge: v1::Judgment::ExactMatch.into(), ..Default::default() })
                .filter(|_| self.is_judged);
        job.experiment =
            Some(v1::ExperimentSpec { repetitions: Some(self.repetitions), ..Default::default() });
    }

    fn add_search(self, job: &mut v1::Job) {
        let (strategy, rounds) = match self.work {
            Work::Experiment | Work::Fusion => return,
            Work::Comparison => (Strategy::Unspecified, 1),
            Work::Reflect => (Strategy::Reflect, 1),
            Work::Examples => (Strategy::Examples, 2),
            Work::Retrieve => (Strategy::Retrieve, 1),
            Work::Revise => (Strategy::Revise, 1),
            Work::Auto => (Strategy::Auto, 1),
            Work::Pareto | Work::RefusedPareto => (Strategy::Pareto, 1),
            Work::FusedRewrite => (Strategy::Fusion, 1),
        };
        let mut search = v1::Search {
            strategy: strategy.into(),
            max_rounds: Some(rounds),
            ..Default::default()
        };
        if self.work == Work::Comparison {
            let method = |it: Strategy| v1::Method { strategy: it.into(), ..Default::default() };
            job.methods = [Strategy::Revise, Strategy::Examples].map(method).into();
            search.max_evaluations = Some(100);
        }
        job.search = Some(search);
    }
}

fn judge(model: v1::Model) -> v1::JudgeSpec {
    v1::JudgeSpec {
        name: "manners".into(),
        rubric: Some("A reply is polite.".into()),
        model: Some(model),
        dimensions: vec![v1::Dimension { name: "tone".into(), ..Default::default() }],
        ..Default::default()
    }
}
