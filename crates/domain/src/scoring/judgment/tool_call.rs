//! The answer calls the expected functions, with the expected arguments.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::Fields;
use super::{About, Classes, Rule, Ruling, Settings};
use crate::{
    dataset::{chat, is_empty, items},
    model::{reply::json_in, tool},
    scoring::credit::{Credit, Matches},
    text::fold,
};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};
use serde_json::json;

/// The class of a row that expects the model to call nothing.
const NO_CALL: &str = "(no call)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall;

impl Rule for ToolCall {
    fn about() -> About {
        let summary = "It calls the expected functions, in any order, with their arguments if the \
                       row gives any.";
        About { takes_examples: false, ..About::new(summary) }
    }

    fn parse(_: &Settings) -> Result<Self, Invalid> {
        Ok(Self)
    }

    fn judge(&self, answer: &Value, expected: &Value, _: &Classes) -> Result<Ruling, Flaw> {
        // An agent has no tools of ours, and prints its calls as JSON.
        let printed = answer.as_str().and_then(json_in);
        let mut given = calls(printed.as_ref().unwrap_or(answer)).unwrap_or_default();
        if given.iter().any(|call| call["arguments"].is_string() && !is_empty(&call["arguments"])) {
            return Err(Flaw::NotJson);
        }
        let (decision, wanted) = (Value::from(given.clone()), calls(expected).unwrap_or_default());
        for call in &mut given {
            let mut namesakes = wanted.iter().filter(|other| other["name"] == call["name"]);
            if !namesakes.any(|other| other.get("arguments").is_some()) {
                *call = json!({"name": call["name"]});
            }
        }

        let mut credit = Credit::default();
        let [given_names, wanted_names] = [&given, &wanted].map(|calls| names(calls));
        for name in given_names.iter().chain(&wanted_names) {
            let [gives, wants] = [&given_names, &wanted_names]
                .map(|all| all.iter().filter(|it| *it == name).count() as u32);
            let right = gives.min(wants);
            credit.labels.insert(
                fold(name),
                Matches { right, wrong: 0, missed: wants - right, invented: gives - right },
            );
            if gives == wants && !credit.fields.contains_key(*name) {
                let arguments = |calls: &[Value]| {
                    Value::from_iter(
                        calls
                            .iter()
                            .filter(|call| call["name"] == *name)
                            .map(|call| call["arguments"].clone()),
                    )
                };
                Fields::default().compare(
                    name,
                    &arguments(&given),
                    &arguments(&wanted),
                    &mut credit.fields,
                );
            }
        }
        let is_right = credit.faults().next().is_none()
            && given_names.iter().all(|name| wanted_names.contains(name));
        Ok(Ruling { is_right, decision: Some(decision.to_string()), credit: Some(credit) })
    }

    fn ideal(&self, expected: &Value) -> Value {
        calls(expected).unwrap_or_default().into()
    }

    fn check_expected(&self, expected: &Value) -> Result<(), String> {
        let remedy = "is no call; give a function's name, {\"name\": …, \"arguments\": …}, a list \
                      of those, or [] for none";
        calls(expected).map(drop).ok_or(remedy.into())
    }

    fn class(&self, _: &Value) -> Option<String> {
        None
    }

    fn describe(&self, language: Language) -> String {
        language
            .pick(
                "An answer is right if it calls the expected functions and no others, with the \
                 expected arguments if any are given.",
                "答案恰好调用期望的函数，且参数（如有给出）与期望一致，即为正确。",
            )
            .into()
    }
}

/// `None` if some item is neither a call nor a function's name.
fn calls(value: &Value) -> Option<Vec<Value>> {
    let listed = tool::calls_in(value).unwrap_or(items(value));
    let call = |item: &Value| match item.as_str().map(str::trim) {
        Some(name) => (!name.contains(char::is_whitespace)).then(|| json!({"name": name})),
        None => chat::call(item),
    };
    listed
        .iter()
        .filter(|item| item.as_str().is_none_or(|name| fold(name) != "none"))
        .map(call)
        .collect()
}

fn names(calls: &[Value]) -> Vec<&str> {
    match calls {
        [] => vec![NO_CALL],
        calls => calls.iter().filter_map(|call| call["name"].as_str()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::scoring::{cell::Grade::*, judgment::tests::*};

    #[test]
    fn calls_are_judged_by_name_and_by_the_arguments_that_are_expected() {
        let rule = &json!({"judge": "tool_call"});
        let refund = |order: &str| json!({"name": "refund", "arguments": {"order": order}});
        let calling = |calls: &[serde_json::Value]| json!({"tool_calls": calls});
        let as_openai = json!([{"type": "function", "function": {"name": "refund", "arguments": "{\"order\": \"A1\"}"}}]);
        assert_eq!(grade(rule, calling(&[refund("A1")]), "refund"), Correct);
        assert_eq!(grade(rule, calling(&[refund("A1")]), as_openai.clone()), Correct);
        assert_eq!(
            grade(
                rule,
                calling(&[refund("A1"), refund("B2")]),
                json!([refund("B2"), refund("A1")])
            ),
            Correct
        );
        assert_eq!(grade(rule, json!({"tool_calls": [], "content": "Hello."}), "none"), Correct);

        let remark =
            |answer| graded(rule, answer, as_openai.clone()).credit.unwrap().remark().unwrap();
        assert_eq!(remark(calling(&[refund("B2")])), "refund: wrong; refund.order: wrong");
        assert_eq!(remark(calling(&[refund("A1"), refund("A1")])), "refund: invented");
        assert_eq!(
            grade(rule, calling(&[json!({"name": "refund", "arguments": "{\"order"})]), "refund"),
            Unparsed
        );
        let as_text = json!({"tool_calls": [], "content": refund("A1").to_string()});
        assert_eq!(grade(rule, as_text, as_openai.clone()), Incorrect);
    }
}
