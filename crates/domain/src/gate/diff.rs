//! A baseline and a candidate, row by row: what changed, and all that the gates go by.

use crate::{
    dataset::field,
    gate::Trial,
    prompt::Prompt,
    scoring::{
        Scoring,
        cell::{Cell, Grade, Record, RowCells, mean},
        goal::TIE,
        judge::Judge,
    },
    stats::{Paired, drift::Drift},
    text::{clip, shown},
};

/// The most rows that any list names.
pub const MAX_LISTED: usize = 1_000;
const TEXT_CHARS: usize = 120;
/// From this share of ties on, a median says nothing and a lift rests on few rows.
const MANY_TIES: f64 = 0.4;

/// Folds records that hold a baseline's cells, a candidate's and perhaps a placebo's.
pub struct Diff<'a> {
    prompt: &'a Prompt,
    scoring: &'a Scoring,
    limit: usize,
    /// The rows that there is something to judge in.
    pub rows: u32,
    /// Baseline, candidate and placebo.
    pub arms: [Arm; 3],
    pub fixed: Listed<Change>,
    pub broken: Listed<Change>,
    pub drift: Drift,
    trial: Trial,
    critical: Vec<(&'a str, &'a str, Paired)>,
}

#[derive(Default)]
pub struct Arm {
    sum: f64,
    /// The rows that have no score.
    pub missing: Listed<u32>,
}

/// How many there are, and the first of them.
pub struct Listed<T> {
    pub count: u32,
    pub first: Vec<T>,
}

/// A row whose score differs. Its pairs are the baseline's, then the candidate's.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub row: u32,
    pub input: String,
    pub expected: Option<String>,
    pub scores: [f64; 2],
    pub answers: [String; 2],
}

impl<T> Default for Listed<T> {
    fn default() -> Self {
        Self { count: 0, first: Vec::new() }
    }
}

impl<T> Listed<T> {
    fn push(&mut self, limit: usize, item: impl FnOnce() -> T) {
        self.count += 1;
        self.first.extend((self.first.len() < limit).then(item));
    }
}

impl<'a> Diff<'a> {
    /// A diff under the candidate's prompt, scoring and judges. It lists up to `limit` changes each
    /// way.
    pub fn new(
        prompt: &'a Prompt,
        scoring: &'a Scoring,
        judges: &'a [Judge],
        limit: usize,
    ) -> Self {
        let critical = judges.iter().flat_map(|judge| {
            let dimensions = judge.dimensions.iter().filter(|it| it.critical);
            dimensions.map(|it| (judge.name.as_str(), it.name.as_str(), Paired::default()))
        });
        let (rows, arms, fixed, broken, drift, trial) = Default::default();
        let (limit, critical) = (limit.min(MAX_LISTED), critical.collect());
        Self { prompt, scoring, limit, rows, arms, fixed, broken, drift, trial, critical }
    }

    pub fn push(&mut self, Record { number, group, row, cells }: Record) {
        let [baseline, candidate, ..] = cells else { return };
        // No judge applies to such a row, so it was never meant to have a score.
        if cells.iter().flat_map(RowCells::iter).any(|cell| cell.grade == Grade::Recorded) {
            return;
        }
        self.rows += 1;
        for (arm, cells) in self.arms.iter_mut().zip(cells) {
            match cells.score() {
                Some(score) => arm.sum += score,
                None => arm.missing.push(MAX_LISTED, || number),
            }
        }
        self.drift.push(baseline, candidate);
        let Some((before, after)) = at_worst([baseline, candidate], RowCells::score) else {
            return;
        };
        self.trial.scores.push(group, before, after);
        self.trial.parts.push(group, baseline, candidate);
        let mut pair = |values: fn(&mut Trial) -> &mut Paired, of: fn(&Cell) -> Option<f64>| {
            if let [Some(before), Some(after)] =
                [baseline, candidate].map(|cells| mean(cells.iter().filter_map(of)))
            {
                values(&mut self.trial).push(group, before, after);
            }
        };
        pair(|trial| &mut trial.costs, |cell| Some(cell.expense?.cost? as f64));
        pair(|trial| &mut trial.latencies, |cell| cell.latency_ms.map(f64::from));
        for (judge, key, scores) in &mut self.critical {
            if let Some((before, after)) =
                at_worst([baseline, candidate], |cells| cells.dimension(judge, key))
            {
                scores.push(group, before, after);
            }
        }

        let list = match after - before {
            delta if delta >= TIE => &mut self.fixed,
            delta if delta <= -TIE => &mut self.broken,
            _ => return,
        };
        list.push(self.limit, || {
            let mut fields = self.prompt.variables();
            if fields.is_empty() {
                fields.extend(self.scoring.inputs.iter().map(String::as_str));
            }
            let inputs: Vec<_> = fields
                .iter()
                .filter_map(|it| Some(shown(&*field(row, it)?).into_owned()))
                .collect();
            let expected = self.scoring.expected(row);
            Change {
                row: number,
                input: clip(&inputs.join(" | "), TEXT_CHARS),
                expected: expected.map(|answer| clip(&shown(&answer), TEXT_CHARS)),
                scores: [before, after],
                answers: [baseline, candidate].map(answer),
            }
        });
    }

    /// An arm's mean. It has none if a row is missing, since failures are seldom at random.
    pub fn score(&self, arm: usize) -> Option<f64> {
        let Arm { sum, missing } = self.arms.get(arm)?;
        (missing.count == 0 && self.rows > 0).then(|| sum / f64::from(self.rows))
    }

    pub fn trial(&self) -> Trial {
        let named =
            |(judge, key, scores): &(_, _, Paired)| (format!("{judge}.{key}"), scores.clone());
        let critical = self.critical.iter().map(named).collect();
        Trial { critical, ..self.trial.clone() }
    }
}

/// A value of the baseline's and the candidate's. One that is missing counts against the candidate.
fn at_worst(arms: [&RowCells; 2], value: impl Fn(&RowCells) -> Option<f64>) -> Option<(f64, f64)> {
    match arms.map(value) {
        [Some(before), Some(after)] => Some((before, after)),
        [Some(before), None] if !arms[1].is_scored() => Some((before, 0.0)),
        [None, Some(after)] if !arms[0].is_scored() => Some((1.0, after)),
        _ => None,
    }
}

fn answer(cells: &RowCells) -> String {
    let text = cells.worst().and_then(|cell| cell.decision.as_deref().or(cell.reply.as_deref()));
    clip(text.unwrap_or_default(), TEXT_CHARS)
}

pub fn warn_of_ties(share: f64) -> Option<String> {
    let percent = share * 100.0;
    (MANY_TIES - TIE..1.0).contains(&share).then(|| {
        format!(
            "Both score alike on {percent:.0}% of the rows, so the lift comes from the rest alone."
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        prompt::tests::{plain, row},
        scoring::cell::tests::cell,
    };

    /// Each row is its baseline's repetitions and its candidate's, as in `a>a a>b | a>a a>a`.
    fn check(rows: &[&str], check: impl FnOnce(Diff)) {
        let (prompt, scoring) = (plain("{{text}}"), Scoring::default());
        let mut diff = Diff::new(&prompt, &scoring, &[], 1);
        for (number, text) in (1..).zip(rows) {
            let repetition = |text| (text != "-").then(|| cell(0, text));
            let arm = |text| RowCells(str::split_whitespace(text).map(repetition).collect());
            let cells: Vec<_> = text.split('|').map(arm).collect();
            diff.push(Record { number, group: number.into(), row: &row("hi"), cells: &cells });
        }
        check(diff);
    }

    #[test]
    fn a_row_counts_once_however_often_it_is_repeated() {
        check(&["a>a a>b | a>a a>a", "a>b a>b | a>a a>a", "a>a a>a | a>c a>a"], |diff| {
            assert_eq!((diff.rows, diff.fixed.count, diff.fixed.first.len()), (3, 2, 1));
            let Change { row, scores, answers, .. } = &diff.broken.first[0];
            assert_eq!((row, scores, answers), (&3, &[1.0, 0.5], &["a".into(), "c".into()]));
            assert_eq!(diff.trial().scores.deltas().iter().sum::<f64>(), 1.0);
        });
    }

    #[test]
    fn one_failed_or_pending_cell_makes_its_row_count_against_the_candidate() {
        check(&["a>a a>a | a>a a>!", "a>a a>a | a>a a>a", "a>a a>a | - a>a"], |diff| {
            assert_eq!(diff.arms[1].missing.first, [1, 3]);
            assert_eq!((diff.score(0), diff.score(1)), (Some(1.0), None));
            assert_eq!(diff.trial().scores.deltas().iter().sum::<f64>(), -2.0);
        });
    }
}
