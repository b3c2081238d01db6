//! The answer is a number near enough to the expected one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Classes, Rule, Ruling, Settings};
use crate::{
    dataset::items,
    prompt::output::FieldType,
    scoring::find::{final_number, marked_number},
    text::shown,
};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Numeric {
    tolerance: f64,
}

impl Rule for Numeric {
    fn about() -> About {
        let summary = "The number that it concludes with is within output.tolerance of the \
                       expected one. 1,200 is read as 1200.";
        About { keys: &["tolerance"], field_type: Some(FieldType::Number), ..About::new(summary) }
    }

    fn parse(settings: &Settings) -> Result<Self, Invalid> {
        Ok(Self { tolerance: settings.tolerance.unwrap_or(0.0) })
    }

    fn judge(&self, answer: &Value, expected: &Value, _: &Classes) -> Result<Ruling, Flaw> {
        let number = final_number(&shown(answer)).ok_or(Flaw::NotANumber)?;
        // The slack is for binary fractions: 1.1 - 1.0 is a little over 0.1.
        let is_near = |wanted: f64| {
            (number - wanted).abs() <= self.tolerance + 4.0 * f64::EPSILON * wanted.abs()
        };
        let is_right = items(expected).iter().filter_map(wanted).any(is_near);
        Ok(Ruling { is_right, decision: Some(number.to_string()), credit: None })
    }

    fn check_expected(&self, expected: &Value) -> Result<(), String> {
        let remedy = "is not one number; write it like 1234.5, or cut it out with output.pattern";
        items(expected).iter().try_for_each(|item| match wanted(item) {
            None => Err(remedy.into()),
            Some(number) if number.abs() >= 1e15 && self.tolerance == 0.0 => {
                Err("has too many digits to compare as a number; set output.tolerance, or use \
                     \"exact_match\""
                    .into())
            }
            Some(_) => Ok(()),
        })
    }

    fn class(&self, expected: &Value) -> Option<String> {
        Some(wanted(expected).filter(|_| !expected.is_array())?.to_string())
    }

    fn describe(&self, language: Language) -> String {
        let tolerance = self.tolerance;
        if tolerance == 0.0 {
            let english = "An answer is right if it concludes with the expected number.";
            return language.pick(english, "答案最终给出的数字与期望值相同即为正确。").into();
        }
        language.pick(
            format!(
                "An answer is right if the number that it concludes with is within {tolerance} of \
                 the expected one."
            ),
            format!("答案最终给出的数字与期望值相差不超过 {tolerance} 即为正确。"),
        )
    }
}

fn wanted(expected: &Value) -> Option<f64> {
    marked_number(&shown(expected))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::scoring::{cell::Grade::*, judgment::tests::*};

    #[test]
    fn numbers_are_compared_as_numbers() {
        let within = |tolerance: f64| json!({"judge": "numeric", "tolerance": tolerance});
        assert_eq!(grade(&within(0.0), "2.0", 2), Correct);
        assert_eq!(grade(&within(0.0), "17", "7"), Incorrect);
        assert_eq!(grade(&within(0.1), "About 1.1 kg", "1.0"), Correct);
        assert_eq!(grade(&within(0.1), "1.11", "1.0"), Incorrect);
        assert_eq!(grade(&within(0.0), "7 or 17", 7), Unparsed);
        assert_eq!(
            grade(&within(0.0), "2 * 9 = 18. So 18 eggs.", "2 bags of 9.\n#### 18"),
            Correct
        );
    }
}
