//! The real optimisation workflow against models in memory, so that a search takes milliseconds.

use std::collections::{HashMap, HashSet};

use lathe_domain::{
    dataset::{
        Row,
        split::{Part, Span},
    },
    digest::{rng, to_json},
    id::{RunId, SplitId, VersionId},
    prompt::{Language, Prompt},
    run::Cause,
    scoring::{
        cell::{Cell, Record, RowCells},
        goal::Goals,
    },
    version::{Notes, Version},
};
use lathe_workflows::{
    design::{Design, Fields},
    job::{AnalysisKind, Search, Strategy},
    task::{Consult, Task},
    workflow::{
        Effect, Event, Machine, Need, Optimization, Workflow,
        query::{Query, Question, Scan},
    },
};
use serde_json::{Value, json};
use uuid::Uuid;

const RUN: RunId = RunId(Uuid::nil());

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
    /// Each best in turn, after the number of cells that it took to find.
    pub bests: Vec<(u64, Prompt)>,
    /// The distinct cells that it asked for.
    pub cells: u64,
    pub optimizer_calls: u64,
    /// The events of its search log.
    pub log: Vec<Value>,
}

#[derive(Default)]
struct Store {
    versions: HashMap<VersionId, Version>,
    experiments: HashMap<RunId, (Span, Vec<Cell>)>,
    cells: HashSet<(VersionId, Part, u32)>,
    optimizer_calls: u64,
}

impl Rehearsal {
    /// `disorder` seeds the order in which answers come.
    pub fn play(mut design: Design, baseline: Prompt, models: &dyn Models, disorder: u64) -> Self {
        let baseline = Version::first(
            "rehearsal",
            baseline,
            design.scoring.judgment.clone(),
            Notes::default(),
        );
        design.start = Some(baseline.id);
        let mut bests = vec![(0, baseline.prompt.clone())];
        let mut store = Store { versions: [(baseline.id, baseline)].into(), ..Store::default() };
        let workflow = Workflow::Optimization(Box::new(Optimization::new(design)));
        let mut machine = Machine::new(workflow, vec![]);

        let (mut events, mut order) = (vec![Event::Started], rng(disorder, "order"));
        let mut log = Vec::new();
        loop {
            assert!(!events.is_empty(), "the search waits for nothing");
            let event = events.swap_remove(order.usize(..events.len()));
            let effects = machine.handle(RUN, "rehearsal", 0, event);
            let Workflow::Optimization(search) = &machine.workflow else { unreachable!() };
            let best = search.best.as_ref().map(|best| &store.versions[&best.version].prompt);
            let news = best.filter(|&best| bests.last().is_some_and(|(_, last)| last != best));
            bests.extend(news.map(|best| (store.cells.len() as u64, best.clone())));
            log.extend(effects.iter().filter_map(|effect| match effect {
                Effect::Log { entry, .. } => Some(entry.event.clone()),
                _ => None,
            }));
            for effect in effects {
                match effect {
                    Effect::Ask { key, retries, need } => {
                        let answer = Ok(store.answer(models, &key, need));
                        events.push(Event::Answered { key, retries, answer });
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
            Need::Query(Query::Scan(scan)) => self.scan(models, &scan),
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
    }
}

/// Over so many rows of train, selection and test, with no goal.
pub fn design(search: Search, [train, selection, test]: [u32; 3], seed: u64) -> Design {
    let span = |part, end| Span { split: SplitId(Uuid::nil()), part, start: 0, end };
    let (expected, inputs) = (Some("label".into()), vec!["text".to_owned()]);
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
    }
}
