//! The answer is a number on the right side of a line. No expected answer is used.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Rule, Settings, folded, needs};
use crate::{
    invalid::Invalid,
    model::reply::Flaw,
    prompt::{Language, output::FieldType},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Threshold {
    operator: Operator,
    threshold: f64,
}

impl Rule for Threshold {
    fn about() -> About {
        let summary = "It is a number on the right side of output.threshold.";
        About {
            keys: &["threshold", "operator"],
            field_type: Some(FieldType::Number),
            ..About::new(summary)
        }
    }

    fn parse(settings: &Settings) -> Result<Self, Invalid> {
        let threshold = settings.threshold.filter(|line| line.is_finite());
        Ok(Self {
            operator: settings.operator.unwrap_or(Operator::Gte),
            threshold: threshold.ok_or_else(|| needs("a number in output.threshold"))?,
        })
    }

    fn is_right(&self, answer: &Value, _: Option<&Value>) -> Result<Option<bool>, Flaw> {
        let number = folded(answer).parse().ok().filter(|number: &f64| number.is_finite());
        Ok(Some(self.operator.holds(number.ok_or(Flaw::NotANumber)?, self.threshold)))
    }

    fn describe(&self, language: Language) -> String {
        match language {
            Language::English => format!(
                "An answer is right if it is a number that is {} {:?}.",
                self.operator, self.threshold
            ),
            Language::Chinese => {
                format!("答案是数字且满足 {} {:?} 即为正确。", self.operator, self.threshold)
            }
        }
    }

    fn uses_expected(&self) -> bool {
        false
    }
}

crate::words! {
    pub enum Operator {
        Gt = "gt",
        Gte = "gte",
        Lt = "lt",
        Lte = "lte",
        Eq = "eq",
    }
}

impl Operator {
    pub fn holds(self, left: f64, right: f64) -> bool {
        match self {
            Self::Gt => left > right,
            Self::Gte => left >= right,
            Self::Lt => left < right,
            Self::Lte => left <= right,
            Self::Eq => left == right,
        }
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
    fn it_needs_a_number_and_no_expected_answer() {
        let at = |operator, answer| {
            grade(&Judgment::Threshold(Threshold { operator, threshold: 0.5 }), answer, Value::Null)
        };
        assert_eq!(at(Operator::Gte, json!(0.5)).0, Correct);
        assert_eq!(at(Operator::Gt, json!(0.5)).0, Incorrect);
        assert_eq!(at(Operator::Lt, json!("0.25")).0, Correct);
        assert_eq!(at(Operator::Lte, json!(0.6)).0, Incorrect);
        assert_eq!(at(Operator::Eq, json!(0.5)).0, Correct);
        assert_eq!(at(Operator::Gte, json!("inf")), (Unparsed, Some(Flaw::NotANumber)));
    }
}
