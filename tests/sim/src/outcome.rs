//! What a run has found, and how that differs from what it finds undisturbed.

use lathe_domain::{digest::to_json, id::VersionId};
use lathe_proto::v1;
use serde_json::Value;

/// What faults and budgets may rightly change: times, spending, and the ids and number of the runs
/// that it took.
const MAY_DIFFER: &[&str] = &[
    "id",
    "name",
    "run",
    "experiment",
    "children",
    "log_head",
    "warnings",
    "usage",
    "ledger",
    "budget",
    "charge",
    "latency",
    "duration_seconds",
    "active_tasks",
    // These go by prices, which are among the terms.
    "front",
    "beaten",
];
const ENDINGS_THAT_MAY_DIFFER: &[&str] = &["_time", "_experiment", "_per_1000_usd"];
const FOLLOWS_LOOKS: &[&str] = &["looks", "confidence", "low", "high", "verdict"];

/// All else that a user is shown of a run.
#[derive(Clone)]
pub struct Outcome(Value);

impl Outcome {
    pub fn of(run: &v1::Run) -> Self {
        let mut shown = to_json(run);
        strip(&mut shown, &|key| {
            MAY_DIFFER.contains(&key) || ENDINGS_THAT_MAY_DIFFER.iter().any(|it| key.ends_with(it))
        });
        Self(shown)
    }

    /// The first place where they differ, and how. A job `is_moved` if its model has another address
    /// than when it was played undisturbed, which its versions' ids can show.
    pub fn difference(mut self, mut expected: Self, is_moved: bool) -> Option<String> {
        // A test that a spent budget brought on is one more look, which asks more of the last. So is
        // another job's on the same rows.
        if self.0["test"]["looks"] != expected.0["test"]["looks"] {
            for outcome in [&mut self, &mut expected] {
                for part in ["test", "methods"] {
                    strip(&mut outcome.0[part], &|key| FOLLOWS_LOOKS.contains(&key));
                }
            }
        }
        difference(&self.0, &expected.0, is_moved)
    }
}

fn strip(value: &mut Value, is_unwanted: &impl Fn(&str) -> bool) {
    match value {
        Value::Object(members) => {
            members.retain(|key, _| !is_unwanted(key));
            members.values_mut().for_each(|it| strip(it, is_unwanted));
        }
        Value::Array(items) => items.iter_mut().for_each(|it| strip(it, is_unwanted)),
        _ => {}
    }
}

fn difference(found: &Value, expected: &Value, is_moved: bool) -> Option<String> {
    let within = |key: &dyn std::fmt::Display, found, expected| {
        difference(found, expected, is_moved).map(|rest| format!("/{key}{rest}"))
    };
    match (found, expected) {
        _ if found == expected => None,
        (Value::String(id), Value::String(_)) if is_moved && id.parse::<VersionId>().is_ok() => {
            None
        }
        (Value::Object(members), Value::Object(others)) if members.keys().eq(others.keys()) => {
            members.iter().find_map(|(key, it)| within(key, it, &expected[key]))
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().enumerate().find_map(|(at, it)| within(&at, it, &expected[at]))
        }
        _ => Some(format!(" is {found}, and not {expected}")),
    }
}
