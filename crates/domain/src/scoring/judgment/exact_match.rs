//! The answer is the expected one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Classes, Rule, Ruling, Settings};
use super::{fields::Fields, set::Set, tool_call::ToolCall};
use crate::{
    dataset::{items, literal},
    model::tool,
    scoring::{
        find::{choice, stated},
        same::are_same,
    },
    text::{fold, shown},
};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExactMatch;

impl Rule for ExactMatch {
    fn about() -> About {
        let summary = "It is the expected answer, case, emphasis and a full stop aside, or a \
                       reply that concludes with it. An expected list means any of its items.";
        About { is_literal: true, ..About::new(summary) }
    }

    fn parse(_: &Settings) -> Result<Self, Invalid> {
        Ok(Self)
    }

    /// This is the rule of a job that names none, so it hands on what is no single value.
    fn judge(&self, answer: &Value, expected: &Value, classes: &Classes) -> Result<Ruling, Flaw> {
        let is_list = || {
            answer.is_array()
                || answer.as_str().and_then(literal::parse).is_some_and(|it| it.is_array())
        };
        if tool::calls_in(answer).is_some() {
            ToolCall.judge(answer, expected, classes)
        } else if items(expected).iter().any(Value::is_object) {
            Fields::default().judge(answer, expected, classes)
        } else if expected.is_array() && is_list() {
            Set.judge(answer, expected, classes)
        } else {
            Ok(compare(&shown(answer), items(expected), classes))
        }
    }

    fn ideal(&self, expected: &Value) -> Value {
        items(expected).first().filter(|first| !first.is_object()).unwrap_or(expected).clone()
    }

    fn describe(&self, language: Language) -> String {
        language
            .pick(
                "An answer is right if it is the expected value, or any one of an expected list. \
                 Letter case, emphasis and a full stop do not count.",
                "答案与期望值相同（期望值是列表时，与其中任一项相同）即为正确，不计大小写、\
                 强调符号和句号。",
            )
            .into()
    }
}

/// The reply is first read as one of all the task's answers, so that it cannot be right for two.
pub(super) fn compare(reply: &str, accepted: &[Value], classes: &Classes) -> Ruling {
    let (folded, spelled) = (fold(reply), Vec::from_iter(accepted.iter().map(shown)));
    let is_accepted = |folded: &str| spelled.iter().any(|answer| fold(answer) == folded);
    if is_accepted(&folded) || classes.contains_key(&folded) {
        return is_accepted(&folded).into();
    }
    let unknown = spelled
        .iter()
        .map(|it| &**it)
        .filter(|it| !it.is_empty() && !classes.contains_key(&fold(it)));
    let options: Vec<_> = classes.values().map(String::as_str).chain(unknown).collect();
    let (is_right, decision) = match choice(reply, &options) {
        Some(option) => (is_accepted(&fold(option)), option),
        None => {
            let decision = stated(reply).unwrap_or(reply);
            (accepted.iter().any(|answer| are_same(&decision.into(), answer)), decision)
        }
    };
    Ruling { is_right, decision: Some(decision.into()), credit: None }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::scoring::{cell::Grade::*, judgment::tests::*};

    #[test]
    fn a_right_answer_is_right_however_it_is_written() {
        let rule = &json!({"judge": "exact_match"});
        for (answer, expected) in [
            (json!(" Spam "), json!("spam")),
            (json!("Yes."), json!("yes")),
            (json!("\u{200b}Pass"), json!("pass")),
            (json!("café"), json!("cafe\u{301}")),
            (json!(7), json!("7")),
            (json!("1"), json!(1.0)),
            (json!("Oslo"), json!(["Oslo", "Oslo, Norway"])),
            (json!("[\"b\", \"a\"]"), json!(["a", "b"])),
            (json!("{\"age\": 3, \"name\": \"P\"}"), json!({"name": "P", "age": 3})),
            (json!({"tool_calls": [{"name": "refund", "arguments": {}}]}), json!("refund")),
        ] {
            assert_eq!(grade(rule, answer.clone(), expected), Correct, "{answer}");
        }
        for (answer, expected) in [("**B**", "A"), ("C", "C++"), ("unsafe", "safe"), ("-1", "1")] {
            assert_eq!(grade(rule, answer, expected), Incorrect, "{answer}");
        }
    }
}
