//! The answer is a number on the right side of a line. No expected answer is used.

use crate::{scoring::find::marked_number, text::shown};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Classes, Rule, Ruling, Settings, needs};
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

    fn judge(&self, answer: &Value, _: &Value, _: &Classes) -> Result<Ruling, Flaw> {
        let number = marked_number(&shown(answer)).ok_or(Flaw::NotANumber)?;
        Ok(self.operator.holds(number, self.threshold).into())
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

    use crate::scoring::{cell::Grade::*, judgment::tests::*};

    #[test]
    fn it_needs_a_number_and_no_expected_answer() {
        let at = |operator: &str, answer: &str| {
            grade(
                &json!({"judge": "threshold", "operator": operator, "threshold": 0.5}),
                answer,
                (),
            )
        };
        assert_eq!(
            ["gte", "gt", "lt", "lte", "eq"].map(|it| at(it, "0.5")),
            [Correct, Incorrect, Incorrect, Correct, Correct]
        );
        assert_eq!(
            [at("lt", "0.25"), at("lte", "0.6"), at("gte", "inf")],
            [Correct, Incorrect, Unparsed]
        );
    }
}
