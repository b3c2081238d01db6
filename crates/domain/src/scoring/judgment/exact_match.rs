//! The answer is the expected one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Rule, Settings, folded};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExactMatch;

impl Rule for ExactMatch {
    fn about() -> About {
        About {
            is_literal: true,
            ..About::new("It equals the expected answer, case and surrounding space aside.")
        }
    }

    fn parse(_: &Settings) -> Result<Self, Invalid> {
        Ok(Self)
    }

    fn is_right(&self, answer: &Value, expected: Option<&Value>) -> Result<Option<bool>, Flaw> {
        Ok(expected.map(|expected| folded(answer) == folded(expected)))
    }

    fn describe(&self, language: Language) -> String {
        match language { Language::English => "An answer is right if it equals the expected value, letter case and surrounding space aside.".into(), Language::Chinese => "答案与期望值相同即为正确，不计大小写和首尾空白。".into(), }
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
    fn case_and_surrounding_space_do_not_count() {
        let rule = &Judgment::ExactMatch(ExactMatch);
        assert_eq!(grade(rule, json!(" Spam "), json!("spam")).0, Correct);
        assert_eq!(grade(rule, json!(7), json!("7")).0, Correct);
        assert_eq!(grade(rule, json!("spam!"), json!("spam")).0, Incorrect);
    }
}
