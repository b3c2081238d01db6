//! The answer is the expected JSON value.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Classes, Rule, Ruling, Settings};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};
use crate::{model::reply::json_in, text::composed};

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

    /// A plain reply and a table's cell are always text, so text beside another type is parsed.
    fn judge(&self, answer: &Value, expected: &Value, _: &Classes) -> Result<Ruling, Flaw> {
        let parsed = |text: &str| text.parse().ok().or_else(|| json_in(text)).unwrap_or_default();
        let is_right = match (answer, expected) {
            (Value::String(answer), Value::String(expected)) => {
                composed(answer.trim()) == composed(expected.trim())
            }
            (Value::String(text), typed) | (typed, Value::String(text)) => {
                equal(&parsed(text), typed)
            }
            _ => equal(answer, expected),
        };
        Ok(is_right.into())
    }

    fn ideal(&self, expected: &Value) -> Value {
        expected.clone()
    }

    fn class(&self, expected: &Value) -> Option<String> {
        Some(crate::text::fold(&crate::text::shown(expected)))
    }

    fn describe(&self, language: Language) -> String {
        language
            .pick(
                "An answer is right only if it is exactly the expected JSON value.",
                "答案必须与期望的 JSON 值完全相同才算正确。",
            )
            .into()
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

    use crate::scoring::{cell::Grade::*, judgment::tests::*};

    #[test]
    fn it_is_deep_ordered_and_unfolded() {
        let rule = &json!({"judge": "equals"});
        assert_eq!(
            grade(rule, json!({"a": [1, 2.0], "b": "x"}), json!({"b": "x", "a": [1, 2]})),
            Correct
        );
        assert_eq!(grade(rule, "Spam", "spam"), Incorrect);
        assert_eq!(grade(rule, json!([2, 1]), json!([1, 2])), Incorrect);
        assert_eq!([grade(rule, 7, "7"), grade(rule, "[1, 2]", json!([1, 2]))], [Correct; 2]);
    }
}
