//! The result of one repetition of one row in one experiment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::credit::Credit;
use crate::{
    Timestamp,
    dataset::Row,
    id::Lease,
    model::{call::Usage, trace::Trace},
    prompt::retrieval::{Neighbour, vote},
};

crate::words! {
    pub enum Grade {
        Correct = "correct",
        Incorrect = "incorrect",
        /// The reply gave no decision. Scores as wrong.
        Unparsed = "unparsed",
        /// There was no reply, or a judge failed. Has no score.
        Failed = "failed",
        /// There was nothing to judge the reply against.
        Recorded = "recorded",
    }
}

crate::words! {
    /// How a row fared over all its repetitions, beside a baseline if there is one.
    pub enum Outcome {
        Fixed = "fixed",
        Broken = "broken",
        Wrong = "wrong",
        Right = "right",
        Failed = "failed",
        Recorded = "recorded",
        /// Some of its repetitions are still to come.
        Partial = "partial",
    }
}

impl Grade {
    pub fn is_scored(self) -> bool {
        matches!(self, Self::Correct | Self::Incorrect | Self::Unparsed)
    }

    /// The score of a cell that no judge has seen.
    pub fn score(self, credit: Option<&Credit>) -> Option<f64> {
        let partial = credit.and_then(|credit| credit.score);
        self.is_scored().then(|| partial.unwrap_or(f64::from(self == Self::Correct)))
    }

    pub fn is_wrong(self) -> bool {
        matches!(self, Self::Incorrect | Self::Unparsed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// The row's place in its part of the split.
    pub position: u32,
    /// Counted from 0.
    pub repetition: u32,
    pub grade: Grade,
    /// One for each judge. Empty if the job names none, and the grade is all there is.
    pub scores: Vec<Score>,
    /// The row's class: its expected answer, folded.
    pub class: Option<String>,
    pub decision: Option<String>,
    /// How its labels or fields fared, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credit: Option<Box<Credit>>,
    /// The reply's flaw, or the failed call's error.
    pub cause: Option<String>,
    pub reply: Option<String>,
    pub reasoning: Option<String>,
    /// The model that the reply says it is from.
    pub model: Option<String>,
    pub latency_ms: Option<u32>,
    /// The reply came from another run.
    pub reused: bool,
    /// The receipts of the calls behind it, whichever run paid for them.
    pub receipts: Vec<Uuid>,
    pub failure: Option<Box<FailureReceipt>>,
    /// What its answer takes at the job's prices, whoever paid. Judges are no part of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expense: Option<Expense>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retrieved: Option<Box<Retrieved>>,
    /// An agent's steps.
    #[serde(default, skip_serializing_if = "Trace::is_empty")]
    pub trace: Trace,
}

/// The neighbours that a cell was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retrieved {
    /// Their places in the pool, the nearest first.
    pub positions: Vec<u32>,
    /// The share of their vote that its winner has.
    pub agreement: f64,
}

impl Retrieved {
    pub fn of(neighbours: &[Neighbour]) -> Option<Self> {
        let (_, agreement) = vote(neighbours)?;
        Some(Self { positions: neighbours.iter().map(|it| it.position).collect(), agreement })
    }
}

/// Tokens, and their cost in billionths of a dollar if that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expense {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost: Option<u64>,
}

impl Expense {
    pub const NONE: Self = Self { input_tokens: 0, output_tokens: 0, cost: Some(0) };
}

impl std::ops::Add for Expense {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost: self.cost.zip(other.cost).map(|(one, other)| one.saturating_add(other)),
        }
    }
}

/// What one judge made of a cell, from 0 to 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub judge: String,
    /// The weighted mean of the dimensions.
    pub composite: f64,
    pub dimensions: BTreeMap<String, f64>,
    pub notes: String,
    /// Its notes on the steps of an agent, by their names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub steps: BTreeMap<String, String>,
    /// It is a second opinion on a test, and no part of the cell's own score.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confirms: bool,
    /// The model that the verdict says it is from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// How far a failed cell came, and what that cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailureReceipt {
    pub lease: Lease,
    pub time: Timestamp,
    /// The judge that failed. With none, it was the dispatch.
    pub judge: Option<String>,
    /// The scores of the judges before it, which enter no statistic.
    pub scores: Vec<Score>,
    /// The usage of the calls that this attempt booked for it, answered or not.
    pub usage: Usage,
}

impl Cell {
    pub fn failed(position: u32, error: String) -> Self {
        Self {
            position,
            repetition: 0,
            grade: Grade::Failed,
            scores: Vec::new(),
            class: None,
            decision: None,
            credit: None,
            cause: Some(error),
            reply: None,
            reasoning: None,
            model: None,
            latency_ms: None,
            reused: false,
            receipts: Vec::new(),
            failure: None,
            expense: None,
            retrieved: None,
            trace: Trace::default(),
        }
    }

    /// From 0 to 1: the mean over its judges, or else the judgment's score.
    pub fn score(&self) -> Option<f64> {
        let judged =
            mean(self.scores.iter().filter(|it| !it.confirms).map(|score| score.composite));
        self.grade.score(self.credit.as_deref()).map(|own| judged.unwrap_or(own))
    }

    /// Every figure that its judges gave, by name: `judge`, and `judge.dimension` if the judge
    /// has several.
    pub fn figures(&self) -> impl Iterator<Item = (String, f64)> {
        self.scores.iter().flat_map(|Score { judge, composite, dimensions, .. }| {
            let several = dimensions.iter().filter(|_| dimensions.len() > 1);
            let several = several.map(move |(key, &value)| (format!("{judge}.{key}"), value));
            std::iter::once((judge.clone(), *composite)).chain(several)
        })
    }
}

/// One row's cells in one experiment: a place for each repetition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowCells(pub Vec<Option<Cell>>);

impl RowCells {
    pub fn iter(&self) -> impl Iterator<Item = &Cell> + Clone {
        self.0.iter().flatten()
    }

    /// Every repetition has a score. Only such rows enter a statistic, since failures are seldom
    /// at random.
    pub fn is_scored(&self) -> bool {
        let is_scored = |cell: &Option<Cell>| cell.as_ref().is_some_and(|it| it.grade.is_scored());
        !self.0.is_empty() && self.0.iter().all(is_scored)
    }

    pub fn score(&self) -> Option<f64> {
        self.mean(Cell::score)
    }

    /// The share of its repetitions that are correct.
    pub fn pass_rate(&self) -> Option<f64> {
        self.mean(|cell| Some(f64::from(cell.grade == Grade::Correct)))
    }

    pub fn dimension(&self, judge: &str, key: &str) -> Option<f64> {
        self.mean(|cell| {
            cell.scores.iter().find(|score| score.judge == judge)?.dimensions.get(key).copied()
        })
    }

    /// The first of the repetitions that scored lowest.
    pub fn worst(&self) -> Option<&Cell> {
        let scored = self.iter().filter_map(|cell| Some((cell.score()?, cell)));
        scored.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cell)| cell)
    }

    fn mean(&self, value: impl Fn(&Cell) -> Option<f64>) -> Option<f64> {
        mean(self.iter().filter(|_| self.is_scored()).filter_map(value))
    }
}

impl From<Cell> for RowCells {
    fn from(cell: Cell) -> Self {
        Self(vec![Some(cell)])
    }
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub correct: u32,
    pub incorrect: u32,
    pub unparsed: u32,
    pub failed: u32,
    pub recorded: u32,
}

impl Counts {
    pub fn of(&mut self, grade: Grade) -> &mut u32 {
        match grade {
            Grade::Correct => &mut self.correct,
            Grade::Incorrect => &mut self.incorrect,
            Grade::Unparsed => &mut self.unparsed,
            Grade::Failed => &mut self.failed,
            Grade::Recorded => &mut self.recorded,
        }
    }

    pub fn done(&self) -> u32 {
        self.correct + self.incorrect + self.unparsed + self.failed + self.recorded
    }
}

/// One row of a scan.
pub struct Record<'a> {
    /// The row's place in its file.
    pub number: u32,
    pub group: u64,
    /// Empty unless the scan reads rows.
    pub row: &'a Row,
    /// In the order of the scan's experiments.
    pub cells: &'a [RowCells],
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A cell from `"expected>decision"`, where `?` is an unparsed reply and `!` a failed call.
    pub fn cell(position: usize, text: &str) -> Cell {
        let (class, decision) = text.split_once('>').unwrap();
        let grade = match decision {
            "?" => Grade::Unparsed,
            "!" => Grade::Failed,
            _ if decision.eq_ignore_ascii_case(class) => Grade::Correct,
            _ => Grade::Incorrect,
        };
        let decided = matches!(grade, Grade::Correct | Grade::Incorrect);
        Cell {
            grade,
            class: Some(class.into()),
            decision: decided.then(|| decision.into()),
            cause: (!decided).then(|| "not_json".into()),
            reply: Some(decision.into()),
            ..Cell::failed(position as u32, String::new())
        }
    }

    /// A cell that one judge, "quality", scored on two dimensions.
    pub fn judged(facts: f64, tone: f64) -> Cell {
        let dimensions = [("facts".into(), facts), ("tone".into(), tone)].into();
        let composite = (facts + tone) / 2.0;
        let score = Score {
            judge: "quality".into(),
            composite,
            dimensions,
            notes: "n".into(),
            ..Score::default()
        };
        let grade = if composite >= 0.7 { Grade::Correct } else { Grade::Incorrect };
        Cell { grade, scores: vec![score], cause: None, ..Cell::failed(0, String::new()) }
    }

    /// The repetitions of one row.
    pub fn row(text: &str) -> RowCells {
        RowCells(cells(text).into_iter().map(Some).collect())
    }

    #[test]
    fn a_row_scores_the_mean_of_its_repetitions_or_nothing() {
        assert_eq!(row("a>a a>b a>? a>a").score(), Some(0.5));
        assert_eq!(row("a>a a>!").score(), None);
        assert_eq!(RowCells(vec![Some(cell(0, "a>a")), None]).score(), None);

        let judged = RowCells(vec![Some(judged(1.0, 0.5)), Some(judged(0.5, 0.0))]);
        assert_eq!((judged.score(), judged.pass_rate()), (Some(0.5), Some(0.5)));
        assert_eq!(judged.dimension("quality", "tone"), Some(0.25));
        assert_eq!(judged.worst().and_then(Cell::score), Some(0.25));
    }

    pub fn cells(text: &str) -> Vec<Cell> {
        text.split_whitespace().enumerate().map(|(at, text)| cell(at, text)).collect()
    }
}
