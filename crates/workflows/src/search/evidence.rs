//! The errors that the optimizer is shown: training rows only, and only their permitted fields.

use std::collections::BTreeMap;

use lathe_domain::{
    dataset::{Row, expected, only_fields},
    scoring::cell::{Cell, Grade},
    text::{clip, fold},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::design::Fields;

const CONFUSIONS: usize = 5;
const ROWS_A_CONFUSION: usize = 8;
const REGRESSIONS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The row's place in its file.
    pub id: u32,
    pub fields: Row,
    pub expected: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted: Option<String>,
    /// Why there is no prediction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The raw reply, where no prediction could be read from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
    /// If judges gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// What each of them had to say.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<String, String>,
}

impl Sample {
    pub fn new(fields: &Fields, id: u32, row: &Row, cell: Option<&Cell>) -> Self {
        let unparsed = cell.filter(|cell| cell.grade == Grade::Unparsed);
        let judged = cell.filter(|cell| !cell.scores.is_empty());
        let noted = judged.iter().flat_map(|cell| &cell.scores).filter(|it| !it.notes.is_empty());
        Self {
            score: judged.and_then(Cell::score).map(|score| (score * 1e3).round() / 1e3),
            notes: noted.map(|it| (it.judge.clone(), it.notes.clone())).collect(),
            id,
            fields: only_fields(row, fields.inputs.iter().chain(&fields.analysis_only)),
            expected: expected(row, fields.expected.as_deref()).cloned(),
            predicted: cell.and_then(|cell| cell.decision.clone()),
            error: unparsed.and_then(|cell| cell.cause.clone()),
            reply: unparsed.and_then(|cell| cell.reply.clone()),
        }
    }
}

/// What the errors in a bucket have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Likeness {
    Confusion {
        expected: String,
        predicted: String,
    },
    Unparsed {
        cause: String,
    },
    /// Judges marked it down, and most in this one of their figures.
    Weakness {
        figure: String,
    },
    /// Right in the compared experiment, and now wrong.
    Regression {
        predicted: String,
    },
}

/// Similar errors, analysed in one call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bucket {
    pub likeness: Likeness,
    /// How many errors are like this, shown or not.
    pub count: u32,
    /// The first few, by score and then by id.
    pub samples: Vec<Sample>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// Largest first, and regressions last.
    pub buckets: Vec<Bucket>,
    pub errors: u32,
}

/// Folds a stream of training rows into their [`Evidence`].
#[derive(Default)]
pub struct Sorter {
    alike: BTreeMap<Likeness, (u32, Vec<Sample>)>,
    regressions: Vec<Sample>,
    errors: u32,
}

impl Sorter {
    pub fn push(&mut self, sample: Sample, cell: &Cell, compared: Option<&Cell>) {
        if cell.score().is_none_or(|score| score >= 1.0) {
            return;
        }
        self.errors += 1;
        // Free text has no wrong answer in common, and its judges' notes say more.
        let is_wrong = cell.grade.is_wrong() && (cell.scores.is_empty() || cell.class.is_some());
        if is_wrong && compared.is_some_and(|before| before.grade == Grade::Correct) {
            keep_first(&mut self.regressions, sample.clone(), REGRESSIONS);
        }
        let likeness = match &sample.error {
            Some(cause) => Likeness::Unparsed { cause: cause.clone() },
            None if !is_wrong => Likeness::Weakness { figure: weakest(cell) },
            None => Likeness::Confusion {
                expected: label(cell.class.as_deref()),
                predicted: label(sample.predicted.as_deref()),
            },
        };
        let (count, samples) = self.alike.entry(likeness).or_default();
        *count += 1;
        keep_first(samples, sample, ROWS_A_CONFUSION);
    }

    pub fn finish(self) -> Evidence {
        let mut regressions = BTreeMap::<_, (u32, Vec<_>)>::new();
        for sample in self.regressions {
            let predicted = label(sample.error.as_deref().or(sample.predicted.as_deref()));
            let (count, samples) =
                regressions.entry(Likeness::Regression { predicted }).or_default();
            *count += 1;
            samples.push(sample);
        }
        let mut confusions = 0;
        let mut buckets = largest_first(self.alike);
        buckets.retain(|bucket| {
            let is_confusion = !matches!(bucket.likeness, Likeness::Unparsed { .. });
            confusions += usize::from(is_confusion);
            !is_confusion || confusions <= CONFUSIONS
        });
        // Free-text answers seldom repeat, and a call for each of twenty would be waste.
        buckets.extend(largest_first(regressions).into_iter().take(2 * CONFUSIONS));
        Evidence { buckets, errors: self.errors }
    }
}

/// On a tie, a dimension says more than its judge.
fn weakest(cell: &Cell) -> String {
    let lowest = cell.figures().min_by(|a, b| a.1.total_cmp(&b.1).then(b.0.len().cmp(&a.0.len())));
    lowest.map(|(figure, _)| figure).unwrap_or_default()
}

fn label(text: Option<&str>) -> String {
    clip(&fold(text.unwrap_or_default()), 200)
}

fn keep_first(samples: &mut Vec<Sample>, sample: Sample, limit: usize) {
    samples.insert(
        samples.partition_point(|it| (it.score, it.id) < (sample.score, sample.id)),
        sample,
    );
    samples.truncate(limit);
}

fn largest_first(alike: BTreeMap<Likeness, (u32, Vec<Sample>)>) -> Vec<Bucket> {
    let bucket = |(likeness, (count, samples))| Bucket { likeness, count, samples };
    let mut buckets: Vec<_> = alike.into_iter().map(bucket).collect();
    buckets.sort_by_key(|bucket| std::cmp::Reverse(bucket.count));
    buckets
}

#[cfg(test)]
mod tests {
    use crate::testing::{cells, judged};
    use serde_json::json;

    use super::*;

    fn fields() -> Fields {
        Fields {
            expected: Some("answer".into()),
            inputs: vec!["text".into()],
            analysis_only: vec!["note".into()],
            identifying: vec![],
        }
    }

    /// Rows arrive in shuffled order, so ids here run backwards.
    fn evidence(now: &str, before: &str) -> Evidence {
        let (mut sorter, before) = (Sorter::default(), cells(before));
        for (at, cell) in cells(now).iter().enumerate() {
            let sample = Sample::new(&fields(), 100 - at as u32, &Row::new(), Some(cell));
            sorter.push(sample, cell, before.get(at));
        }
        sorter.finish()
    }

    fn confusion(expected: &str, predicted: &str) -> Likeness {
        Likeness::Confusion { expected: expected.into(), predicted: predicted.into() }
    }

    #[test]
    fn the_largest_confusions_are_kept_with_their_true_counts() {
        let evidence = evidence(&format!("{}f>x e>x d>x c>x b>x a>a a>!", "z>Y ".repeat(10)), "");
        let kept: Vec<_> = evidence.buckets.iter().map(|it| it.likeness.clone()).collect();
        let ties = ["b", "c", "d", "e"].map(|expected| confusion(expected, "x"));
        assert_eq!((&kept[0], &kept[1..]), (&confusion("z", "y"), &ties[..]));
        let ids: Vec<_> = evidence.buckets[0].samples.iter().map(|sample| sample.id).collect();
        assert_eq!((evidence.buckets[0].count, ids), (10, (91..=98).collect()));
        assert_eq!(evidence.errors, 15);
    }

    #[test]
    fn unparsed_replies_are_shown_raw() {
        let bucket = evidence("a>?", "").buckets.remove(0);
        assert_eq!(bucket.likeness, Likeness::Unparsed { cause: "not_json".into() });
        assert_eq!(bucket.samples[0].reply.as_deref(), Some("?"));
    }

    #[test]
    fn regressions_are_bucketed_by_prediction_and_come_last() {
        let buckets = evidence("a>b a>c a>c a>b", "a>a a>a a>a a>b").buckets;
        let regression = |predicted: &str| Likeness::Regression { predicted: predicted.into() };
        let tail: Vec<_> = buckets[2..].iter().map(|it| (it.likeness.clone(), it.count)).collect();
        assert_eq!(tail, [(regression("c"), 2), (regression("b"), 1)]);
    }

    #[test]
    fn judged_rows_are_bucketed_by_their_weakest_dimension_lowest_first() {
        let mut sorter = Sorter::default();
        let cells = [judged(1.0, 0.8), judged(1.0, 1.0), judged(0.9, 0.2), judged(0.5, 1.0)];
        for (id, cell) in (1..).zip(&cells) {
            sorter.push(Sample::new(&fields(), id, &Row::new(), Some(cell)), cell, None);
        }
        let Evidence { buckets, errors: 3 } = sorter.finish() else { panic!("three fall short") };
        assert_eq!(buckets[0].likeness, Likeness::Weakness { figure: "quality.tone".into() });
        let shown: Vec<_> = buckets[0].samples.iter().map(|it| (it.id, it.score)).collect();
        assert_eq!(shown, [(3, Some(0.55)), (1, Some(0.9))]);
        assert_eq!(buckets[1].samples[0].notes["quality"], "n");
    }

    #[test]
    fn unlisted_fields_are_left_out() {
        let row = json!({"secret": 1, "note": "n", "text": "t", "answer": "a"});
        let sample = Sample::new(&fields(), 1, row.as_object().unwrap(), None);
        assert_eq!(json!(sample.fields), json!({"text": "t", "note": "n"}));
    }
}
