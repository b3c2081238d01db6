//! A draft under the validate profile.

use lathe_domain::model::schema::{array, object, one_of, string};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

lathe_domain::words! {
    /// The most severe first.
    pub enum Severity {
        Critical = "critical",
        High = "high",
        Minor = "minor",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub location: String,
    pub summary: String,
    pub evidence: String,
    pub impact: String,
}

pub fn finding_members() -> impl Iterator<Item = (&'static str, Value)> {
    let texts = ["location", "summary", "evidence", "impact"].map(|key| (key, string()));
    [("severity", one_of(Severity::ALL))].into_iter().chain(texts)
}

pub fn schema() -> Value {
    object([
        ("findings", array(object(finding_members()))),
        ("verified", array(string())),
        ("limitations", array(string())),
    ])
}

/// A review that has passed its check, with an id in each finding.
pub fn numbered(label: &str, review: &str) -> Value {
    let mut review: Value = serde_json::from_str(review).unwrap_or_default();
    let findings = review.get_mut("findings").and_then(Value::as_array_mut);
    for (number, finding) in (1..).zip(findings.into_iter().flatten()) {
        finding["id"] = json!(format!("{label}-F{number:03}"));
    }
    review
}
