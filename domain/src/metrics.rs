//! From cells to accuracy, precision, recall and F1.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::{
    cell::{Cell, Counts, Grade},
    output::MAX_VALUES,
    reply::Flaw,
    text::fold,
};

crate::words! {
    pub enum Metric {
        Accuracy = "accuracy",
        Precision = "precision",
        Recall = "recall",
        F1 = "f1",
    }
}

/// Overall precision, recall and F1 are unweighted means over the classes that some row expects.
/// A value is absent when nothing was scored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub accuracy: Option<f64>,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
    /// Empty for free-text answers, whose classes are too many to list.
    pub classes: BTreeMap<String, ClassMetrics>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassMetrics {
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
    pub support: u32,
}

impl Metrics {
    pub fn get(&self, metric: Metric, class: Option<&str>) -> Option<f64> {
        match (class, metric) {
            (Some(class), _) => self.classes.get(class)?.get(metric),
            (None, Metric::Accuracy) => self.accuracy,
            (None, Metric::Precision) => self.precision,
            (None, Metric::Recall) => self.recall,
            (None, Metric::F1) => self.f1,
        }
    }
}

impl ClassMetrics {
    fn get(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Accuracy => None,
            Metric::Precision => Some(self.precision),
            Metric::Recall => Some(self.recall),
            Metric::F1 => Some(self.f1),
        }
    }
}

/// Numbers classes, so that a bootstrap can count without hashing.
#[derive(Default)]
pub(crate) struct Classes(HashMap<String, usize>);

/// A scored cell, reduced to what metrics need.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark {
    pub correct: bool,
    expected: Option<usize>,
    predicted: Option<usize>,
}

impl Mark {
    /// Whether it is a hit for the class, and whether a false alarm.
    pub fn seen_by(&self, class: usize) -> (bool, bool) {
        (self.correct && self.expected == Some(class), self.predicted == Some(class))
    }
}

impl Classes {
    pub fn mark(&mut self, cell: &Cell) -> Option<Mark> {
        if !cell.grade.is_scored() {
            return None;
        }
        let expected = cell.class.as_deref().map(|class| self.index(class));
        let predicted = match (&cell.decision, cell.grade, expected) {
            (Some(decision), Grade::Incorrect, Some(_)) => Some(self.index(&fold(decision))),
            _ => None,
        };
        Some(Mark { correct: cell.grade == Grade::Correct, expected, predicted })
    }

    pub fn index(&mut self, class: &str) -> usize {
        if let Some(&index) = self.0.get(class) {
            return index;
        }
        self.0.insert(class.to_owned(), self.0.len());
        self.0.len() - 1
    }
}

#[derive(Default)]
pub(crate) struct Confusion {
    scored: u32,
    correct: u32,
    classes: Vec<ClassCounts>,
}

#[derive(Clone, Copy, Default)]
struct ClassCounts {
    hits: u32,
    false_alarms: u32,
    misses: u32,
}

impl ClassCounts {
    fn metrics(self) -> Option<ClassMetrics> {
        let Self { hits, false_alarms, misses } = self;
        let support = hits + misses;
        (support > 0).then(|| ClassMetrics {
            precision: ratio(hits, hits + false_alarms).unwrap_or(0.0),
            recall: ratio(hits, support).unwrap_or(0.0),
            f1: ratio(2 * hits, 2 * hits + false_alarms + misses).unwrap_or(0.0),
            support,
        })
    }
}

impl Confusion {
    pub fn add(&mut self, mark: Mark) {
        self.scored += 1;
        self.correct += u32::from(mark.correct);
        match mark.expected {
            Some(class) if mark.correct => self.class(class).hits += 1,
            Some(class) => self.class(class).misses += 1,
            None => {}
        }
        if let Some(class) = mark.predicted {
            self.class(class).false_alarms += 1;
        }
    }

    pub fn get(&self, metric: Metric, class: Option<usize>) -> Option<f64> {
        match (class, metric) {
            (Some(class), _) => self.classes.get(class)?.metrics()?.get(metric),
            (None, Metric::Accuracy) => ratio(self.correct, self.scored),
            (None, _) => {
                let values = self.classes.iter().filter_map(|class| class.metrics()?.get(metric));
                let (sum, count) = values.fold((0.0, 0), |(sum, n), value| (sum + value, n + 1));
                (count > 0).then(|| sum / f64::from(count))
            }
        }
    }

    pub fn metrics(&self, classes: &Classes) -> Metrics {
        let supported = classes
            .0
            .iter()
            .filter_map(|(name, &index)| Some((name, self.classes.get(index)?.metrics()?)));
        let listed = supported.clone().count() <= MAX_VALUES;
        Metrics {
            accuracy: self.get(Metric::Accuracy, None),
            precision: self.get(Metric::Precision, None),
            recall: self.get(Metric::Recall, None),
            f1: self.get(Metric::F1, None),
            classes: supported.filter(|_| listed).map(|(name, it)| (name.clone(), it)).collect(),
        }
    }

    fn class(&mut self, index: usize) -> &mut ClassCounts {
        if self.classes.len() <= index {
            self.classes.resize(index + 1, ClassCounts::default());
        }
        &mut self.classes[index]
    }
}

fn ratio(part: u32, whole: u32) -> Option<f64> {
    (whole > 0).then(|| f64::from(part) / f64::from(whole))
}

/// An experiment in figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub counts: Counts,
    pub metrics: Metrics,
    pub latency: Option<Latency>,
    /// The provider's error for the first row that it gave no reply to.
    pub first_error: Option<String>,
    /// The unparsed cells, by cause.
    pub flaws: BTreeMap<Flaw, u32>,
}

impl Summary {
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub mean_ms: f64,
    pub p50_ms: u32,
    pub p95_ms: u32,
}

/// Folds a stream of cells into their [`Summary`].
#[derive(Default)]
pub struct Tally {
    counts: Counts,
    classes: Classes,
    confusion: Confusion,
    latencies: Vec<u32>,
    first_error: Option<String>,
    flaws: BTreeMap<Flaw, u32>,
}

impl Tally {
    pub fn push(&mut self, cell: &Cell) {
        *self.counts.of(cell.grade) += 1;
        self.latencies.extend(cell.latency_ms);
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
        if let Some(mark) = self.classes.mark(cell) {
            self.confusion.add(mark);
        }
    }

    pub fn finish(mut self) -> Summary {
        self.latencies.sort_unstable();
        let all = &self.latencies;
        let percentile = |percent: usize| all[(all.len() * percent).div_ceil(100) - 1];
        let latency = (!all.is_empty()).then(|| Latency {
            mean_ms: all.iter().map(|&ms| f64::from(ms)).sum::<f64>() / all.len() as f64,
            p50_ms: percentile(50),
            p95_ms: percentile(95),
        });
        let metrics = self.confusion.metrics(&self.classes);
        let Self { counts, first_error, flaws, .. } = self;
        Summary { counts, metrics, latency, first_error, flaws }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::cell::tests::cells;

    pub fn metrics(text: &str) -> Metrics {
        let mut tally = Tally::default();
        cells(text).iter().for_each(|cell| tally.push(cell));
        tally.finish().metrics
    }

    #[test]
    fn unparsed_is_wrong_and_failed_has_no_score() {
        let metrics = metrics("a>a a>? a>! b>b");
        assert_eq!(metrics.accuracy, Some(2.0 / 3.0));
        let expected = ClassMetrics { precision: 1.0, recall: 0.5, f1: 2.0 / 3.0, support: 2 };
        assert_eq!(metrics.classes["a"], expected);
    }

    #[test]
    fn the_mean_covers_classes_never_predicted_and_no_invented_ones() {
        let metrics = metrics("a>a a>a b>A c>zebra");
        assert_eq!(metrics.classes.keys().collect::<Vec<_>>(), ["a", "b", "c"]);
        assert_eq!(metrics.classes["a"].precision, 2.0 / 3.0);
        assert_eq!(metrics.recall, Some(1.0 / 3.0));
        assert_eq!(metrics.f1, Some(0.8 / 3.0));
    }

    #[test]
    fn nothing_scored_gives_no_figures() {
        assert_eq!(metrics("a>! b>!"), Metrics::default());
    }

    #[test]
    fn latency_percentiles_are_by_nearest_rank() {
        let mut tally = Tally::default();
        for ms in (1..=20).rev() {
            tally.push(&Cell { latency_ms: Some(ms), ..cells("a>a").remove(0) });
        }
        assert_eq!(tally.finish().latency, Some(Latency { mean_ms: 10.5, p50_ms: 10, p95_ms: 19 }));
    }
}
