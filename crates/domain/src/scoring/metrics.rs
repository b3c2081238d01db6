//! From cells to accuracy, precision, recall, F1 and scores.

use std::collections::{BTreeMap, BinaryHeap, HashMap};

use serde::{Deserialize, Serialize};

use super::credit::Matches;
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
        /// The mean of the cells' scores, which without judges or partial credit is accuracy.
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
    /// By dotted path, for answers that are objects.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, FieldMetrics>,
    /// An answer can be partly right, so the score says more than accuracy does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_partial_credit: bool,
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldMetrics {
    /// The mean over the cells that have the field.
    pub accuracy: f64,
    pub values: Matches,
}

impl Metrics {
    pub fn get(&self, metric: Metric, class: Option<&str>) -> Option<f64> {
        match (class, metric) {
            (Some(figure), Metric::Score) => self.judges.get(figure).copied(),
            (Some(field), Metric::Accuracy) => Some(self.fields.get(field)?.accuracy),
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

/// Numbers classes, fields and judges' figures, so that a bootstrap can count without hashing.
#[derive(Default)]
pub(crate) struct Names(HashMap<String, usize>);

/// A scored cell, reduced to what metrics need.
#[derive(Clone, PartialEq)]
pub(crate) struct Mark {
    pub correct: bool,
    score: f64,
    is_partial: bool,
    figures: Vec<(usize, f64)>,
    /// Each class that was expected or given.
    labels: Vec<(usize, Matches)>,
    fields: Vec<(usize, Matches)>,
}

impl Mark {
    /// What the same row would get from a reply that is wholly right, or wholly wrong.
    pub fn taken_as(&self, correct: bool) -> Self {
        let expected =
            self.labels.iter().filter(|(_, it)| it.right + it.missed > 0).map(|&(class, _)| class);
        let (figures, fields) =
            (self.figures.iter().map(|it| it.0), self.fields.iter().map(|it| it.0));
        Self::supposed(correct, expected, figures, fields)
    }

    fn supposed(
        correct: bool,
        classes: impl Iterator<Item = usize>,
        figures: impl Iterator<Item = usize>,
        fields: impl Iterator<Item = usize>,
    ) -> Self {
        let (score, matches) = if correct { (1.0, Matches::RIGHT) } else { (0.0, Matches::MISSED) };
        Self {
            correct,
            score,
            is_partial: false,
            figures: figures.map(|figure| (figure, score)).collect(),
            labels: classes.map(|class| (class, matches)).collect(),
            fields: fields.map(|field| (field, matches)).collect(),
        }
    }

    /// For a measure that is a mean over cells: the score or accuracy, whole or of one figure or field.
    pub fn value(&self, metric: Metric, part: Option<usize>) -> Option<f64> {
        match (metric, part) {
            (Metric::Score, None) => Some(self.score),
            (Metric::Score, Some(figure)) => find(&self.figures, figure),
            (_, None) => Some(f64::from(self.correct)),
            (_, Some(field)) => find(&self.fields, field).map(Matches::accuracy),
        }
    }

    /// All that precision and recall go by.
    pub fn outcome(&self) -> (bool, &[(usize, Matches)]) {
        (self.correct, &self.labels)
    }

    pub fn seen_by(&self, class: usize) -> Option<Matches> {
        find(&self.labels, class)
    }
}

fn find<T: Copy>(parts: &[(usize, T)], index: usize) -> Option<T> {
    parts.iter().find(|(own, _)| *own == index).map(|&(_, value)| value)
}

impl Names {
    pub fn mark(&mut self, cell: &Cell) -> Option<Mark> {
        let (score, correct) = (cell.score()?, cell.grade == Grade::Correct);
        let figures = cell.figures().map(|(name, value)| (self.index(&name), value)).collect();
        let mut mark =
            Mark { correct, score, is_partial: false, figures, labels: vec![], fields: vec![] };
        if let Some(credit) = &cell.credit {
            mark.is_partial = credit.score.is_some();
            mark.labels.extend(credit.labels.iter().map(|(name, &it)| (self.index(name), it)));
            mark.fields.extend(credit.fields.iter().map(|(name, &it)| (self.index(name), it)));
        } else if let Some(class) = &cell.class {
            mark.labels
                .push((self.index(class), if correct { Matches::RIGHT } else { Matches::MISSED }));
            let mistaken = cell.decision.iter().filter(|_| cell.grade == Grade::Incorrect);
            mark.labels.extend(mistaken.map(|given| (self.index(&fold(given)), Matches::INVENTED)));
        }
        Some(mark)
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
    has_partial_credit: bool,
    classes: Vec<Matches>,
    /// For each figure, its sum and how many cells have it.
    figures: BTreeMap<usize, (f64, u32)>,
    /// The same for each field's accuracy, and how its values fared.
    fields: BTreeMap<usize, (f64, u32, Matches)>,
}

impl ClassMetrics {
    /// `None` for a class that no row expects.
    fn of(Matches { right, missed, invented, .. }: Matches) -> Option<Self> {
        let support = right + missed;
        (support > 0).then(|| Self {
            precision: ratio(right, right + invented).unwrap_or(0.0),
            recall: ratio(right, support).unwrap_or(0.0),
            f1: ratio(2 * right, 2 * right + invented + missed).unwrap_or(0.0),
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
        self.has_partial_credit |= mark.is_partial;
        for &(class, matches) in &mark.labels {
            *self.class(class) += matches.times(times);
        }
        for &(field, matches) in &mark.fields {
            let (sum, cells, values) = self.fields.entry(field).or_default();
            (*sum, *cells) = (*sum + matches.accuracy() * f64::from(times), *cells + times);
            *values += matches.times(times);
        }
    }

    /// The same with more cells, by class, all of them right or all wrong.
    pub fn supposing(&self, cells: &BTreeMap<Option<usize>, u32>, correct: bool) -> Self {
        let mut supposed = self.clone();
        for (&class, &times) in cells {
            let (figures, fields) = (self.figures.keys().copied(), self.fields.keys().copied());
            supposed.add(&Mark::supposed(correct, class.into_iter(), figures, fields), times);
        }
        // A cell whose class is not known could be of any.
        if cells.contains_key(&None) {
            supposed.classes.clear();
        }
        supposed
    }

    /// The metrics with more cells, all of them wrong, and for each figure in its own worst way.
    pub fn at_worst(&self, cells: &BTreeMap<Option<usize>, u32>, names: &Names) -> Metrics {
        let (missed, all) = (self.supposing(cells, false), cells.values().sum());
        // For one class, the worst is that every cell of another was taken for it.
        let mut each = missed.clone();
        for (class, matches) in each.classes.iter_mut().enumerate() {
            matches.invented += all - cells.get(&Some(class)).unwrap_or(&0);
        }
        let lowest = |metric| missed.clone().lowest_mean(metric, all, &each);
        Metrics {
            precision: lowest(Metric::Precision),
            f1: lowest(Metric::F1),
            ..each.metrics(names)
        }
    }

    /// The least that a mean over classes can be after so many more mistakes, if no class gets more
    /// than it has in `most`. Each mistake costs a class less than the one before, so it is exact to
    /// put one after another where it costs most.
    fn lowest_mean(mut self, metric: Metric, mistakes: u32, most: &Self) -> Option<f64> {
        let next = |class: usize, now: Matches| {
            let at = |invented| ClassMetrics::of(Matches { invented, ..now })?.get(metric);
            let cost = at(now.invented)? - at(now.invented + 1)?;
            // Floats that are not negative sort as their bits do.
            (now.invented < most.classes[class].invented).then_some((cost.to_bits(), class))
        };
        let mut costs: BinaryHeap<_> =
            self.classes.iter().enumerate().filter_map(|(class, &now)| next(class, now)).collect();
        for _ in 0..mistakes {
            let Some((_, class)) = costs.pop() else { break };
            self.classes[class].invented += 1;
            costs.extend(next(class, self.classes[class]));
        }
        self.get(metric, None)
    }

    pub fn get(&self, metric: Metric, class: Option<usize>) -> Option<f64> {
        match (class, metric) {
            (Some(figure), Metric::Score) => {
                self.figures.get(&figure).map(|&(sum, cells)| sum / f64::from(cells))
            }
            (Some(field), Metric::Accuracy) => {
                self.fields.get(&field).map(|&(sum, cells, _)| sum / f64::from(cells))
            }
            (Some(class), _) => ClassMetrics::of(*self.classes.get(class)?)?.get(metric),
            (None, Metric::Score) => (self.scored > 0).then(|| self.score / f64::from(self.scored)),
            (None, Metric::Accuracy) => ratio(self.correct, self.scored),
            (None, _) => {
                mean(self.classes.iter().filter_map(|&class| ClassMetrics::of(class)?.get(metric)))
            }
        }
    }

    pub fn metrics(&self, names: &Names) -> Metrics {
        let supported = names.0.iter().filter_map(|(name, &index)| {
            Some((name, ClassMetrics::of(*self.classes.get(index)?)?))
        });
        let listed = supported.clone().count() <= MAX_VALUES;
        let figure = |(name, &index): (&String, _)| {
            Some((name.clone(), self.get(Metric::Score, Some(index))?))
        };
        let field = |(name, index): (&String, _)| {
            let &(sum, cells, values) = self.fields.get(index)?;
            Some((name.clone(), FieldMetrics { accuracy: sum / f64::from(cells), values }))
        };
        Metrics {
            score: self.get(Metric::Score, None),
            judges: names.0.iter().filter_map(figure).collect(),
            fields: names
                .0
                .iter()
                .filter_map(field)
                .filter(|_| self.fields.len() <= MAX_VALUES)
                .collect(),
            has_partial_credit: self.has_partial_credit,
            accuracy: self.get(Metric::Accuracy, None),
            precision: self.get(Metric::Precision, None),
            recall: self.get(Metric::Recall, None),
            f1: self.get(Metric::F1, None),
            classes: supported.filter(|_| listed).map(|(name, it)| (name.clone(), it)).collect(),
            extremes: Vec::new(),
        }
    }

    fn class(&mut self, index: usize) -> &mut Matches {
        if self.classes.len() <= index {
            self.classes.resize(index + 1, Matches::default());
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
