//! The answer holds the expected one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Rule, Settings, folded};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contains;

impl Rule for Contains {
    fn about() -> About {
        About::new("It contains the expected answer, case aside.")
    }

    fn parse(_: &Settings) -> Result<Self, Invalid> {
        Ok(Self)
    }

    fn is_right(&self, answer: &Value, expected: Option<&Value>) -> Result<Option<bool>, Flaw> {
        Ok(expected.map(|expected| folded(answer).contains(&folded(expected))))
    }

    fn describe(&self, language: Language) -> String {
        match language {
            Language::English => {
                "An answer is right if it contains the expected value, in any letter case.".into()
            }
            Language::Chinese => "答案包含期望值即为正确，不区分大小写。".into(),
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
    fn the_expected_answer_must_be_within_the_given_one() {
        let rule = &Judgment::Contains(Contains);
        assert_eq!(grade(rule, json!("It is SPAM."), json!("spam")).0, Correct);
        assert_eq!(grade(rule, json!("sp"), json!("spam")).0, Incorrect);
    }
}
