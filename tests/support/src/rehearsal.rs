//! The real optimisation workflow against models in memory, so that a search takes milliseconds.

use std::collections::{HashMap, HashSet};

use lathe_domain::{
    dataset::{
        Row,
        split::{Part, Span},
    },
    digest::{rng, to_json},
    id::{RunId, SplitId, VersionId},
    prompt::{Language, Prompt, retrieval::Comparing},
    run::Cause,
    scoring::{
        cell::{Cell, Record, RowCells},
        goal::Goals,
    },
    version::{Notes, Version},
};
use lathe_workflows::{
    design::{Design, Fields, RetrievalDesign},
    job::{AnalysisKind, Search, Strategy},
    query::{Query, Question, Scan},
    task::{Consult, Task},
    workflow::{Effect, Event, Machine, Need, Optimization, Workflow},
};
use serde_json::{Value, json};
use uuid::Uuid;

const RUN: RunId = RunId(Uuid::nil());

/// The clock counts in task calls, of which a model takes this many at once by default.
const CONCURRENCY: u64 = 16;
const OPTIMIZER_CALL: u64 = 30;

/// The rows, the task model and the optimizer.
pub trait Models {
    /// With the fields `text` and `label`. Its position serves as its number.
    fn row(&self, part: Part, position: u32) -> Row;

    fn cells(&self, prompt: &Prompt, span: Span) -> Vec<Cell>;

    fn consult(&self, key: &str, consult: Consult) -> Value;
}

/// A search that has been played to its end.
pub struct Rehearsal {
    pub search: Optimization,
    pub ending: Cause,
    pub warnings: Vec<String>,
    /// Each best in turn, with what it took to find.
    pub bests: Vec<(Effort, Prompt)>,
    /// The distinct cells that it asked for.
    pub cells: u64,
    pub optimizer_calls: u64,
    /// How long it took, in the time of one call to the task model.
    pub time: u64,
    /// The events of its search log.
    pub log: Vec<Value>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    pub cells: u64,
    /// In the time of one call to the task model.
    pub time: u64,
}

#[derive(Default)]
struct Store {
    versions: HashMap<VersionId, Version>,
    experiments: HashMap<RunId, (Span, Vec<Cell>)>,
    cells: HashSet<(VersionId, Part, u32)>,
    optimizer_calls: u64,
    /// The task model's next free slot, counting [`CONCURRENCY`] of them to a unit of time.
    next_slot: u64,
}

impl Rehearsal {
    /// Answers come in the order of the clock, or else in one that a `disorder` above 0 seeds.
    pub fn play(mut design: Design, baseline: Prompt, models: &dyn Models, disorder: u64) -> Self {
        let baseline = Version::first(
            "rehearsal",
            baseline,
            design.scoring.judgment.clone(),
            Notes::default(),
        );
        design.start = Some(baseline.id);
        let mut bests = vec![(Effort::default(), baseline.prompt.clone())];
        let mut store = Store { versions: [(baseline.id, baseline)].into(), ..Store::default() };
        let workflow = Workflow::Optimization(Box::new(Optimization::new(design)));
        let mut machine = Machine::new(workflow, vec![]);

        let (mut events, mut order) = (vec![(0, Event::Started)], rng(disorder, "order"));
        let mut log = Vec::new();
        loop {
            assert!(!events.is_empty(), "the search waits for nothing");
            events.sort_by_key(|&(time, _)| time);
            let next = if disorder == 0 { 0 } else { order.usize(..events.len()) };
            let (time, event) = events.remove(next);
            let effects = machine.handle(RUN, "rehearsal", 0, event);
            let Workflow::Optimization(search) = &machine.workflow else { unreachable!() };
            let best = search.best.as_ref().map(|best| &store.versions[&best.version].prompt);
            let news = best.filter(|&best| bests.last().is_some_and(|(_, last)| last != best));
            let effort = Effort { cells: store.cells.len() as u64, time };
            bests.extend(news.map(|best| (effort, best.clone())));
            log.extend(effects.iter().filter_map(|effect| match effect {
                Effect::Log { entry, .. } => Some(entry.event.clone()),
                _ => None,
            }));
            for effect in effects {
                match effect {
                    Effect::Ask { key, retries, need } => {
                        let (time, answer) = store.answer_in_time(models, &key, need, time);
                        events.push((time, Event::Answered { key, retries, answer: Ok(answer) }));
                    }
                    Effect::Freeze(version) => drop(store.versions.insert(version.id, *version)),
                    Effect::End { cause, .. } => {
                        return Self {
                            search: (**search).clone(),
                            ending: cause,
                            warnings: machine.warnings,
                            bests,
                            cells: store.cells.len() as u64,
                            optimizer_calls: store.optimizer_calls,
                            time,
                            log,
                        };
                    }
                    _ => {}
                }
            }
        }
    }
}

impl Store {
    /// With the time at which the answer comes. Cells queue for their model's slots.
    fn answer_in_time(
        &mut self,
        models: &dyn Models,
        key: &str,
        need: Need,
        now: u64,
    ) -> (u64, Value) {
        let (is_consult, known) = (matches!(need, Need::Task(_)), self.cells.len());
        let answer = self.answer(models, key, need);
        match (self.cells.len() - known) as u64 {
            0 => (if is_consult { now + OPTIMIZER_CALL } else { now }, answer),
            cells => {
                self.next_slot = self.next_slot.max(now * CONCURRENCY) + cells;
                (self.next_slot.div_ceil(CONCURRENCY), answer)
            }
        }
    }

    fn answer(&mut self, models: &dyn Models, key: &str, need: Need) -> Value {
        match need {
            Need::Child { workflow: Workflow::Experiment(it), .. } => {
                let (experiment, span) = (RUN.child(key), it.span);
                self.cells.extend((span.start..span.end).map(|at| (it.version, span.part, at)));
                let cells = models.cells(&self.versions[&it.version].prompt, span);
                let earlier = self.experiments.insert(experiment, (span, cells));
                assert!(earlier.is_none(), "{key} was asked for twice");
                let scan =
                    Scan { span, experiments: vec![experiment], question: Question::Summary };
                json!({"experiment": experiment, "summary": self.scan(models, &scan)})
            }
            Need::Task(Task::Consult(consult)) => {
                self.optimizer_calls += 1 + match &*consult {
                    Consult::Analyze(analysis) => analysis.evidence.buckets.len() as u64,
                    _ => 0,
                };
                models.consult(key, *consult)
            }
            Need::Query(Query::Version(id)) => to_json(&self.versions[&id]),
            Need::Query(Query::Look(_)) => json!(1),
            Need::Query(Query::Pool(mut pooler)) => {
                let span = pooler.span();
                for number in span.start..span.end {
                    pooler.push(Record {
                        number,
                        group: number.into(),
                        row: &models.row(span.part, number),
                        cells: &[],
                    });
                }
                to_json(&pooler.finish().0)
            }
            Need::Query(Query::Scan(scans)) if scans.len() == 1 => self.scan(models, &scans[0]),
            other => panic!("a search has no need of {other:?}"),
        }
    }

    fn scan(&self, models: &dyn Models, Scan { span, experiments, question }: &Scan) -> Value {
        let columns: Vec<_> = experiments.iter().map(|it| &self.experiments[it]).collect();
        let mut fold = question.fold();
        for number in span.start..span.end {
            let cell = |(own, cells): &&(Span, Vec<Cell>)| {
                let cell = number.checked_sub(own.start).and_then(|at| cells.get(at as usize));
                RowCells(vec![cell.cloned()])
            };
            let cells: Vec<_> = columns.iter().map(cell).collect();
            let row =
                if question.reads_rows() { models.row(span.part, number) } else { Row::new() };
            fold.push(Record { number, group: number.into(), row: &row, cells: &cells });
        }
        fold.finish()
    }
}

/// As a job has it that names only its strategy.
pub fn search(strategy: Strategy) -> Search {
    Search {
        strategy,
        analysis: AnalysisKind::Buckets,
        racing: None,
        max_rounds: 10,
        patience: 3,
        hint: None,
        max_prompt_chars: None,
        max_examples: None,
        first_version_rows: 20,
        max_evaluations: None,
        minimize: None,
        tolerance: None,
    }
}

/// Over so many rows of train, selection and test, with no goal.
pub fn design(search: Search, [train, selection, test]: [u32; 3], seed: u64) -> Design {
    let span = |part, end| Span { split: SplitId(Uuid::nil()), part, start: 0, end };
    let (expected, inputs) = (Some("label".into()), vec!["text".to_owned()]);
    let comparing = Comparing { columns: inputs.clone(), group: None, embedder: None };
    let retrieves = matches!(search.strategy, Strategy::Auto | Strategy::Retrieve);
    let retrieval = retrieves.then_some(RetrievalDesign {
        k: None,
        comparing,
        embedder_digest: None,
        has_vote: false,
    });
    Design {
        description: None,
        fields: Fields { expected, identifying: inputs.clone(), inputs, analysis_only: vec![] },
        labels: vec![],
        images: vec![],
        train: span(Part::Train, train),
        selection: span(Part::Selection, selection),
        test: (test > 0).then(|| span(Part::Test, test)),
        start: None,
        answer: None,
        language: Language::English,
        search,
        panel: None,
        scoring: Default::default(),
        goals: Goals::default(),
        seed,
        model_digest: None,
        context_window: None,
        reuse: false,
        rewritable: Default::default(),
        target: Default::default(),
        retrieval,
        judged_rows: Some(300),
        folds: None,
        alternative: None,
        has_steps: false,
        confirming_judge: None,
        alternatives: vec![],
        is_batched: false,
    }
}
