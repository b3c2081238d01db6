//! Outputs that the rows have already, and what people made of them.
//!
//! With people's grades, it is the judges that are measured: a row is right if the judge comes to the
//! verdict that people did. Verdicts are compared and not numbers, since a pass or a preference is what
//! a judge is used for, and no two graders share a scale.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    dataset::{Row, field},
    model::reply::Reply,
    scoring::goal::TIE,
    text::{clip, fold, shown},
};

/// The dimensions of a judge's agreement.
pub const WITH_PEOPLE: &str = "with_people";
pub const WITH_ITSELF: &str = "with_itself";

const PASS: &str = "pass";
const FAIL: &str = "fail";
const NEITHER: &str = "tie";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outputs {
    /// One, or a pair that people chose between.
    pub columns: Vec<String>,
    /// The column with people's verdict.
    pub grade: Option<String>,
    pub passing_grade: Option<f64>,
    /// Each judge is asked a second time, to see whether it agrees with itself.
    pub asks_twice: bool,
}

impl Outputs {
    /// The columns that a judge must not be shown as part of the row.
    pub fn all_columns(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().chain(&self.grade)
    }

    pub fn texts(&self, row: &Row) -> Vec<String> {
        let text = |column: &String| {
            field(row, column).filter(|it| !it.is_null()).map(|it| shown(&it).into_owned())
        };
        self.columns.iter().map(|column| text(column).unwrap_or_default()).collect()
    }

    /// What stands for a model's reply.
    pub fn reply(&self, row: &Row) -> Reply {
        let text = match &self.texts(row)[..] {
            [only] => only.clone(),
            pair => {
                Value::from_iter(self.columns.iter().cloned().zip(pair.iter().cloned())).to_string()
            }
        };
        Reply { text, ..Reply::default() }
    }

    /// The calls that each judge makes for a cell.
    pub fn askings(&self) -> u32 {
        self.columns.len() as u32 * if self.asks_twice { 2 } else { 1 }
    }

    /// "pass" or "fail"; for a pair, the better one's column or "tie".
    pub fn peoples_verdict(&self, row: &Row) -> Result<String, String> {
        let given =
            self.grade.as_ref().and_then(|column| field(row, column)).filter(|it| !it.is_null());
        let given = given
            .map(|it| fold(&shown(&it)))
            .filter(|it| !it.is_empty())
            .ok_or("has no grade; give it one, or remove the row")?;
        let refuse =
            |remedy: &str| Err(format!("has the grade \"{}\"; {remedy}", clip(&given, 40)));
        if let [first, second] = &self.columns[..] {
            return match given.as_str() {
                name if name == fold(first) => Ok(fold(first)),
                name if name == fold(second) => Ok(fold(second)),
                "a" | "first" => Ok(fold(first)),
                "b" | "second" => Ok(fold(second)),
                "tie" | "equal" | "both" | "neither" => Ok(NEITHER.into()),
                _ => refuse(&format!(
                    "give the better output as \"{first}\" or \"{second}\", or \"tie\""
                )),
            };
        }
        let number = given.replace(',', ".").parse::<f64>().ok().filter(|it| it.is_finite());
        let passes = match (given.as_str(), number, self.passing_grade) {
            (_, Some(number), Some(least)) => number >= least,
            ("pass" | "yes" | "true" | "good", ..) | (_, Some(1.0), _) => true,
            ("fail" | "no" | "false" | "bad", ..) | (_, Some(0.0), _) => false,
            (_, Some(_), None) => {
                return refuse("set dataset.passing_grade to the lowest that is good enough");
            }
            _ => return refuse("give a number, or \"pass\" or \"fail\""),
        };
        Ok(if passes { PASS } else { FAIL }.into())
    }

    /// The same from a judge's score for each output.
    pub fn judges_verdict(&self, scores: &[f64], pass_at: f64) -> String {
        match *scores {
            [first, second] if (first - second).abs() < TIE => NEITHER.into(),
            [first, second] => {
                fold(&self.columns[usize::from(first.total_cmp(&second) == Ordering::Less)])
            }
            _ => if scores.iter().all(|&score| score >= pass_at) { PASS } else { FAIL }.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(
        columns: &[&str],
        passing_grade: Option<f64>,
        grade: Value,
    ) -> Result<String, String> {
        let columns = columns.iter().map(|&it| it.into()).collect();
        let outputs =
            Outputs { columns, grade: Some("grade".into()), passing_grade, asks_twice: false };
        outputs.peoples_verdict(&Row::from_iter([("grade".into(), grade)]))
    }

    #[test]
    fn grades_are_read_as_people_write_them() {
        for (grade, least, expected) in [
            (json!(" Yes"), None, PASS),
            (json!(false), None, FAIL),
            (json!("1.0"), None, PASS),
            (json!(1), Some(4.0), FAIL),
            (json!("4,5"), Some(4.0), PASS),
        ] {
            assert_eq!(verdict(&["reply"], least, grade).unwrap(), expected);
        }
        assert!(verdict(&["reply"], None, json!(4)).unwrap_err().contains("passing_grade"));
        assert!(verdict(&["reply"], None, json!("")).unwrap_err().contains("no grade"));
    }

    #[test]
    fn a_columns_name_comes_before_its_place() {
        assert_eq!(verdict(&["b", "a"], None, json!("A")).unwrap(), "a");
        assert_eq!(verdict(&["old", "new"], None, json!("B")).unwrap(), "new");
        // Some files count the two from 0, and some from 1.
        assert!(verdict(&["old", "new"], None, json!(1)).is_err());
    }
}
