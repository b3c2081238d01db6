//! The answer is the expected JSON value.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Rule, Settings};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Equals;

impl Rule for Equals {
    fn about() -> About {
        About {
            is_literal: true,
            ..About::new("It is the same JSON value as the expected answer.")
        }
    }

    fn parse(_: &Settings) -> Result<Self, Invalid> {
        Ok(Self)
    }

    fn is_right(&self, answer: &Value, expected: Option<&Value>) -> Result<Option<bool>, Flaw> {
        Ok(expected.map(|expected| equal(answer, expected)))
    }

    fn describe(&self, language: Language) -> String {
        match language {
            Language::English => {
                "An answer is right only if it is exactly the expected JSON value.".into()
            }
            Language::Chinese => "答案必须与期望的 JSON 值完全相同才算正确。".into(),
        }
    }
}

/// JSON has one kind of number, so `2` equals `2.0`.
fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => a == b,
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
    fn it_is_deep_and_unfolded() {
        let rule = &Judgment::Equals(Equals);
        let (a, b) = (json!({"a": [1, 2.0], "b": "x"}), json!({"b": "x", "a": [1, 2]}));
        assert_eq!(grade(rule, a, b).0, Correct);
        assert_eq!(grade(rule, json!("Spam"), json!("spam")).0, Incorrect);
        assert_eq!(grade(rule, json!(7), json!("7")).0, Incorrect);
    }
}
