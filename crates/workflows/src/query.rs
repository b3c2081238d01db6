//! What a workflow may ask of the store. Rows and cells are streamed through a pure fold. Only its
//! result, which holds a bounded number of rows, enters the workflow's state.

use lathe_domain::{
    dataset::split::Span,
    digest::to_json,
    id::{RunId, VersionId},
    scoring::{
        cell::{Record, RowCells},
        goal::Goals,
    },
    stats::{
        Bootstrap,
        contrast::{Bar, Pairing, Terms},
    },
    summary::Tally,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    design::Fields,
    search::{
        evidence::{Sample, Sorter},
        examples::{Pick, Picker},
        front::Fronts,
        lessons::Lessons,
        paste::Paste,
        pool::Pooler,
        replay::Replay,
        rules::ByClass,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    /// Answers the `Version`.
    Version(VersionId),
    /// Notes that these rows have judged one more search, and answers how many they now have.
    Look(Span),
    /// Answers the `Charge` of these runs and their children.
    Charge(Vec<RunId>),
    /// Answers a map from name to text, of those of these artifacts that the run has.
    Artifacts(RunId, Vec<String>),
    /// Stores a pool of training rows, and answers the `Pool`.
    Pool(Box<Pooler>),
    /// Divides these rows anew for each of so many folds, and once more with no test. Answers the
    /// train, selection and test of each.
    Folds(Span, u32),
    /// The first scan's question, over the rows of them all.
    Scan(Vec<Scan>),
}

/// A pass over a span, reading the cells that some experiments have for each row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    pub span: Span,
    pub experiments: Vec<RunId>,
    pub question: Question,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// The `Summary` of one experiment.
    Summary,
    /// The same with its spreads, which take a bootstrap.
    Report { seed: u64 },
    /// The `Contrast` of an incumbent and a challenger.
    Contrast,
    /// The `Gain` of a challenger over an incumbent, on the rows that neither has seen.
    Gain { goals: Goals, bootstrap: Bootstrap, terms: Terms },
    /// The odds that a challenger clears a bar, given the baseline.
    Clearance { bar: Bar, seed: u64 },
    /// The share at which the neighbours' vote should answer, from the baseline, a version and that
    /// version's vote alone.
    Threshold { bar: Bar, seed: u64 },
    /// The `Evidence` in one experiment, and its regressions from a second if there is one.
    Evidence(Fields),
    /// The `Duel` of an incumbent and a challenger.
    Duel { goals: Goals, seed: u64 },
    /// How many Pareto fronts each experiment is on.
    Front,
    /// The `Lessons` of one experiment, in the rows that a second gets right if there is one.
    Lessons(Fields),
    /// A few rows of each of these classes, as `ByClass`.
    ByClass(Fields, Vec<String>),
    /// The numbers of the rows that a rewrite quotes.
    Pasted(Box<Paste>),
    /// The rows themselves, as `Sample`s, with their results if there is an experiment.
    Samples(Fields),
    /// `Example`s that draw on one experiment's errors.
    Examples(Box<Pick>),
}

#[expect(clippy::large_enum_variant, reason = "a scan has one")]
pub enum Fold<'a> {
    Summary(Tally),
    Contrast(Pairing),
    Gain(Pairing, &'a Goals, Bootstrap, Terms),
    Clearance(Pairing, &'a Bar, u64),
    Threshold(Replay, &'a Bar, u64),
    Evidence(Sorter, &'a Fields),
    Duel(Pairing, &'a Goals, u64),
    Front(Fronts),
    Lessons(Lessons, &'a Fields),
    ByClass(ByClass, &'a Fields),
    Pasted(Vec<u32>, &'a Paste),
    Samples(Vec<Sample>, &'a Fields),
    Examples(Picker<'a>),
}

impl Query {
    /// The passes over cells that answering it takes.
    pub fn scans(&self) -> &[Scan] {
        match self {
            Self::Scan(scans) => scans,
            _ => &[],
        }
    }
}

impl Question {
    pub fn reads_rows(&self) -> bool {
        matches!(
            self,
            Self::Evidence(_)
                | Self::Lessons(_)
                | Self::ByClass(..)
                | Self::Pasted(_)
                | Self::Samples(_)
                | Self::Examples(_)
        )
    }

    pub fn fold(&self) -> Fold<'_> {
        match self {
            Self::Summary => Fold::Summary(Tally::default()),
            Self::Report { seed } => Fold::Summary(Tally::with_spreads(*seed)),
            Self::Contrast => Fold::Contrast(Pairing::default()),
            Self::Gain { goals, bootstrap, terms } => {
                Fold::Gain(Pairing::default(), goals, *bootstrap, *terms)
            }
            Self::Clearance { bar, seed } => Fold::Clearance(Pairing::default(), bar, *seed),
            Self::Threshold { bar, seed } => Fold::Threshold(Replay::default(), bar, *seed),
            Self::Evidence(fields) => Fold::Evidence(Sorter::default(), fields),
            Self::Duel { goals, seed } => Fold::Duel(Pairing::default(), goals, *seed),
            Self::Front => Fold::Front(Fronts::default()),
            Self::Lessons(fields) => Fold::Lessons(Lessons::default(), fields),
            Self::ByClass(fields, classes) => Fold::ByClass(ByClass::wanting(classes), fields),
            Self::Pasted(paste) => Fold::Pasted(Vec::new(), paste),
            Self::Samples(fields) => Fold::Samples(Vec::new(), fields),
            Self::Examples(pick) => Fold::Examples(Picker::new(pick)),
        }
    }
}

impl Fold<'_> {
    pub fn push(&mut self, Record { number, group, row, cells }: Record) {
        let worst = |index: usize| cells.get(index).and_then(RowCells::worst);
        match (self, cells) {
            (Self::Summary(tally), [cells, ..]) => tally.push(group, cells),
            (
                Self::Contrast(pairing)
                | Self::Gain(pairing, ..)
                | Self::Duel(pairing, ..)
                | Self::Clearance(pairing, ..),
                [a, b, ..],
            ) => {
                pairing.push(group, a, b);
            }
            (Self::Threshold(replay, ..), [baseline, version, vote]) => {
                replay.push(group, baseline, version, vote)
            }
            (Self::Evidence(sorter, fields), _) => {
                if let Some(cell) = worst(0).filter(|cell| cell.score() < Some(1.0)) {
                    sorter.push(Sample::new(fields, number, row, Some(cell)), cell, worst(1));
                }
            }
            (Self::Front(fronts), _) => {
                fronts.push(&Vec::from_iter(cells.iter().map(RowCells::score)))
            }
            (Self::Lessons(lessons, fields), _) => {
                if let Some(cell) =
                    worst(0).filter(|_| worst(1).is_none_or(|it| it.score() >= Some(1.0)))
                {
                    lessons.push(Sample::new(fields, number, row, Some(cell)), cell);
                }
            }
            (Self::ByClass(rows, fields), _) => rows.push(Sample::new(fields, number, row, None)),
            (Self::Pasted(found, paste), _) => paste.push(found, number, row),
            (Self::Samples(samples, fields), _) => {
                samples.push(Sample::new(fields, number, row, worst(0)))
            }
            (Self::Examples(picker), _) => {
                picker.push(number, row, worst(0));
            }
            (
                Self::Summary(_)
                | Self::Contrast(_)
                | Self::Gain(..)
                | Self::Duel(..)
                | Self::Clearance(..)
                | Self::Threshold(..),
                _,
            ) => {}
        }
    }

    pub fn finish(self) -> Value {
        match self {
            Self::Summary(tally) => to_json(&tally.finish()),
            Self::Contrast(pairing) => to_json(&pairing.contrast()),
            Self::Gain(pairing, goals, bootstrap, terms) => {
                to_json(&pairing.gain(terms, goals, bootstrap))
            }
            Self::Clearance(pairing, bar, seed) => pairing.odds_of_clearing(bar, seed).into(),
            Self::Threshold(replay, bar, seed) => replay.threshold(bar, seed).into(),
            Self::Evidence(sorter, _) => to_json(&sorter.finish()),
            Self::Duel(pairing, goals, seed) => to_json(&pairing.duel(goals, seed)),
            Self::Lessons(lessons, _) => to_json(&lessons.finish()),
            Self::ByClass(rows, _) => to_json(&rows),
            Self::Front(fronts) => to_json(&fronts.weights()),
            Self::Pasted(found, _) => to_json(&found),
            Self::Samples(samples, _) => to_json(&samples),
            Self::Examples(picker) => to_json(&picker.finish()),
        }
    }
}
