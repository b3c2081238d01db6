//! What a search aims at, and which of two results is nearer.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    scoring::metrics::{Metric, Metrics},
    text::percent,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub measure: Measure,
    pub bound: Bound,
    pub target: f64,
    /// It holds for each class, or if its metric is accuracy, for each field. Versions that fall as
    /// short are then ranked by the overall measure.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_each: bool,
}

/// In a job, the class or field of a goal that holds for each.
pub const EACH: &str = "*";

/// A metric, overall or for one class, field or judge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    pub metric: Metric,
    /// Folded. For accuracy it names a field instead, and for a score one of the
    /// [judges' figures](crate::scoring::cell::Cell::figures).
    pub class: Option<String>,
}

crate::words! {
    pub enum Bound {
        AtLeast = "at_least",
        Above = "above",
        AtMost = "at_most",
    }
}

/// A sum of metrics can differ in its last bits by the order of addition alone.
pub const TIE: f64 = 1e-9;

impl Measure {
    pub fn of_class(&self) -> Option<&str> {
        self.class.as_deref().filter(|_| !matches!(self.metric, Metric::Score | Metric::Accuracy))
    }

    pub fn of_field(&self) -> Option<&str> {
        self.class.as_deref().filter(|_| self.metric == Metric::Accuracy)
    }

    pub fn of(&self, metrics: &Metrics) -> Option<f64> {
        metrics.get(self.metric, self.class.as_deref())
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.class {
            Some(class) => write!(f, "{}[{class}]", self.metric),
            None => write!(f, "{}", self.metric),
        }
    }
}

impl Goal {
    /// A goal must hold however the rows that failed would have turned out.
    pub fn is_met(&self, metrics: &Metrics) -> bool {
        self.unmet(metrics).next().is_none()
    }

    /// Itself if it is not met; or for each class or field that falls short, a goal of its own.
    fn unmet(&self, metrics: &Metrics) -> impl Iterator<Item = Self> {
        let mut parts: Vec<&str> = match self.measure.metric {
            _ if !self.is_for_each => Vec::new(),
            Metric::Accuracy => metrics.fields.keys().map(String::as_str).collect(),
            _ => metrics.classes.keys().map(String::as_str).collect(),
        };
        // With nothing to hold for, it is not met.
        parts.extend((self.is_for_each && parts.is_empty()).then_some(EACH));
        let measures =
            parts.into_iter().map(|part| Measure { class: Some(part.into()), ..self.measure });
        let measures = measures.chain((!self.is_for_each).then(|| self.measure.clone()));
        measures
            .map(|measure| Self { measure, is_for_each: false, ..*self })
            .filter(|goal| !goal.holds(metrics))
    }

    fn holds(&self, metrics: &Metrics) -> bool {
        let holds = |value: f64| match self.bound {
            Bound::AtLeast => value >= self.target - TIE,
            Bound::Above => value > self.target + TIE,
            Bound::AtMost => value <= self.target + TIE,
        };
        metrics
            .extremes
            .iter()
            .chain([metrics])
            .all(|metrics| self.measure.of(metrics).is_some_and(holds))
    }

    /// 1 where more is better, -1 where less is.
    fn direction(&self) -> f64 {
        if self.bound == Bound::AtMost { -1.0 } else { 1.0 }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = match self.bound {
            Bound::AtLeast => ">=",
            Bound::Above => ">",
            Bound::AtMost => "<=",
        };
        let each = if self.is_for_each { "[*]" } else { "" };
        write!(f, "{}{each} {sign} {}", self.measure, self.target)
    }
}

/// With none, the score is raised for as long as the search lasts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Goals {
    pub listed: Vec<Goal>,
    /// The job has judges, without which the score goes by the name of accuracy.
    pub has_judges: bool,
    /// The same for a judgment under which an answer can be partly right.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_partial_credit: bool,
}

impl From<Vec<Goal>> for Goals {
    fn from(listed: Vec<Goal>) -> Self {
        Self { listed, ..Self::default() }
    }
}

impl Goals {
    /// To have results reported in one judge's score.
    pub fn raising(judge: &str) -> Self {
        let measure = Measure { metric: Metric::Score, class: Some(judge.into()) };
        vec![Goal { measure, bound: Bound::AtLeast, target: 0.0, is_for_each: false }].into()
    }

    /// A sentence on each goal that is not met.
    pub fn shortfalls(&self, metrics: &Metrics) -> Vec<String> {
        let tell = |goal: Goal| {
            let (Goal { measure, target, .. }, value) = (&goal, goal.measure.of(metrics));
            let (now, aim) = (percent(value), percent(Some(*target)));
            match value.map(|value| (target - value) * goal.direction()) {
                None => format!("{measure} could not be measured."),
                Some(gap) if gap > TIE || goal.bound == Bound::Above && gap > -TIE => {
                    format!(
                        "{measure} is {now}, and misses {aim} by {:.1} points.",
                        gap.abs() * 100.0
                    )
                }
                Some(_) => format!(
                    "{measure} is {now}, but the rows that failed could take it past {aim}."
                ),
            }
        };
        self.listed.iter().flat_map(|goal| goal.unmet(metrics)).map(tell).collect()
    }

    /// Whether a cell's score says more than whether it is right.
    pub fn go_by_score(&self) -> bool {
        self.has_judges || self.has_partial_credit
    }

    /// The measure that results are reported in, and its direction.
    pub fn headline(&self) -> (Measure, f64) {
        match self.listed.first() {
            Some(goal) => (goal.measure.clone(), goal.direction()),
            None => {
                let metric = if self.go_by_score() { Metric::Score } else { Metric::Accuracy };
                (Measure { metric, class: None }, 1.0)
            }
        }
    }

    pub fn score(&self, metrics: &Metrics) -> Option<f64> {
        self.headline().0.of(metrics)
    }

    /// False when there are none.
    pub fn are_met(&self, metrics: &Metrics) -> bool {
        !self.listed.is_empty() && self.unmet(metrics) == 0
    }

    /// False when there are some, since they then say when to end.
    pub fn cannot_be_beaten(&self, metrics: &Metrics) -> bool {
        self.listed.is_empty() && self.score(metrics).is_some_and(|score| score >= 1.0 - TIE)
    }

    /// Fewer unmet goals win, then the larger sum of the goals' metrics. A tie is not better.
    pub fn is_better(&self, challenger: &Metrics, incumbent: &Metrics) -> bool {
        match self.unmet(challenger).cmp(&self.unmet(incumbent)) {
            std::cmp::Ordering::Equal => self.sum(challenger) > self.sum(incumbent) + TIE,
            fewer_or_more => fewer_or_more.is_lt(),
        }
    }

    fn unmet(&self, metrics: &Metrics) -> usize {
        self.listed.iter().flat_map(|goal| goal.unmet(metrics)).count()
    }

    fn sum(&self, metrics: &Metrics) -> f64 {
        if self.listed.is_empty() {
            return self.score(metrics).unwrap_or(f64::NEG_INFINITY);
        }
        let term = |goal: &Goal| Some(goal.measure.of(metrics)? * goal.direction());
        self.listed.iter().map(|goal| term(goal).unwrap_or(f64::NEG_INFINITY)).sum()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::scoring::metrics::tests::metrics;

    pub fn goal(metric: Metric, class: Option<&str>, bound: Bound, target: f64) -> Goal {
        Goal {
            measure: Measure { metric, class: class.map(Into::into) },
            bound,
            target,
            is_for_each: false,
        }
    }

    #[test]
    fn bounds_differ_at_the_target() {
        let half = metrics("a>a a>b");
        let met = |bound| goal(Metric::Accuracy, None, bound, 0.5).is_met(&half);
        assert_eq!(Bound::ALL.iter().copied().map(met).collect::<Vec<_>>(), [true, false, true]);
    }

    #[test]
    fn meeting_a_class_goal_outweighs_a_larger_sum() {
        let goals = Goals::from(vec![
            goal(Metric::Accuracy, None, Bound::AtLeast, 0.99),
            goal(Metric::Recall, Some("b"), Bound::AtLeast, 1.0),
        ]);
        let meets_one = metrics("a>b a>b a>b a>b a>b a>b b>b b>b b>b b>b");
        let meets_none = metrics("a>a a>a a>a a>a a>a a>a b>b b>b b>b b>a");
        assert!(goals.is_better(&meets_one, &meets_none));
        assert!(!goals.is_better(&meets_none, &meets_one));
    }

    #[test]
    fn a_tie_keeps_the_incumbent_and_a_missing_metric_loses() {
        let (some, none) = (metrics("a>a a>b"), Metrics::default());
        assert!(!Goals::default().is_better(&some, &some));
        assert!(Goals::default().is_better(&some, &none));
        assert!(!Goals::default().are_met(&metrics("a>a")));
    }

    #[test]
    fn an_upper_bound_prefers_less() {
        let goals = Goals::from(vec![goal(Metric::Recall, Some("a"), Bound::AtMost, 0.1)]);
        assert!(goals.is_better(&metrics("a>a a>b"), &metrics("a>a a>a")));
    }
}
