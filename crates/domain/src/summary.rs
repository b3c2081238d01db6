//! An experiment in figures.

use crate::{scoring::goal::TIE, text::percent};
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    model::reply::Flaw,
    money::dollars,
    scoring::{
        cell::{Cell, Counts, Expense, Grade, RowCells, mean},
        metrics::{Confusion, Metric, Metrics, Names},
    },
    stats::{Bootstrap, Grouped, Histogram},
};

const MAX_MODELS: usize = 10;
/// Each takes a bootstrap, and replies can invent any number of fields.
const MAX_SPREADS: usize = 300;
/// For the interval of a single mean.
const RESAMPLES: usize = 1_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub counts: Counts,
    /// The rows with a failed cell. They are left out of every figure below.
    pub incomplete_rows: u32,
    pub metrics: Metrics,
    /// By measure, if they were asked for.
    pub spreads: BTreeMap<String, Spread>,
    pub latency: Option<Latency>,
    /// The provider's error for the first row that it gave no reply to.
    pub first_error: Option<String>,
    /// The unparsed cells, by cause.
    pub flaws: BTreeMap<Flaw, u32>,
    /// The first few of the models that its replies say they are from.
    #[serde(default)]
    pub models: BTreeSet<String>,
    pub per_row: Option<PerRow>,
    /// The mean length of the replies that judges scored, in characters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judged_chars: Option<f64>,
    /// The calls behind its cells, whoever paid.
    #[serde(default)]
    pub calls: u64,
}

/// What one answer takes, on average.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PerRow {
    pub input_tokens: f64,
    pub output_tokens: f64,
    /// In dollars. Unknown if a price is.
    pub cost: Option<f64>,
}

impl Summary {
    /// Where the classes are people's verdicts: a sentence on each judge that is not shown to beat
    /// giving the commonest verdict every time.
    pub fn doubts_of_judges(&self) -> Vec<String> {
        let classes = &self.metrics.classes;
        let Some((verdict, commonest)) = classes.iter().max_by_key(|(_, class)| class.support)
        else {
            return Vec::new();
        };
        let chance = f64::from(commonest.support)
            / f64::from(classes.values().map(|it| it.support).sum::<u32>());
        let doubt = |(judge, &agreement): (&String, &f64)| {
            let (low, _) = self.spreads.get(&format!("score[{judge}]"))?.interval?;
            (low <= chance + TIE).then(|| {
                let [agreement, chance] = [agreement, chance].map(|it| percent(Some(it)));
                format!(
                    "The judge \"{judge}\" agrees with people on {agreement} of the rows, and \
                     always saying \"{verdict}\" would on {chance}. It is not shown to do better, \
                     so do not optimise against it yet."
                )
            })
        };
        self.metrics
            .judges
            .iter()
            .filter(|(figure, _)| !figure.contains('.'))
            .filter_map(doubt)
            .collect()
    }

    /// If one flaw spoils a twentieth of the replies, the score says more of that than of the prompt.
    pub fn advice(&self) -> Option<String> {
        let (&flaw, &replies) = self.flaws.iter().max_by_key(|(_, replies)| **replies)?;
        let (all, remedy) = (self.counts.done(), flaw.remedy());
        (replies >= all.div_ceil(20)).then(|| {
            format!(
                "{replies} of {all} replies are unparsed ({flaw}) and count as wrong; {remedy}."
            )
        })
    }
}

/// How a measure varies from row to row. A row counts once, however often it was repeated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub rows: u32,
    pub mean: f64,
    pub deviation: Option<f64>,
    /// The interval of the mean, at 95%. A group of rows counts once in it.
    pub interval: Option<(f64, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub mean_ms: f64,
    pub p50_ms: u32,
    pub p95_ms: u32,
}

/// Folds a stream of rows into their [`Summary`].
#[derive(Default)]
pub struct Tally {
    counts: Counts,
    incomplete_rows: u32,
    /// The cells of those rows, by class.
    left_out: BTreeMap<Option<usize>, u32>,
    models: BTreeSet<String>,
    names: Names,
    confusion: Confusion,
    latencies: Histogram,
    /// The replies that judges scored, and their characters.
    judged: (u32, usize),
    calls: u64,
    /// The cells that have an expense, and its sum.
    expense: Option<(u32, Expense)>,
    first_error: Option<String>,
    flaws: BTreeMap<Flaw, u32>,
    /// The bootstrap's seed, and each row's value of each measure.
    values: Option<(u64, BTreeMap<String, Grouped>)>,
}

impl Tally {
    pub fn with_spreads(seed: u64) -> Self {
        Self { values: Some((seed, BTreeMap::new())), ..Self::default() }
    }

    pub fn push(&mut self, group: u64, row: &RowCells) {
        row.iter().for_each(|cell| self.count(cell));
        if row.iter().any(|cell| cell.grade == Grade::Failed) {
            let class = row.iter().find_map(|cell| cell.class.as_deref());
            *self.left_out.entry(class.map(|class| self.names.index(class))).or_default() +=
                row.0.len() as u32;
            self.incomplete_rows += 1;
        }
        if !row.is_scored() {
            return;
        }
        for mark in row.iter().filter_map(|cell| self.names.mark(cell)) {
            self.confusion.add(&mark, 1);
        }
        if let Some((_, values)) = &mut self.values {
            for (measure, value) in measures(row) {
                if values.len() < MAX_SPREADS || values.contains_key(&measure) {
                    values.entry(measure).or_default().0.push((group, value));
                }
            }
        }
    }

    fn count(&mut self, cell: &Cell) {
        *self.counts.of(cell.grade) += 1;
        if let Some(model) = cell.model.as_ref().filter(|_| self.models.len() < MAX_MODELS) {
            self.models.insert(model.clone());
        }
        if let Some(own) = cell.expense.filter(|_| cell.grade != Grade::Failed) {
            let (cells, sum) = self.expense.unwrap_or((0, Expense::NONE));
            self.expense = Some((cells + 1, sum + own));
        }
        self.latencies.extend(cell.latency_ms.map(f64::from));
        self.calls += cell.receipts.len() as u64;
        if let Some(reply) = cell.reply.as_ref().filter(|_| !cell.scores.is_empty()) {
            self.judged = (self.judged.0 + 1, self.judged.1 + reply.chars().count());
        }
        let flaw = cell.cause.as_deref().and_then(|cause| cause.parse().ok());
        let error = match (cell.grade, flaw) {
            (Grade::Failed, _) => cell.cause.as_ref(),
            (Grade::Unparsed, Some(flaw)) => {
                *self.flaws.entry(flaw).or_default() += 1;
                cell.reply.as_ref().filter(|_| flaw == Flaw::TooLong)
            }
            _ => None,
        };
        self.first_error = self.first_error.take().or_else(|| error.cloned());
    }

    pub fn finish(self) -> Summary {
        let percentile = |percent| self.latencies.percentile(percent).unwrap_or(0.0) as u32;
        let latency = self.latencies.mean().map(|mean_ms| Latency {
            mean_ms,
            p50_ms: percentile(50),
            p95_ms: percentile(95),
        });
        // A mean over only some cells could be of those that no model answered.
        let answered = self.counts.done() - self.counts.failed;
        let per_row = self.expense.filter(|(cells, _)| *cells >= answered - answered / 20).map(
            |(cells, sum)| PerRow {
                input_tokens: sum.input_tokens as f64 / f64::from(cells),
                output_tokens: sum.output_tokens as f64 / f64::from(cells),
                cost: sum.cost.map(|cost| dollars(cost) / f64::from(cells)),
            },
        );
        let mut metrics = self.confusion.metrics(&self.names);
        if self.incomplete_rows > 0 {
            metrics.extremes = vec![
                self.confusion.at_worst(&self.left_out, &self.names),
                self.confusion.supposing(&self.left_out, true).metrics(&self.names),
            ];
        }
        let Self {
            counts, incomplete_rows, first_error, flaws, models, values, judged, calls, ..
        } = self;
        let (seed, values) = values.unwrap_or_default();
        let spread = |values: Grouped| {
            let histogram: Histogram = values.0.iter().map(|&(_, value)| value).collect();
            Spread {
                rows: histogram.count(),
                mean: histogram.mean().unwrap_or_default(),
                deviation: histogram.deviation(),
                interval: values
                    .score_interval(Bootstrap { resamples: RESAMPLES, ..Bootstrap::new(seed) }),
            }
        };
        let spreads = values.into_iter().map(|(name, values)| (name, spread(values))).collect();
        Summary {
            counts,
            incomplete_rows,
            metrics,
            spreads,
            latency,
            first_error,
            flaws,
            models,
            per_row,
            calls,
            judged_chars: (judged.0 > 0).then(|| judged.1 as f64 / f64::from(judged.0)),
        }
    }
}

/// A scored row's mean over its repetitions, for each measure that is a mean over rows.
fn measures(row: &RowCells) -> BTreeMap<String, f64> {
    let mut measures = BTreeMap::new();
    for (figure, value) in row.iter().flat_map(Cell::figures) {
        let name = format!("{}[{figure}]", Metric::Score);
        *measures.entry(name).or_default() += value / row.0.len() as f64;
    }
    let credits = || row.iter().filter_map(|cell| cell.credit.as_ref());
    let score =
        row.score().filter(|_| !measures.is_empty() || credits().any(|it| it.score.is_some()));
    let mut fields = BTreeMap::<_, Vec<_>>::new();
    for (field, matches) in credits().flat_map(|credit| &credit.fields) {
        fields
            .entry(format!("{}[{field}]", Metric::Accuracy))
            .or_default()
            .push(matches.accuracy());
    }
    measures
        .extend(fields.into_iter().filter_map(|(name, all)| Some((name, mean(all.into_iter())?))));
    measures.extend(score.map(|score| (Metric::Score.to_string(), score)));
    measures.extend(row.pass_rate().map(|rate| (Metric::Accuracy.to_string(), rate)));
    measures
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scoring::cell::tests::{cell, judged, row};

    fn summary(rows: impl IntoIterator<Item = RowCells>) -> Summary {
        let mut tally = Tally::with_spreads(0);
        (0..).zip(rows).for_each(|(group, row)| tally.push(group, &row));
        tally.finish()
    }

    #[test]
    fn latency_percentiles_are_by_nearest_rank() {
        let rows = (1..=20).rev().map(|ms| Cell { latency_ms: Some(ms), ..cell(0, "a>a") }.into());
        assert_eq!(summary(rows).latency, Some(Latency { mean_ms: 10.5, p50_ms: 10, p95_ms: 19 }));
    }

    #[test]
    fn a_row_with_a_failed_repetition_is_left_out_whole() {
        let summary = summary([row("a>a a>b"), row("a>a a>!"), row("a>a a>a")]);
        assert_eq!((summary.metrics.accuracy, summary.incomplete_rows), (Some(0.75), 1));
        assert_eq!((summary.counts.correct, summary.counts.failed), (4, 1));
        assert_eq!(summary.spreads["accuracy"].rows, 2);
    }

    #[test]
    fn a_failed_row_may_have_been_taken_for_any_class() {
        let metrics = summary(["a>a", "b>b", "b>!", "b>!", "b>!"].map(row)).metrics;
        assert_eq!(metrics.classes["a"].precision, 1.0);
        assert_eq!(metrics.extremes[0].classes["a"].precision, 0.25);
    }

    #[test]
    fn the_worst_means_over_classes_are_those_of_the_worst_answers() {
        let answered = ["a>a", "b>b", "b>b", "b>b", "b>c", "c>c", "c>c", "c>a"];
        let with = |rest: [&str; 3]| summary(answered.into_iter().chain(rest).map(row)).metrics;
        let mut outcomes = Vec::new();
        for first in ["a>b", "a>c"] {
            for second in ["a>b", "a>c"] {
                outcomes.extend(["b>a", "b>c"].map(|third| with([first, second, third])));
            }
        }
        let worst = &with(["a>!", "a>!", "b>!"]).extremes[0];
        for metric in [Metric::Precision, Metric::Recall, Metric::F1] {
            let lowest = outcomes.iter().filter_map(|it| it.get(metric, None)).reduce(f64::min);
            assert_eq!(worst.get(metric, None), lowest, "{metric}");
        }
    }

    #[test]
    fn repeating_the_same_answers_does_not_narrow_the_interval() {
        let interval = |repetitions| {
            let rows = ["a>a ", "a>b "].repeat(15);
            summary(rows.iter().map(|it| row(&it.repeat(repetitions)))).spreads["accuracy"].interval
        };
        assert!(interval(1).is_some());
        assert_eq!(interval(10), interval(1));
    }

    #[test]
    fn each_judge_and_dimension_has_its_spread() {
        let summary = summary([judged(1.0, 0.5).into(), judged(0.5, 0.5).into()]);
        let names: Vec<_> = summary.spreads.keys().collect();
        let judges = ["score[quality.facts]", "score[quality.tone]", "score[quality]"];
        assert_eq!(names, [&["accuracy", "score"][..], &judges].concat());
        let facts = &summary.spreads["score[quality.facts]"];
        assert_eq!((facts.mean, facts.deviation), (0.75, Some(0.125f64.sqrt())));
        assert_eq!(summary.metrics.judges["quality"], 0.625);
    }
}
