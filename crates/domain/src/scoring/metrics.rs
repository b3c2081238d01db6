//! From cells to accuracy, precision, recall, F1 and scores.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::{
    prompt::output::MAX_VALUES,
    scoring::cell::{Cell, Grade, mean},
    text::fold,
};

crate::words! {
    pub enum Metric {
        Accuracy = "accuracy",
        Precision = "precision",
        Recall = "recall",
        F1 = "f1",
        /// The mean of the cells' scores, which without judges is accuracy.
        Score = "score",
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
    pub score: Option<f64>,
    /// The mean of each of the [judges' figures](Cell::figures).
    pub judges: BTreeMap<String, f64>,
    /// If some rows failed: what these would be with all of them wrong, and with all of them right.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extremes: Vec<Metrics>,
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
            (Some(figure), Metric::Score) => self.judges.get(figure).copied(),
            (Some(class), _) => self.classes.get(class)?.get(metric),
            (None, Metric::Score) => self.score,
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
            Metric::Accuracy | Metric::Score => None,
            Metric::Precision => Some(self.precision),
            Metric::Recall => Some(self.recall),
            Metric::F1 => Some(self.f1),
        }
    }
}

/// Numbers classes and judges' figures, so that a bootstrap can count without hashing.
#[derive(Default)]
pub(crate) struct Classes(HashMap<String, usize>);

/// A scored cell, reduced to what metrics need.
#[derive(Clone, PartialEq)]
pub(crate) struct Mark {
    pub correct: bool,
    score: f64,
    figures: Vec<(usize, f64)>,
    expected: Option<usize>,
    predicted: Option<usize>,
}

impl Mark {
    /// What the same row would get from a reply that is wholly right, or wholly wrong.
    pub fn taken_as(&self, correct: bool) -> Self {
        let figures = self.figures.iter().map(|&(figure, _)| figure);
        Self::supposed(correct, self.expected, figures)
    }

    fn supposed(
        correct: bool,
        expected: Option<usize>,
        figures: impl Iterator<Item = usize>,
    ) -> Self {
        let score = f64::from(correct);
        let figures = figures.map(|figure| (figure, score)).collect();
        Self { correct, score, figures, expected, predicted: None }
    }

    /// One judge's figure, or else the whole score.
    pub fn score(&self, figure: Option<usize>) -> Option<f64> {
        let Some(figure) = figure else { return Some(self.score) };
        self.figures.iter().find(|(index, _)| *index == figure).map(|(_, value)| *value)
    }

    /// All that precision and recall go by.
    pub fn outcome(&self) -> (bool, Option<usize>, Option<usize>) {
        (self.correct, self.expected, self.predicted)
    }

    /// Whether it is a hit for the class, and whether a false alarm.
    pub fn seen_by(&self, class: usize) -> (bool, bool) {
        (self.correct && self.expected == Some(class), self.predicted == Some(class))
    }
}

impl Classes {
    pub fn mark(&mut self, cell: &Cell) -> Option<Mark> {
        let score = cell.score()?;
        let figures = cell.figures().map(|(name, value)| (self.index(&name), value)).collect();
        let expected = cell.class.as_deref().map(|class| self.index(class));
        let predicted = match (&cell.decision, cell.grade, expected) {
            (Some(decision), Grade::Incorrect, Some(_)) => Some(self.index(&fold(decision))),
            _ => None,
        };
        Some(Mark { correct: cell.grade == Grade::Correct, score, figures, expected, predicted })
    }

    pub fn index(&mut self, class: &str) -> usize {
        if let Some(&index) = self.0.get(class) {
            return index;
        }
        self.0.insert(class.to_owned(), self.0.len());
        self.0.len() - 1
    }
}

#[derive(Clone, Default)]
pub(crate) struct Confusion {
    scored: u32,
    correct: u32,
    score: f64,
    classes: Vec<ClassCounts>,
    /// For each figure, its sum and how many cells have it.
    figures: BTreeMap<usize, (f64, u32)>,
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
    pub fn add(&mut self, mark: &Mark, times: u32) {
        self.scored += times;
        self.score += mark.score * f64::from(times);
        for &(figure, value) in &mark.figures {
            let (sum, cells) = self.figures.entry(figure).or_default();
            (*sum, *cells) = (*sum + value * f64::from(times), *cells + times);
        }
        self.correct += u32::from(mark.correct) * times;
        match mark.expected {
            Some(class) if mark.correct => self.class(class).hits += times,
            Some(class) => self.class(class).misses += times,
            None => {}
        }
        if let Some(class) = mark.predicted {
            self.class(class).false_alarms += times;
        }
    }

    /// The same with more cells, by class, all of them right or all wrong.
    pub fn supposing(&self, cells: &BTreeMap<Option<usize>, u32>, correct: bool) -> Self {
        let mut supposed = self.clone();
        for (&class, &times) in cells {
            supposed.add(&Mark::supposed(correct, class, self.figures.keys().copied()), times);
        }
        // A cell whose class is not known could be of any.
        if cells.contains_key(&None) {
            supposed.classes.clear();
        }
        supposed
    }

    pub fn get(&self, metric: Metric, class: Option<usize>) -> Option<f64> {
        match (class, metric) {
            (Some(figure), Metric::Score) => {
                self.figures.get(&figure).map(|&(sum, cells)| sum / f64::from(cells))
            }
            (Some(class), _) => self.classes.get(class)?.metrics()?.get(metric),
            (None, Metric::Score) => (self.scored > 0).then(|| self.score / f64::from(self.scored)),
            (None, Metric::Accuracy) => ratio(self.correct, self.scored),
            (None, _) => mean(self.classes.iter().filter_map(|class| class.metrics()?.get(metric))),
        }
    }

    pub fn metrics(&self, classes: &Classes) -> Metrics {
        let supported = classes
            .0
            .iter()
            .filter_map(|(name, &index)| Some((name, self.classes.get(index)?.metrics()?)));
        let listed = supported.clone().count() <= MAX_VALUES;
        let figure = |(name, &index): (&String, _)| {
            Some((name.clone(), self.get(Metric::Score, Some(index))?))
        };
        Metrics {
            score: self.get(Metric::Score, None),
            judges: classes.0.iter().filter_map(figure).collect(),
            accuracy: self.get(Metric::Accuracy, None),
            precision: self.get(Metric::Precision, None),
            recall: self.get(Metric::Recall, None),
            f1: self.get(Metric::F1, None),
            classes: supported.filter(|_| listed).map(|(name, it)| (name.clone(), it)).collect(),
            extremes: Vec::new(),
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

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::{scoring::cell::tests::cells, summary::Tally};

    pub fn metrics(text: &str) -> Metrics {
        let mut tally = Tally::default();
        cells(text).into_iter().for_each(|cell| tally.push(0, &cell.into()));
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
        assert_eq!(Metrics { extremes: vec![], ..metrics("a>! b>!") }, Metrics::default());
    }
}
