//! The answer holds one number, near enough to the expected one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Rule, Settings, folded};
use crate::{
    invalid::Invalid,
    model::reply::Flaw,
    prompt::{Language, output::FieldType},
    scoring::number::sole_number,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Numeric {
    tolerance: f64,
}

impl Rule for Numeric {
    fn about() -> About {
        let summary = "It holds one number, within output.tolerance of the expected one. 1,200 is read as 1200.";
        About { keys: &["tolerance"], field_type: Some(FieldType::Number), ..About::new(summary) }
    }

    fn parse(settings: &Settings) -> Result<Self, Invalid> {
        Ok(Self { tolerance: settings.tolerance.unwrap_or(0.0) })
    }

    fn is_right(&self, answer: &Value, expected: Option<&Value>) -> Result<Option<bool>, Flaw> {
        let number = sole_number(&folded(answer)).ok_or(Flaw::NotANumber)?;
        // The slack is for binary fractions: 1.1 - 1.0 is a little over 0.1.
        let is_near = |wanted: f64| {
            (number - wanted).abs() <= self.tolerance + 4.0 * f64::EPSILON * wanted.abs()
        };
        Ok(expected.and_then(|expected| sole_number(&folded(expected))).map(is_near))
    }

    fn describe(&self, language: Language) -> String {
        match language {
            Language::English => format!(
                "An answer is right if it holds exactly one number, within {:?} of the expected one.",
                self.tolerance
            ),
            Language::Chinese => {
                format!("答案中恰有一个数字，且与期望值相差不超过 {:?} 即为正确。", self.tolerance)
            }
        }
    }

    fn check_expected(&self, expected: &str) -> Result<(), &'static str> {
        sole_number(expected).map(drop).ok_or("is not one number; write it like 1234.5")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scoring::{
        cell::Grade::*,
        judgment::{Judgment, tests::grade},
    };

    #[test]
    fn numbers_are_compared_as_numbers() {
        let within = |tolerance, answer: &str, expected| {
            grade(&Judgment::Numeric(Numeric { tolerance }), json!(answer), expected)
        };
        assert_eq!(within(0.0, "2.0", json!(2)).0, Correct);
        assert_eq!(within(0.0, "17", json!("7")).0, Incorrect);
        assert_eq!(within(0.1, "About 1.1 kg", json!("1.0")).0, Correct);
        assert_eq!(within(0.1, "1.11", json!("1.0")).0, Incorrect);
        assert_eq!(within(0.0, "7 or 17", json!(7)), (Unparsed, Some(Flaw::NotANumber)));
    }
}
