//! The answer is an object, or a list of them, with the expected value in each field.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Judgment;
use super::{About, Classes, Rule, Ruling, Settings};
use crate::{
    dataset::{Row, is_empty, items},
    model::reply::json_in,
    prompt::output::FieldType,
    scoring::{
        credit::{Credit, Matches},
        same::are_same,
    },
};
use crate::{invalid::Invalid, model::reply::Flaw, prompt::Language};
use pathfinding::{kuhn_munkres::kuhn_munkres, matrix::Matrix};
use std::collections::BTreeMap;

/// Pairing two lists takes time in the cube of their length.
const MAX_ITEMS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fields {
    /// By path. Any other field is compared by [`are_same`].
    #[serde(rename = "fields")]
    pub(super) rules: BTreeMap<String, Judgment>,
    pub(super) ignored: Vec<String>,
}

impl Rule for Fields {
    fn about() -> About {
        let summary =
            "Each field has its expected value. The score is the share of the fields that do.";
        About {
            keys: &["fields"],
            field_type: Some(FieldType::Object),
            gives_partial_credit: true,
            ..About::new(summary)
        }
    }

    fn parse(settings: &Settings) -> Result<Self, Invalid> {
        Ok(Self { rules: settings.fields.clone(), ignored: Vec::new() })
    }

    fn judge(&self, answer: &Value, expected: &Value, _: &Classes) -> Result<Ruling, Flaw> {
        let answer = answer.as_str().map_or(Some(answer.clone()), json_in).ok_or(Flaw::NotJson)?;
        let mut credit = Credit::default();
        credit.score = Some(self.compare("", &answer, expected, &mut credit.fields).unwrap_or(1.0));
        let is_right = credit.faults().next().is_none();
        Ok(Ruling { is_right, decision: Some(answer.to_string()), credit: Some(credit) })
    }

    fn ideal(&self, expected: &Value) -> Value {
        expected.clone()
    }

    fn check_expected(&self, expected: &Value) -> Result<(), String> {
        if !items(expected).iter().all(Value::is_object) {
            return Err("is no JSON object; correct the row, or list several columns in \
                        dataset.expected"
                .into());
        }
        self.check("", expected)
    }

    fn describe(&self, language: Language) -> String {
        let general = language.pick(
            "An answer scores the share of its fields that have the expected value. Letter case, \
             the spelling of numbers and dates, and the order of lists do not count. A field must \
             be null where no value is expected.",
            "得分是取值正确的字段所占的比例。不计大小写、数字和日期的写法以及列表的顺序。\
             没有期望值的字段必须为 null。",
        );
        let own =
            self.rules.iter().map(|(path, rule)| format!("\n{path}: {}", rule.describe(language)));
        own.fold(general.into(), |all, next| all + &next)
    }
}

type ByPath = BTreeMap<String, Matches>;

impl Fields {
    /// How much of `expected` the answer has, from 0 to 1, with each field's part noted in `found`.
    /// `None` if both are empty, so that leaving a sparse form blank earns nothing.
    pub(super) fn compare(
        &self,
        path: &str,
        answer: &Value,
        expected: &Value,
        found: &mut ByPath,
    ) -> Option<f64> {
        let is_single = !answer.is_array()
            && !is_empty(answer)
            && !items(expected).iter().any(Value::is_object);
        let (score, matches) = match (answer, expected) {
            (_, Value::Object(_)) | (Value::Object(_), Value::Null) => {
                return self.objects(path, answer, expected, found);
            }
            (_, Value::Array(_)) | (Value::Array(_), _) if !is_single => {
                return self.lists(path, answer, expected, found);
            }
            _ => match (is_blank(answer), is_blank(expected)) {
                (true, true) => (None, Matches::RIGHT),
                (true, false) => (Some(0.0), Matches::MISSED),
                (false, true) => (Some(0.0), Matches::INVENTED),
                (false, false) => {
                    let score = self.single(path, answer, expected);
                    (Some(score), if score == 1.0 { Matches::RIGHT } else { Matches::WRONG })
                }
            },
        };
        *found.entry(path.into()).or_default() += matches;
        score
    }

    fn single(&self, path: &str, answer: &Value, expected: &Value) -> f64 {
        match self.rules.get(path) {
            Some(rule) => rule
                .grade(Ok(answer.clone()), Some(expected), &Classes::new())
                .score()
                .unwrap_or(0.0),
            None => f64::from(items(expected).iter().any(|accepted| are_same(answer, accepted))),
        }
    }

    fn objects(
        &self,
        path: &str,
        answer: &Value,
        expected: &Value,
        found: &mut ByPath,
    ) -> Option<f64> {
        let none = Row::new();
        let [given, wanted] = [answer, expected].map(|it| it.as_object().unwrap_or(&none));
        let added =
            given.iter().filter(|(key, value)| !wanted.contains_key(*key) && !is_blank(value));
        let keys = wanted.iter().chain(added).map(|(key, _)| (key, joined(path, key)));
        let keys = keys.filter(|(_, path)| !self.ignored.contains(path));
        let scores: Vec<_> = keys
            .filter_map(|(key, path)| self.compare(&path, &answer[key], &expected[key], found))
            .collect();
        crate::scoring::cell::mean(scores.into_iter())
    }

    /// The items are paired so that their scores have the greatest sum, and an item with no
    /// partner is compared with nothing. A list of objects is also noted as a whole.
    fn lists(
        &self,
        path: &str,
        answer: &Value,
        expected: &Value,
        found: &mut ByPath,
    ) -> Option<f64> {
        let [given, wanted] = [answer, expected]
            .map(|list| Vec::from_iter(items(list).iter().filter(|it| !is_blank(it))));
        let (length, size) =
            (given.len().max(wanted.len()), given.len().min(2 * MAX_ITEMS).max(wanted.len()));
        let pair = |one: usize, other: usize, found: &mut ByPath| {
            let [answer, expected] =
                [given.get(one), wanted.get(other)].map(|it| it.copied().unwrap_or(&Value::Null));
            self.compare(path, answer, expected, found).unwrap_or(0.0)
        };
        let weight = |(one, other)| match one < given.len() && other < wanted.len() {
            true => (pair(one, other, &mut ByPath::new()) * 1e6) as i64,
            false => 0,
        };
        let partners = if size == 0 {
            Vec::new()
        } else {
            kuhn_munkres(&Matrix::from_fn(size, size, weight)).1
        };
        let sum: f64 =
            partners.into_iter().enumerate().map(|(one, other)| pair(one, other, found)).sum();
        let score = (length > 0).then(|| sum / length as f64);
        if !path.is_empty()
            && (length == 0 || given.iter().chain(&wanted).any(|item| item.is_object()))
        {
            *found.entry(path.into()).or_default() += match score {
                None | Some(1.0) => Matches::RIGHT,
                _ if given.is_empty() => Matches::MISSED,
                _ if wanted.is_empty() => Matches::INVENTED,
                _ => Matches::WRONG,
            };
        }
        score
    }

    fn check(&self, path: &str, expected: &Value) -> Result<(), String> {
        match (expected, self.rules.get(path)) {
            (Value::Object(members), _) => {
                members.iter().try_for_each(|(key, value)| self.check(&joined(path, key), value))
            }
            (Value::Array(items), _) if items.len() > MAX_ITEMS => {
                Err(format!("has a list of over {MAX_ITEMS} items; split the row"))
            }
            (Value::Array(items), _) => items.iter().try_for_each(|item| self.check(path, item)),
            (_, Some(rule)) if !is_blank(expected) => rule
                .check_expected(expected)
                .map_err(|fault| format!("has {expected} in \"{path}\", which {fault}")),
            _ => Ok(()),
        }
    }
}

fn joined(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(members) => members.values().all(is_blank),
        single => is_empty(single),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::scoring::{cell::Grade::*, judgment::tests::*};

    fn credit(
        rule: &serde_json::Value,
        answer: serde_json::Value,
        expected: serde_json::Value,
    ) -> (f64, String) {
        let credit = graded(rule, answer, expected).credit.unwrap();
        (credit.score.unwrap(), credit.remark().unwrap_or_default())
    }

    #[test]
    fn each_field_counts_by_its_own_rule() {
        let total = json!({"judge": "numeric", "tolerance": 0.01});
        let rule = &json!({"judge": "fields", "fields": {"total": total}, "ignored": ["note"]});
        let expected = json!({"date": "2026-01-03", "total": "12.50", "po": null});
        let answer = json!({"total": 12.504, "date": "3 Jan 2026", "po": "", "note": "hm"});
        assert_eq!(grade(rule, answer, expected.clone()), Correct);
        assert_eq!(
            credit(rule, json!({"date": "2026-01-03", "total": 13}), expected.clone()),
            (0.5, "total: wrong".into())
        );
        assert_eq!(
            credit(rule, json!({"po": "7"}), expected.clone()),
            (0.0, "date: missed; po: invented; total: missed".into())
        );
        assert_eq!(grade(rule, "I cannot.", expected), Unparsed);
    }

    #[test]
    fn the_items_of_lists_are_paired_in_any_order() {
        let rule = &json!({"judge": "fields", "fields": {}, "ignored": []});
        let item = |name: &str, count: u32| json!({"name": name, "count": count});
        let expected = json!({"items": [item("nut", 1), item("bolt", 2)]});
        assert_eq!(
            grade(rule, json!({"items": [item("bolt", 2), item("nut", 1)]}), expected.clone()),
            Correct
        );
        assert_eq!(
            credit(rule, json!({"items": [item("bolt", 1), item("nut", 1)]}), expected.clone()),
            (0.75, "items: wrong; items.count: wrong".into())
        );
        assert_eq!(credit(rule, json!({"items": [item("bolt", 2)]}), expected).0, 0.5);
        assert_eq!(credit(rule, json!({"tags": ["b", "c"]}), json!({"tags": ["a", "b"]})).0, 0.5);
    }
}
