//! A search picks the luckiest of its candidates, and its verdict must not be fooled by that.
//!
//! The real workflow runs here against a world in memory, so hundreds of searches take seconds.

#![allow(clippy::panic, clippy::unwrap_used)]

use std::collections::{HashMap, VecDeque};

use lathe_domain::{
    analysis::{Findings, Proposal},
    cell::{Cell, Grade, RowCells},
    contrast::Verdict,
    dataset::Row,
    digest::{rng, to_json},
    goal::Goals,
    id::{RunId, SplitId, VersionId},
    job::{Diagnosis, Search, Strategy},
    plan::{Fields, Plan},
    prompt::{Language, Prompt},
    query::{Query, Question, Record, Scan},
    split::{Part, Span},
    task::{Consult, Task},
    template::Template,
    version::{Notes, Version},
    workflow::{Effect, Event, Machine, Need, Optimization, Workflow},
};
use serde_json::{Value, json};
use uuid::Uuid;

const RUN: RunId = RunId(Uuid::nil());

/// Every cell is a toss of a coin.
struct World {
    seed: u64,
    /// The chance that a rewritten prompt gets a row right. The baseline's is a half.
    skill: f64,
    versions: HashMap<VersionId, Version>,
    cells: HashMap<RunId, Vec<Cell>>,
}

impl World {
    fn search(seed: u64, skill: f64) -> Verdict {
        let baseline = Version::first("luck", prompt("baseline"), Notes::default());
        let search = Optimization::new(plan(baseline.id, seed));
        let mut machine = Machine::new(Workflow::Optimization(Box::new(search)), vec![]);
        let versions = [(baseline.id, baseline)].into();
        let mut world = Self { seed, skill, versions, cells: HashMap::new() };

        let mut events = VecDeque::from([Event::Started]);
        while let Some(event) = events.pop_front() {
            for effect in machine.handle(RUN, "luck", 0, event) {
                match effect {
                    Effect::Ask { key, retries, need } => {
                        let answer = Ok(world.answer(&key, need));
                        events.push_back(Event::Answered { key, retries, answer });
                    }
                    Effect::Freeze(version) => drop(world.versions.insert(version.id, *version)),
                    _ => {}
                }
            }
        }
        let Workflow::Optimization(search) = machine.workflow else { unreachable!() };
        search.test.unwrap().gain.verdict
    }

    fn answer(&mut self, key: &str, need: Need) -> Value {
        match need {
            Need::Child { workflow: Workflow::Experiment(it), .. } => {
                self.measure(key, it.version, it.span)
            }
            Need::Task(Task::Consult(consult)) => match *consult {
                Consult::Analyze(_) => to_json(&Findings::default()),
                _ => to_json(&Proposal::new(prompt(key), String::new())),
            },
            Need::Query(Query::Version(id)) => to_json(&self.versions[&id]),
            Need::Query(Query::Look(_)) => json!(1),
            Need::Query(Query::Scan(scan)) => self.scan(&scan),
            other => panic!("a search has no need of {other:?}"),
        }
    }

    fn measure(&mut self, key: &str, version: VersionId, span: Span) -> Value {
        let chance = self.versions[&version].parent.map_or(0.5, |_| self.skill);
        let mut coin = rng(self.seed, key);
        let toss = |position| {
            let grade = if coin.f64() < chance { Grade::Correct } else { Grade::Incorrect };
            Cell { grade, ..Cell::failed(position, String::new()) }
        };
        let experiment = RUN.child(key);
        self.cells.insert(experiment, (0..span.end).map(toss).collect());
        let scan = Scan { span, experiments: vec![experiment], question: Question::Summary };
        json!({"experiment": experiment, "summary": self.scan(&scan)})
    }

    fn scan(&self, Scan { span, experiments, question }: &Scan) -> Value {
        let mut fold = question.fold();
        for number in span.start..span.end {
            let cell = |experiment| self.cells[experiment].get(number as usize).cloned();
            let cell = |experiment| RowCells(vec![cell(experiment)]);
            let cells: Vec<_> = experiments.iter().map(cell).collect();
            fold.push(Record { number, group: number.into(), row: &Row::new(), cells: &cells });
        }
        fold.finish()
    }
}

fn prompt(text: &str) -> Prompt {
    Prompt::plain(Template(text.into()))
}

fn plan(start: VersionId, seed: u64) -> Plan {
    let span = |part, end| Span { split: SplitId(Uuid::nil()), part, start: 0, end };
    let (expected, inputs, analysis_only, identifying) = Default::default();
    Plan {
        scoring: Default::default(),
        description: None,
        fields: Fields { expected, inputs, analysis_only, identifying },
        labels: vec![],
        images: vec![],
        train: span(Part::Train, 8),
        selection: span(Part::Selection, 60),
        test: Some(span(Part::Test, 60)),
        start: Some(start),
        answer: None,
        language: Language::English,
        search: Search {
            strategy: Strategy::Reflect,
            analysis: Diagnosis::Buckets,
            max_rounds: 8,
            patience: 0,
            hint: None,
            max_prompt_chars: None,
            max_examples: None,
            first_version_rows: 1,
            max_evaluations: None,
        },
        panel: None,
        goals: Goals::default(),
        seed,
        context_window: None,
        reuse: false,
    }
}

/// How many of these searches end in each verdict.
fn verdicts(seeds: u64, skill: f64) -> HashMap<Verdict, u32> {
    let mut counts: HashMap<_, _> = Verdict::ALL.iter().map(|&verdict| (verdict, 0)).collect();
    (0..seeds).for_each(|seed| *counts.entry(World::search(seed, skill)).or_default() += 1);
    println!("{counts:?}");
    counts
}

#[test]
fn luck_alone_shows_a_gain_in_at_most_one_search_in_twenty() {
    let verdicts = verdicts(200, 0.5);
    assert!(verdicts[&Verdict::Improved] <= 10);
    assert!(verdicts[&Verdict::Unchanged] <= 50, "most searches find a lucky candidate");
}

#[test]
fn a_real_gain_of_thirty_points_is_shown_in_most_searches() {
    assert!(verdicts(20, 0.8)[&Verdict::Improved] >= 16);
}
