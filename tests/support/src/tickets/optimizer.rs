//! An optimizer that knows only what it is shown, so it improves a prompt only if each step's
//! findings reach the next. It reads tags and JSON, which are the same in every language.

use serde_json::{Value, json};

use super::{PROMPT, TOPICS};
use crate::provider::Request;

/// What the optimizer is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Draft,
    Bucket,
    Summary,
    Rewrite,
    /// A rewrite from rows, with no analysis.
    Revise,
    /// One sentence.
    Rule,
}

impl Step {
    /// `None` for a call to the task model.
    pub fn of(request: &Request) -> Option<Self> {
        let tags = [
            ("sample_rows", Self::Draft),
            ("error_bucket", Self::Bucket),
            ("bucket_findings", Self::Summary),
            ("error_analysis", Self::Rewrite),
            ("tried_rows", Self::Revise),
            ("mistaken_rows", Self::Rule),
            ("labelled_rows", Self::Rule),
        ];
        tags.into_iter().find_map(|(tag, step)| section(request, tag).map(|_| step))
    }
}

pub fn reply(request: &Request) -> Value {
    match Step::of(request).expect("a request to the optimizer") {
        Step::Draft => draft(),
        Step::Bucket => diagnose(request),
        Step::Summary => merge(request),
        Step::Rewrite => rewrite(request),
        Step::Revise => revise(request),
        Step::Rule => rule(request),
    }
}

/// What the first user message holds between the tags of this name.
pub fn section<'a>(request: &'a Request, tag: &str) -> Option<&'a str> {
    let material = request.messages().find(|message| message.role == "user")?.content;
    let (_, rest) = material.split_once(&format!("<{tag}>\n"))?;
    Some(rest.split_once(&format!("\n</{tag}>"))?.0)
}

/// The lines of a section that are JSON.
pub fn records(request: &Request, tag: &str) -> Vec<Value> {
    let lines = section(request, tag).unwrap_or_default().lines();
    lines.filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// The prompt or component under revision, with one more line at its top.
pub fn extended(request: &Request, line: &str) -> String {
    let text = section(request, "the_component").or_else(|| section(request, "current_prompt"));
    format!("{line}\n{}", text.expect("a current prompt"))
}

fn draft() -> Value {
    json!({
        "prompt": PROMPT,
        "variables": [{"name": "text", "type": "string", "required": true, "datasetField": "text"}],
        "outputSchema": [{"key": "label", "type": "string", "isJudgment": true}],
        "changeSummary": "Named the topics.",
    })
}

fn diagnose(request: &Request) -> Value {
    let samples = records(request, "error_bucket");
    let topic = TOPICS.iter().find(|topic| samples[0]["expected"] == topic.label);
    let topic = topic.expect("a sample with a known label");
    json!({
        "errorPatterns": [{"label": topic.label, "reason": "The topic is never explained."}],
        "suggestedChanges": [{
            "changeId": topic.label,
            "section": "rules",
            "change": topic.rule(),
            "rationale": format!("Explains {}.", topic.label),
        }],
    })
}

fn merge(request: &Request) -> Value {
    let findings = records(request, "bucket_findings");
    let all = |key: &str| -> Value { findings.iter().map(|it| it[key][0].clone()).collect() };
    json!({
        "summary": "Some topics are never explained.",
        "errorPatterns": all("errorPatterns"),
        "suggestedChanges": all("suggestedChanges"),
    })
}

/// Applies the first suggestion that the prompt lacks.
fn rewrite(request: &Request) -> Value {
    let bundle = records(request, "error_analysis").pop().unwrap_or_default();
    let current = section(request, "current_prompt").unwrap_or_default();
    let mut changes = bundle["suggestedChanges"].as_array().into_iter().flatten();
    let lacking = changes.find_map(|change| {
        let rule = change["change"].as_str().filter(|rule| !current.contains(rule))?;
        Some((&change["changeId"], rule))
    });
    let Some((id, rule)) = lacking else {
        return json!({"prompt": extended(request, "Take care."), "changeSummary": "Urged care."});
    };
    json!({
        "prompt": extended(request, rule),
        "changeSummary": format!("Added: {rule}"),
        "appliedTips": ["clearer_class_definitions"],
        "appliedChanges": [{"changeId": id, "summary": "Added the rule."}],
    })
}

/// Adds the rule for the first row that went wrong.
fn revise(request: &Request) -> Value {
    let rows = records(request, "tried_rows");
    let wrong = rows.iter().find(|row| row["expected"] != row["predicted"]).expect("an error");
    let topic = TOPICS.iter().find(|topic| wrong["expected"] == topic.label);
    let rule = topic.expect("a row with a known label").rule();
    json!({"prompt": extended(request, &rule), "changeSummary": format!("Added: {rule}")})
}

/// Teaches the topic of the rows that it is asked about.
fn rule(request: &Request) -> Value {
    let rows = section(request, "mistaken_rows").or_else(|| section(request, "labelled_rows"));
    let topic = TOPICS.iter().find(|topic| rows.is_some_and(|rows| rows.contains(topic.cue)));
    json!({"sentence": topic.map_or("Take care.".into(), |topic| topic.rule())})
}
