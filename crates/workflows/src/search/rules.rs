//! Rules: single lines that are added to an instruction, each the answer to one small question.

use std::collections::BTreeMap;

use lathe_domain::{
    dataset::items,
    prompt::{Prompt, template::literal},
    text::{fold, shown},
};
use serde::{Deserialize, Serialize};

use super::{
    analysis::Brief,
    evidence::{Likeness, Sample},
};

const ROWS_A_CLASS: usize = 10;

/// What a rule is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// What this label covers.
    Label(String),
    Errors(Likeness),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub topic: Topic,
    /// As it stands in the prompt.
    pub line: String,
}

/// Write one sentence about these training rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inquiry {
    pub brief: Brief,
    pub hint: Option<String>,
    pub parent: Prompt,
    pub topic: Topic,
    pub rows: Vec<Sample>,
    /// For a confusion, rows that do have the label that was given wrongly.
    pub others: Vec<Sample>,
}

impl Rule {
    pub fn new(topic: Topic, sentence: &str) -> Self {
        let line = match &topic {
            Topic::Label(label) => format!("- {label}: {sentence}"),
            Topic::Errors(_) => format!("- {sentence}"),
        };
        Self { topic, line: literal(&line) }
    }

    /// The text without this rule's line, if it has that.
    pub fn cut_from(&self, text: &str) -> Option<String> {
        let kept = Vec::from_iter(text.split('\n').filter(|line| *line != self.line)).join("\n");
        (kept != text).then(|| kept.trim_start_matches('\n').into())
    }
}

/// The first few rows of some classes, by their folded names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ByClass(BTreeMap<String, Vec<Sample>>);

impl ByClass {
    pub fn wanting(classes: &[String]) -> Self {
        Self(classes.iter().map(|class| (fold(class), Vec::new())).collect())
    }

    pub fn push(&mut self, sample: Sample) {
        for label in sample.expected.iter().flat_map(items) {
            let rows =
                self.0.get_mut(&fold(&shown(label))).filter(|rows| rows.len() < ROWS_A_CLASS);
            rows.into_iter().for_each(|rows| rows.push(sample.clone()));
        }
    }

    pub fn of(&self, class: &str) -> Vec<Sample> {
        self.0.get(&fold(class)).cloned().unwrap_or_default()
    }
}
