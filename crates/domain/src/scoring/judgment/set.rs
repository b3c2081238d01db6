//! The answer is the expected labels, in any order.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{About, Classes, Rule, Ruling, Settings};
use crate::{
    dataset::items,
    model::reply::json_in,
    prompt::output::FieldType,
    scoring::{
        credit::{Credit, Matches},
        find::{bare, choice, stated},
    },
    text::{fold, shown},
};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};
use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Set;

impl Rule for Set {
    fn about() -> About {
        let summary = "It is the expected labels, in any order. The score is the F1 of its labels.";
        About {
            field_type: Some(FieldType::Array),
            is_literal: true,
            gives_partial_credit: true,
            ..About::new(summary)
        }
    }

    fn parse(_: &Settings) -> Result<Self, Invalid> {
        Ok(Self)
    }

    fn judge(&self, answer: &Value, expected: &Value, classes: &Classes) -> Result<Ruling, Flaw> {
        let wanted: BTreeSet<_> = labels(expected).map(|label| fold(&label)).collect();
        let known: BTreeSet<_> = classes.keys().chain(&wanted).map(String::as_str).collect();
        let known = Vec::from_iter(known);
        let class = |label: String| choice(&label, &known).map_or_else(|| bare(&label), Into::into);
        let given: BTreeSet<_> = given(answer, &known).into_iter().map(class).collect();

        let mut credit = Credit::default();
        for label in wanted.union(&given) {
            let matches = match (wanted.contains(label), given.contains(label)) {
                (true, true) => Matches::RIGHT,
                (true, false) => Matches::MISSED,
                (false, _) => Matches::INVENTED,
            };
            credit.labels.insert(label.clone(), matches);
        }
        let f1 =
            2.0 * wanted.intersection(&given).count() as f64 / (wanted.len() + given.len()) as f64;
        credit.score = Some(if wanted == given { 1.0 } else { f1 });
        let decision = Value::from_iter(
            given.iter().map(|label| classes.get(label).unwrap_or(label).as_str()),
        );
        Ok(Ruling {
            is_right: wanted == given,
            decision: Some(decision.to_string()),
            credit: Some(credit),
        })
    }

    fn ideal(&self, expected: &Value) -> Value {
        items(expected).into()
    }

    fn check_expected(&self, expected: &Value) -> Result<(), String> {
        match expected {
            Value::String(text) if text.contains([',', ';', '|']) => {
                Err("looks like several labels; set dataset.list_separator, or write it as a list"
                    .into())
            }
            _ if items(expected).iter().any(Value::is_object) => {
                Err("holds objects; use the judge \"fields\"".into())
            }
            _ => Ok(()),
        }
    }

    fn class(&self, _: &Value) -> Option<String> {
        None
    }

    fn describe(&self, language: Language) -> String {
        language
            .pick(
                "An answer is a list of labels, in any order. It scores their F1 against the \
                 expected ones, so a missed label and an added one both cost.",
                "答案是标签列表，顺序不限。得分是它与期望标签的 F1，漏掉或多给标签都会扣分。",
            )
            .into()
    }
}

/// A reply can go on for ever, and each item is compared with every class.
const MAX_GIVEN: usize = 1_000;

fn labels(list: &Value) -> impl Iterator<Item = String> {
    items(list).iter().map(|item| shown(item).into_owned()).filter(|label| !label.trim().is_empty())
}

/// The labels of a JSON list, or else those that a text has between commas or on its lines.
fn given(answer: &Value, known: &[&str]) -> Vec<String> {
    let Value::String(reply) = answer else { return labels(answer).take(MAX_GIVEN).collect() };
    if let Some(list) = json_in(reply).filter(Value::is_array) {
        return given(&list, known);
    }
    let known: BTreeSet<_> = known.iter().map(|label| bare(label)).collect();
    let is_known = |text: &str| known.contains(&bare(text));
    // What a reply states is one line, which may be only the first of a list.
    let goes_on = |line: &str| {
        let next = reply.rsplit_once(line).and_then(|(_, rest)| rest.lines().nth(1));
        line.starts_with(['-', '•']) || next.is_some_and(is_known)
    };
    let text = stated(reply).filter(|line| !goes_on(line)).unwrap_or(reply);
    // What stands before a colon introduces the list.
    let text = text
        .rsplit_once(':')
        .filter(|_| !known.iter().any(|it| it.contains(':')))
        .map_or(text, |(_, list)| list);
    if is_known(text) {
        return vec![text.into()];
    }
    let listed = |text: &str| -> Vec<String> {
        let pieces = text.split([',', ';', '|', '\n', '，', '、']).take(MAX_GIVEN);
        let pieces =
            pieces.map(|piece| piece.trim().trim_start_matches("- ").trim_start_matches('•'));
        let pieces = pieces.flat_map(|piece| match is_known(piece) {
            true => vec![piece],
            false => piece.trim_start_matches("and ").split(" and ").collect(),
        });
        let is_nothing = |piece: &str| {
            piece.is_empty() || piece.starts_with("none") || piece.starts_with("no label")
        };
        pieces
            .filter(|piece| is_known(piece) || !is_nothing(&bare(piece)))
            .map(Into::into)
            .collect()
    };
    // A paragraph that is all labels is the answer, and any other explains it.
    let mut lists = text.split("\n\n").take(10).map(listed);
    lists
        .find(|list| !list.is_empty() && list.iter().all(|label| is_known(label)))
        .unwrap_or_else(|| listed(text))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::scoring::{cell::Grade::*, judgment::tests::*};

    #[test]
    fn labels_count_in_any_order_and_any_form() {
        let (rule, expected) = (&json!({"judge": "set"}), json!(["billing", "urgent"]));
        for answer in [
            json!(["urgent", "Billing", "urgent"]),
            json!("```json\n[\"urgent\", \"billing\"]\n```"),
            json!("urgent, billing."),
            json!("The labels are:\n- **billing**\n- urgent"),
            json!("Answer: billing and urgent"),
            json!("Answer:\n* billing\n* urgent"),
            json!("Answer:\nbilling\nurgent"),
            json!("billing, urgent\n\nThey paid twice, today."),
        ] {
            assert_eq!(grade(rule, answer.clone(), expected.clone()), Correct, "{answer}");
        }
        assert_eq!(
            ["None.", "No labels apply."].map(|none| grade(rule, none, json!([]))),
            [Correct; 2]
        );
        let credit = graded(rule, json!(["billing", "login"]), expected).credit.unwrap();
        assert_eq!(
            (credit.score, credit.remark()),
            (Some(0.5), Some("login: invented; urgent: missed".into()))
        );
    }
}
