//! What the evaluator must return. It has no place for a score, a rank or a winner.

use lathe_domain::{
    dataset::is_empty,
    model::schema::{array, object, one_of, string},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    review::{Finding, finding_members},
    shape::items,
};

const VERSION: &str = "lathe.fusion-evaluation.v1";
const ACCOUNTING: &str = "validation_accounting";
/// Providers refuse a schema with many more values in its enums.
const MAX_LISTED_IDS: usize = 200;

/// What an evaluation is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub labels: Vec<String>,
    /// Present if the drafts are reviews.
    pub finding_ids: Option<Vec<String>>,
}

/// The one finding that a group of duplicates comes to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolved {
    pub finding_ids: Vec<String>,
    #[serde(flatten)]
    pub finding: Finding,
}

/// The groups of an evaluation that has passed its check, the most severe first.
pub fn findings(evaluation: &str) -> Vec<Resolved> {
    let evaluation: Value = serde_json::from_str(evaluation).unwrap_or_default();
    let mut groups: Vec<Resolved> =
        Deserialize::deserialize(&evaluation[ACCOUNTING]["groups"]).unwrap_or_default();
    groups.sort_by_key(|group| group.finding.severity);
    groups
}

impl Subject {
    /// What the evaluator is sent. Wherever each draft or finding must be covered once, it has a key
    /// for each, so that a server which enforces it lets no model skip or repeat one.
    pub fn keyed_schema(&self) -> Value {
        let mut schema = self.schema();
        let ids =
            self.finding_ids.as_deref().filter(|ids| (1..=MAX_LISTED_IDS).contains(&ids.len()));
        for (pointer, id, keys) in [
            ("/properties/candidate_assessments", "candidate_id", Some(&self.labels[..])),
            (
                "/properties/conflicts/items/properties/positions",
                "candidate_id",
                Some(&self.labels),
            ),
            ("/properties/validation_accounting/properties/decisions", "finding_id", ids),
        ] {
            if let Some((list, keys)) = schema.pointer_mut(pointer).zip(keys) {
                let members = list["items"]["properties"].as_object().into_iter().flatten();
                let item = object(
                    members
                        .filter(|(key, _)| *key != id)
                        .map(|(key, it)| (key.as_str(), it.clone())),
                );
                *list = object(keys.iter().map(|key| (key.as_str(), item.clone())));
            }
        }
        schema
    }

    /// The form in which an evaluation is checked and kept.
    pub fn schema(&self) -> Value {
        let label = || ("candidate_id", one_of(&self.labels));
        let texts = |key| (key, array(string()));
        let assessment = [label(), ("summary", string())]
            .into_iter()
            .chain(["strengths", "limitations", "useful_contributions", "risks"].map(texts));
        let positions = array(object([label(), ("position", string())]));
        let conflict = [("topic", string()), ("positions", positions), ("resolution", string())];
        let plan = [
            ("must_include", array(object([label(), ("contribution", string())]))),
            texts("must_resolve"),
            texts("must_avoid"),
        ];
        let members = [
            ("schema_version", one_of(&[VERSION])),
            ("candidate_assessments", array(object(assessment))),
            texts("agreements"),
            ("conflicts", array(object(conflict))),
            ("synthesis_plan", object(plan)),
        ];
        let accounting = self.finding_ids.as_deref().map(|ids| (ACCOUNTING, accounting(ids)));
        object(members.into_iter().chain(accounting))
    }

    /// The rules that a schema cannot state.
    pub fn breaches(&self, evaluation: &Value) -> Vec<String> {
        let mut breaches = Vec::new();
        let assessed = members(&evaluation["candidate_assessments"], "candidate_id");
        for label in &self.labels {
            if let times @ (0 | 2..) = times(&assessed, label) {
                breaches
                    .push(format!("$.candidate_assessments has {label} {times} times, not once"));
            }
        }
        for (at, conflict) in items(&evaluation["conflicts"]).iter().enumerate() {
            let sides = members(&conflict["positions"], "candidate_id");
            if sides.len() < 2 || self.labels.iter().any(|label| times(&sides, label) > 1) {
                breaches.push(format!(
                    "$.conflicts[{at}].positions needs two or more candidates, none repeated"
                ));
            }
        }
        if let Some(ids) = &self.finding_ids {
            let unaccounted = unaccounted(ids, &evaluation[ACCOUNTING]).into_iter();
            breaches.extend(unaccounted.map(|breach| format!("$.{ACCOUNTING}: {breach}")));
        }
        breaches
    }
}

/// A reply to the [keyed schema](Subject::keyed_schema), with lists in place of those keys. A draft
/// that has nothing to say on a conflict has had to be given a blank position, which is dropped.
pub fn unkeyed(mut evaluation: Value) -> Value {
    let list = |keyed: Option<&mut Value>, id: &str| {
        let Some(keyed @ Value::Object(_)) = keyed else { return };
        let item = |(key, item): (&String, &Value)| {
            let members = item.as_object().cloned().unwrap_or_default();
            Value::from_iter([(id.to_owned(), json!(key))].into_iter().chain(members))
        };
        let items = keyed.as_object().into_iter().flatten().map(item);
        *keyed = items.filter(|item| !is_empty(item.get("position").unwrap_or(item))).collect();
    };
    list(evaluation.get_mut("candidate_assessments"), "candidate_id");
    list(evaluation.pointer_mut("/validation_accounting/decisions"), "finding_id");
    if let Some(Value::Array(conflicts)) = evaluation.get_mut("conflicts") {
        conflicts.retain_mut(|conflict| {
            let was_keyed = conflict["positions"].is_object();
            list(conflict.get_mut("positions"), "candidate_id");
            !was_keyed || items(&conflict["positions"]).len() >= 2
        });
    }
    evaluation
}

fn accounting(ids: &[String]) -> Value {
    let id = || if (1..=MAX_LISTED_IDS).contains(&ids.len()) { one_of(ids) } else { string() };
    let decision =
        [("finding_id", id()), ("decision", one_of(&["include", "exclude"])), ("reason", string())];
    let group = [("finding_ids", array(id()))].into_iter().chain(finding_members());
    object([("decisions", array(object(decision))), ("groups", array(object(group)))])
}

fn unaccounted(ids: &[String], accounting: &Value) -> Vec<String> {
    let decided = members(&accounting["decisions"], "finding_id");
    let groups = members(&accounting["groups"], "finding_ids");
    let grouped: Vec<_> = groups.iter().flat_map(|group| items(group)).collect();
    let breach = |id: &String| {
        let decision = items(&accounting["decisions"]).iter().find(|it| it["finding_id"] == *id);
        let is_included = decision.is_some_and(|it| it["decision"] == "include");
        Some(match (times(&decided, id), is_included, times(&grouped, id)) {
            (1, true, 1) | (1, false, 0) => return None,
            (1, true, groups) => format!("{id} is included, and in {groups} groups, not one"),
            (1, false, _) => format!("{id} is excluded, yet in a group"),
            (decisions, ..) => format!("{id} has {decisions} decisions, not one"),
        })
    };
    let unknown = decided.iter().chain(&grouped).filter(|it| !ids.iter().any(|id| **it == id));
    let empty = groups.iter().enumerate().filter(|(_, group)| ***group == json!([]));
    (ids.iter().filter_map(breach))
        .chain(unknown.map(|id| format!("{id} is no finding's id")))
        .chain(empty.map(|(at, _)| format!("groups[{at}] is empty")))
        .collect()
}

fn members<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    items(list).iter().map(|item| &item[key]).collect()
}

fn times(values: &[&Value], word: &str) -> usize {
    values.iter().filter(|value| **value == word).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subject(ids: Option<&[&str]>) -> Subject {
        let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect();
        Subject { labels: owned(&["A", "B"]), finding_ids: ids.map(owned) }
    }

    fn by(labels: &[&str]) -> Value {
        labels.iter().map(|label| json!({"candidate_id": label})).collect()
    }

    #[test]
    fn each_draft_is_assessed_once_and_a_conflict_has_two_sides() {
        let conflicts =
            [&["A", "B"][..], &["A"], &["B", "B"]].map(|it| json!({"positions": by(it)}));
        let evaluation = json!({"candidate_assessments": by(&["A", "A"]), "conflicts": conflicts});
        let expected = [
            "$.candidate_assessments has A 2 times, not once",
            "$.candidate_assessments has B 0 times, not once",
            "$.conflicts[1].positions needs two or more candidates, none repeated",
            "$.conflicts[2].positions needs two or more candidates, none repeated",
        ];
        assert_eq!(subject(None).breaches(&evaluation), expected);
    }

    #[test]
    fn every_finding_is_accounted_for() {
        let decisions = [("1", "include"), ("2", "exclude"), ("3", "include"), ("4", "exclude")]
            .map(|(id, decision)| json!({"finding_id": id, "decision": decision}));
        let groups = [&["1", "4", "9"][..], &[]].map(|ids| json!({"finding_ids": ids}));
        let ids = subject(Some(&["1", "2", "3", "4", "5"])).finding_ids.unwrap();
        let expected = [
            "3 is included, and in 0 groups, not one",
            "4 is excluded, yet in a group",
            "5 has 0 decisions, not one",
            "\"9\" is no finding's id",
            "groups[1] is empty",
        ];
        assert_eq!(unaccounted(&ids, &json!({"decisions": decisions, "groups": groups})), expected);
    }
}
