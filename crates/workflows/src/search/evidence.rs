//! The errors that the optimizer is shown: training rows only, and only their permitted fields.

use std::collections::BTreeMap;

use lathe_domain::{
    dataset::{Row, expected, only_fields},
    model::trace::{Size, Trace},
    scoring::cell::{Cell, Grade},
    text::{clip, fold},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::design::Fields;

const CONFUSIONS: usize = 5;
const ROWS_A_CONFUSION: usize = 8;
const REGRESSIONS: usize = 20;
/// A reply that is so much longer than its decision shows its working.
const WORKING_BYTES: usize = 40;
const THINKING_CHARS: usize = 600;
const TRACE: Size = Size { steps: 12, chars: 600 };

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
    /// The raw reply, where it shows its working or no prediction could be read from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
    /// What the model thought on its way to the reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thinking: Option<String>,
    /// If judges gave one, or the answer is partly right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// The labels or fields that are not right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub faults: Option<String>,
    /// What each judge had to say.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<String, String>,
    /// What an agent did on its way to the prediction.
    #[serde(default, skip_serializing_if = "Trace::is_empty")]
    pub trace: Trace,
    /// What the judges had to say of each of those steps.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub step_notes: BTreeMap<String, String>,
}

impl Sample {
    /// Whether it shows which of an agent's steps went wrong.
    pub fn is_traced(&self) -> bool {
        !self.trace.is_empty() || !self.step_notes.is_empty()
    }

    pub fn new(fields: &Fields, id: u32, row: &Row, cell: Option<&Cell>) -> Self {
        let unparsed = cell.filter(|cell| cell.grade == Grade::Unparsed);
        let is_graded = |cell: &&Cell| {
            !cell.scores.is_empty() || cell.credit.as_ref().is_some_and(|it| it.score.is_some())
        };
        let judged = cell.filter(is_graded);
        let noted = judged.iter().flat_map(|cell| &cell.scores).filter(|it| !it.notes.is_empty());
        let mut step_notes = BTreeMap::new();
        for (step, note) in judged.iter().flat_map(|cell| &cell.scores).flat_map(|it| &it.steps) {
            step_notes
                .entry(step.clone())
                .and_modify(|all| *all = format!("{all} {note}"))
                .or_insert_with(|| note.clone());
        }
        Self {
            step_notes,
            trace: cell.map(|cell| cell.trace.clone().cut(TRACE)).unwrap_or_default(),
            score: judged.and_then(Cell::score).map(|score| (score * 1e3).round() / 1e3),
            notes: noted.map(|it| (it.judge.clone(), it.notes.clone())).collect(),
            id,
            fields: only_fields(row, fields.inputs.iter().chain(&fields.analysis_only)),
            expected: expected(row, fields.expected.as_ref()),
            faults: cell
                .filter(|_| unparsed.is_none())
                .and_then(|cell| cell.credit.as_ref()?.remark()),
            predicted: cell.and_then(|cell| cell.decision.clone()),
            error: unparsed.and_then(|cell| cell.cause.clone()),
            reply: unparsed
                .and_then(|cell| cell.reply.clone())
                .or_else(|| working(cell?).map(Into::into)),
            thinking: cell
                .and_then(|cell| cell.reasoning.as_deref())
                .map(|it| clip(it, THINKING_CHARS)),
        }
    }
}

/// A cell's reply, if that shows how it came to its decision.
pub fn working(cell: &Cell) -> Option<&str> {
    let (reply, decision) = (cell.reply.as_deref()?, cell.decision.as_deref()?);
    let is_longer = cell.credit.is_none() && reply.len() > decision.len() + WORKING_BYTES;
    (is_longer || reply.contains("\"reasoning\"") && !decision.contains("\"reasoning\""))
        .then_some(reply)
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
    /// One label or field is wrong, missed or invented.
    Part {
        name: String,
        fault: String,
    },
    /// Wrong answers that have nothing else in common, as free text has not.
    Wrong,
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
        let faults = cell.credit.iter().flat_map(|credit| credit.faults());
        let parts = faults
            .map(|(name, fault)| Likeness::Part { name: label(Some(name)), fault: fault.into() });
        let alike = match (&sample.error, Vec::from_iter(parts.take(ROWS_A_CONFUSION))) {
            (Some(cause), _) => vec![Likeness::Unparsed { cause: cause.clone() }],
            (None, parts) if !parts.is_empty() => parts,
            _ if !is_wrong && !cell.scores.is_empty() => {
                vec![Likeness::Weakness { figure: weakest(cell) }]
            }
            _ if cell.class.is_none() => vec![Likeness::Wrong],
            _ => vec![Likeness::Confusion {
                expected: label(cell.class.as_deref()),
                predicted: label(sample.predicted.as_deref()),
            }],
        };
        for likeness in alike {
            let (count, samples) = self.alike.entry(likeness).or_default();
            *count += 1;
            keep_first(samples, sample.clone(), ROWS_A_CONFUSION);
        }
    }

    /// Where no two errors are the same mix-up, one bucket of them all shows more than five of one.
    fn pool_lone_confusions(&mut self) {
        let is_confusion = |likeness: &Likeness| matches!(likeness, Likeness::Confusion { .. });
        let counts =
            self.alike.iter().filter(|(likeness, _)| is_confusion(likeness)).map(|(_, it)| it.0);
        if counts.clone().count() > CONFUSIONS && counts.clone().all(|count| count == 1) {
            let lone: Vec<_> =
                self.alike.extract_if(.., |likeness, _| is_confusion(likeness)).collect();
            let (count, pooled) = self.alike.entry(Likeness::Wrong).or_default();
            for sample in lone.into_iter().flat_map(|(_, (_, samples))| samples) {
                *count += 1;
                keep_first(pooled, sample, ROWS_A_CONFUSION);
            }
        }
    }

    pub fn finish(mut self) -> Evidence {
        self.pool_lone_confusions();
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
    use serde_json::json;

    use super::*;
    use crate::testing::{cells, judged};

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
