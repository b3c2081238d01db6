//! Labels: what somebody has said of a request, or of a dataset's row. They are stored apart from
//! both. All are kept, and the latest stands.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::{
    dataset::{Row, is_empty, items, key},
    digest::Digest,
    invalid::{Invalid, listed},
    scoring::{Scoring, judgment::Kind},
    text::{clip, fold, shown},
    version::Version,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    /// Makes a label that is delivered twice count once.
    pub id: Uuid,
    /// A request's id, or a row's [place](RowLabel::subject).
    pub subject: Uuid,
    pub judged: Judged,
    pub source: Source,
    pub row: Option<RowLabel>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Judged {
    Expected(Value),
    /// From 0 to 1, of the answer that the caller got.
    Score(f64),
}

crate::words! {
    /// How its subject came to be labelled, which decides what the label can prove.
    pub enum Source {
        /// Drawn at random, and labelled with no model's answer in sight.
        Random = "random",
        /// Chosen for what models made of it.
        Disputed = "disputed",
        Feedback = "feedback",
    }
}

/// Which value of which row a label takes the place of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowLabel {
    /// The columns that the row is known by, in any file.
    pub columns: Vec<String>,
    /// A digest of what the file had, since a label outlasts its dataset. Once the file has anything
    /// else, that stands.
    pub replaces: Option<u64>,
}

/// What a subject's labels come to.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub expected: Value,
    /// It was drawn at random, and so may select and test.
    pub is_fair: bool,
    /// The label was changed by somebody who had seen a model's answer.
    pub is_revised: bool,
}

impl RowLabel {
    pub fn subject(columns: &[String], row: &Row) -> Uuid {
        Digest::of(&(columns, key(row, columns))).uuid()
    }

    pub fn digest(answer: &Value) -> u64 {
        Digest::of(&fold(&shown(answer))).number()
    }
}

impl Standing {
    /// `labels` are one subject's, the oldest first.
    pub fn of<'a>(labels: impl IntoIterator<Item = &'a Label>) -> Option<Self> {
        let mut standing: Option<Self> = None;
        for label in labels {
            let Judged::Expected(expected) = &label.judged else { continue };
            let is_blind = label.source == Source::Random;
            let before = standing.as_ref().map(|it| RowLabel::digest(&it.expected));
            let before = before.or(label.row.as_ref().and_then(|row| row.replaces));
            let is_same = before.map(|it| it == RowLabel::digest(expected));
            let is_revised = !is_blind
                && (is_same == Some(false) || standing.as_ref().is_some_and(|it| it.is_revised));
            let is_fair = is_blind || standing.is_some_and(|it| it.is_fair);
            standing = Some(Self { expected: expected.clone(), is_fair, is_revised });
        }
        standing
    }
}

impl Judged {
    /// `versions` are those that may have answered. An allowed value gets its usual spelling.
    pub fn new<'a>(
        expected: Option<Value>,
        score: Option<f64>,
        versions: impl IntoIterator<Item = &'a Version>,
    ) -> Result<Self, Invalid> {
        let expected = match (expected.filter(|it| !is_empty(it)), score) {
            (Some(expected), None) => expected,
            (None, Some(score @ 0.0..=1.0)) => return Ok(Self::Score(score)),
            (None, Some(_)) => return Err(Invalid::new("score", "give a number from 0 to 1")),
            (None, None) => {
                return Err(Invalid::new("expected", "give the right answer here, or a score"));
            }
            _ => return Err(Invalid::new("expected", "give this or score, and not both")),
        };
        let lists =
            versions.into_iter().map(|version| Some(version.choices()).filter(|it| !it.is_empty()));
        let Some(allowed) = lists.collect::<Option<Vec<_>>>().map(|lists| lists.concat()) else {
            return Ok(Self::Expected(expected));
        };
        let spelled = |item: &Value| match allowed.iter().find(|it| fold(it) == fold(&shown(item)))
        {
            Some(usual) => Ok(if item.is_string() { usual.as_str().into() } else { item.clone() }),
            None => Err(Invalid::new(
                "expected",
                format!("\"{}\" is not one of {}", clip(&shown(item), 60), listed(&allowed)),
            )),
        };
        let spelled = items(&expected).iter().map(spelled).collect::<Result<Vec<_>, _>>()?;
        Ok(Self::Expected(if expected.is_array() {
            spelled.into()
        } else {
            spelled.into_iter().next().unwrap_or_default()
        }))
    }
}

impl Version {
    /// The answers that are allowed, or nothing if any text is.
    pub fn choices(&self) -> Vec<String> {
        let field = self.prompt.output.as_ref().and_then(|schema| schema.judged_field());
        match field.filter(|field| !field.values.is_empty()) {
            Some(field) => field.values.iter().map(|value| shown(value).into_owned()).collect(),
            None => {
                let takes_classes = |it: &&Scoring| {
                    matches!(
                        it.judgment.kind(),
                        Some(Kind::ExactMatch | Kind::EnumMatch | Kind::Set)
                    )
                };
                let scoring = self.measurement.iter().map(|it| &it.scoring).filter(takes_classes);
                scoring.flat_map(|it| it.classes.values().cloned()).collect()
            }
        }
    }
}
