//! How an experiment turns rows into cells, whichever version it measures.

pub mod cell;
pub mod credit;
pub mod find;
pub mod goal;
pub mod judge;
pub mod judgment;
pub mod metrics;
pub mod outputs;
pub mod pattern;
pub mod same;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::{
    judgment::{Classes, Graded, Judgment},
    outputs::Outputs,
};
use crate::{
    dataset::{Expected, Row, expected, key},
    digest::Digest,
    model::reply::Flaw,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scoring {
    pub judgment: Judgment,
    pub expected: Option<Expected>,
    /// Empty if the answers are free text.
    #[serde(default, skip_serializing_if = "Classes::is_empty")]
    pub classes: Classes,
    /// What an agent is given of a row.
    pub inputs: Vec<String>,
    /// What only judges are given, beside the expected answer.
    pub analysis_only: Vec<String>,
    /// Rows that agree in these share their cells' seeds.
    pub seed_group: Vec<String>,
    pub seed: u64,
    pub repetitions: u32,
    /// How many judges may be called for each cell.
    pub judges: u32,
    pub abort_on_error: bool,
    /// Set if the rows have their outputs already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Outputs>,
}

impl Default for Scoring {
    fn default() -> Self {
        Self {
            judgment: Judgment::default(),
            expected: None,
            classes: Classes::new(),
            inputs: Vec::new(),
            analysis_only: Vec::new(),
            seed_group: Vec::new(),
            seed: 0,
            repetitions: 1,
            judges: 0,
            abort_on_error: false,
            outputs: None,
        }
    }
}

impl Scoring {
    /// The fields of a row that scoring it may need.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.inputs
            .iter()
            .chain(&self.analysis_only)
            .chain(&self.seed_group)
            .chain(self.outputs.iter().flat_map(Outputs::all_columns))
            .chain(self.expected.iter().flat_map(|expected| &expected.paths))
    }

    /// Scores an answer to a row by the built-in judgment.
    pub fn grade(&self, row: &Row, answer: Result<Value, Flaw>) -> Graded {
        let answer = answer.map(|answer| self.parted(answer));
        self.judgment.grade(answer, self.expected(row).as_ref(), &self.classes)
    }

    /// The same by a label that comes from no file, such as a caller's feedback.
    pub fn grade_by_label(&self, label: &Value, answer: &Value) -> Graded {
        let [label, answer] = [label, answer].map(|it| self.parted(it.clone()));
        self.judgment.grade(Ok(answer), Some(&label), &self.classes)
    }

    /// Where the file writes a list as "4,27", a reply may too.
    fn parted(&self, answer: Value) -> Value {
        let text = answer.as_str().filter(|text| !text.contains(['[', '{', '\n', ':']));
        let list = self.expected.as_ref().zip(text).and_then(|(it, text)| it.split(text));
        list.filter(|list| list.get(1).is_some()).unwrap_or(answer)
    }

    pub fn expected(&self, row: &Row) -> Option<Value> {
        expected(row, self.expected.as_ref())
    }

    /// The most calls that so many rows take, retries aside.
    pub fn calls(&self, rows: u32) -> u64 {
        u64::from(rows) * u64::from(self.repetitions) * u64::from(self.calls_a_cell())
    }

    pub fn calls_a_cell(&self) -> u32 {
        self.outputs.as_ref().map_or(1 + self.judges, |outputs| self.judges * outputs.askings())
    }

    /// Set if it is the judges that are measured, against people's grades.
    pub fn graded_outputs(&self) -> Option<&Outputs> {
        self.outputs.as_ref().filter(|outputs| outputs.grade.is_some())
    }

    /// The same for every version, so that they meet the same luck. It follows the row's content
    /// and not its place, so editing a dataset keeps the other rows' cells. It fits any language's
    /// integers.
    pub fn cell_seed(&self, row: &Row, repetition: u32) -> u32 {
        (Digest::of(&(self.seed, key(row, &self.seed_group), repetition)).number() >> 33) as u32
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_label_and_its_answer_are_parted_as_the_files_lists_are() {
        let expected = Expected { list_separator: Some(",".into()), .."tags".into() };
        let scoring = Scoring {
            expected: Some(expected),
            judgment: judgment::Kind::Equals.parse(&Default::default()).unwrap(),
            ..Scoring::default()
        };
        for label in [json!(["billing", "urgent"]), json!("billing,urgent")] {
            assert_eq!(scoring.grade_by_label(&label, &json!("billing,urgent")).score(), Some(1.0));
        }
        assert_eq!(scoring.grade_by_label(&json!("a,b"), &json!("a,c")).score(), Some(0.0));
    }
}
