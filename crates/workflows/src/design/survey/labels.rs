//! What a dataset's expected answers are like.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use lathe_domain::{
    dataset::{items, split::stratum},
    invalid::{listed, nearest},
    prompt::output::{FieldType, MAX_VALUES},
    scoring::judgment::{Classes, Judgment, Kind},
    text::{fold, shown},
};
use serde_json::Value;

use crate::design::shape::Shape;

/// What stands in a column of labels that have been withheld, or are still to come.
const PLACEHOLDERS: [&str; 9] =
    ["-1", "-1.0", "?", "nan", "null", "tbd", "todo", "unlabeled", "unlabelled"];

/// Takes the answers one by one. Each item of a list counts as a label.
#[derive(Default)]
pub struct Answers {
    /// By folded name. Stops growing just past [`MAX_VALUES`].
    pub(super) classes: BTreeMap<String, Class>,
    types: HashSet<FieldType>,
    shape: Shape,
    /// How many labels there have been.
    count: usize,
}

pub(super) struct Class {
    stratum: u32,
    pub spellings: Vec<(Value, u32)>,
}

pub struct Labels {
    /// One for each class, in its commonest spelling, unless there are too many.
    pub all: Option<Vec<Value>>,
    /// The classes that the optimizer may know of. Empty if the answers are free text.
    pub in_train: Vec<String>,
    pub are_classes: bool,
    /// The usual answer is that of several rows.
    pub repeat: bool,
    pub kind: FieldType,
    pub shape: Shape,
}

impl Answers {
    /// Returns the row's stratum, or `None` if it has none of the `wanted` classes.
    pub fn push(&mut self, answer: &Value, judgment: &Judgment, wanted: &[String]) -> Option<u32> {
        let answer = judgment.cut(answer);
        let labels = match judgment.kind() {
            Some(Kind::Equals) => vec![answer.clone()],
            Some(Kind::ToolCall) => {
                items(&judgment.ideal(&answer)).iter().map(|call| call["name"].clone()).collect()
            }
            _ => items(&answer).to_vec(),
        };
        let names: Vec<_> = labels.iter().map(|label| fold(&shown(label))).collect();
        if !wanted.is_empty() && !names.iter().any(|name| wanted.contains(name)) {
            return None;
        }
        self.types.insert(FieldType::of(&answer));
        if judgment.kind() != Some(Kind::ToolCall) && (answer.is_array() || answer.is_object()) {
            self.shape.add(&answer);
        }
        let first = stratum(names.iter().min().map_or("", String::as_str));
        for (name, label) in names.into_iter().zip(labels) {
            self.count += 1;
            if self.classes.len() <= MAX_VALUES {
                let stratum = stratum(&name);
                let class =
                    self.classes.entry(name).or_insert(Class { stratum, spellings: vec![] });
                let label = label.as_str().map_or_else(|| label.clone(), |text| text.trim().into());
                match class.spellings.iter_mut().find(|(spelling, _)| *spelling == label) {
                    Some((_, rows)) => *rows += 1,
                    None => class.spellings.push((label, 1)),
                }
            }
        }
        Some(first)
    }

    /// Answers that seldom repeat are free text, not classes.
    pub fn are_classes(&self) -> bool {
        !self.shape.has_objects() && (self.classes.len() <= 20 || self.repeat())
    }

    fn repeat(&self) -> bool {
        self.classes.len() <= MAX_VALUES && 2 * self.classes.len() <= self.count
    }

    /// The placeholder that every row has for its answer, if they all have one.
    pub fn placeholder(&self) -> Option<&String> {
        let only = self.classes.keys().next().filter(|_| self.classes.len() == 1);
        only.filter(|name| PLACEHOLDERS.contains(&name.as_str()))
    }

    /// `in_train` has the strata of the training rows. A row with several labels is in the stratum
    /// of only one, so there a label that is common enough to be in train is taken to be.
    pub fn labels(&self, in_train: &HashSet<u32>) -> Labels {
        let spelling = |class: &Class| {
            let commonest = class.spellings.iter().rev().max_by_key(|(_, rows)| *rows);
            commonest.map(|(spelling, _)| spelling.clone())
        };
        let is_common = |class: &Class| {
            self.shape.is_list() && class.spellings.iter().any(|(_, rows)| *rows > 2)
        };
        let known = self
            .classes
            .values()
            .filter(|class| in_train.contains(&class.stratum) || is_common(class));
        let known = known.filter(|_| self.are_classes()).filter_map(spelling);
        Labels {
            all: (self.classes.len() <= MAX_VALUES)
                .then(|| self.classes.values().filter_map(spelling).collect()),
            in_train: known.map(|it| shown(&it).into_owned()).collect(),
            are_classes: self.are_classes(),
            repeat: self.repeat(),
            kind: match Vec::from_iter(&self.types)[..] {
                [only] => *only,
                _ => FieldType::String,
            },
            shape: self.shape.clone(),
        }
    }
}

impl Class {
    /// `1` and `"1"` are one spelling.
    pub fn spelled(&self) -> Vec<String> {
        let distinct: BTreeSet<_> = self.spellings.iter().map(|(it, _)| shown(it)).collect();
        distinct.into_iter().map(Into::into).collect()
    }
}

impl Labels {
    /// For scoring: the rows' classes, and any other answer that the job allows.
    pub fn classes(&self, allowed: &[Value]) -> Classes {
        let all = self.all.iter().flatten().filter(|_| self.are_classes).chain(allowed);
        all.map(|label| (fold(&shown(label)), shown(label).into_owned())).collect()
    }

    /// Refuses a class that no row has.
    pub fn check(&self, class: &str) -> Result<(), String> {
        let Some(all) = &self.all else {
            return Err(format!("there are over {MAX_VALUES} classes; use an overall goal"));
        };
        let names: Vec<_> = all.iter().map(|label| fold(&shown(label))).collect();
        match nearest(class, names.iter().map(String::as_str)) {
            Some(near) if near == class => Ok(()),
            Some(near) => {
                Err(format!("no row has the class \"{class}\"; did you mean \"{near}\"?"))
            }
            None => Err("the rows have no classes; use an overall goal".into()),
        }
    }

    pub fn no_such_field(&self, path: &str) -> String {
        match &self.shape.paths()[..] {
            [] => {
                "the expected answers are not objects, so they have no fields; remove this".into()
            }
            paths => {
                format!("no expected answer has the field \"{path}\"; use one of {}", listed(paths))
            }
        }
    }
}
