//! A fusion's five models. Each answers from its request alone.

use serde_json::{Value, json};

use crate::{
    project::Job,
    provider::{Provider, Request, Response},
    tickets::{self, Topic, optimizer::extended},
};

pub const SLOTS: [&str; 3] = ["kestrel", "marten", "pike"];
pub const EVALUATOR: &str = "heron";
pub const MERGER: &str = "beaver";
/// What each slot answers.
pub const DRAFTS: [&str; 3] = ["Take the train.", "Go by bicycle.", "Walk there."];
pub const ANSWER: &str = "Walk to the station.";
pub const CODE: &str = "def pay(total):\n    return total / 0\n";
pub const READ: (&str, &str) = ("read", r#"{"name": "pay.txt"}"#);

/// Gives each seat its own model, on the server of the job's.
pub fn seated(job: Job) -> Job {
    job.with("fusion.slot", SLOTS.map(|name| json!({"name": name})).to_vec())
        .with("fusion.evaluator.name", EVALUATOR)
        .with("fusion.merger.name", MERGER)
}

pub fn job(provider: &Provider) -> Job {
    seated(Job::default().with("model.name", "usual").with("model.base_url", provider.url()))
}

pub fn models(request: &Request) -> Response {
    match (request.model(), slot(request)) {
        (_, Some(slot)) => Response::text(DRAFTS[slot]),
        (EVALUATOR, _) => Response::json(evaluation(request)),
        _ => Response::text(ANSWER),
    }
}

/// Each slot reads the code and finds its fault. The first also finds a slight one.
pub fn reviewers(request: &Request) -> Response {
    let findings = [("minor", "No docstring."), ("critical", "Divides by zero.")];
    match slot(request) {
        Some(_) if has_tools(request) && tool_results(request).is_empty() => {
            Response::tool_calls(&[READ])
        }
        Some(slot) => Response::json(review(&findings[slot.min(1)..])),
        None => models(request),
    }
}

/// The [`tickets`]' models, and seats that add the rules of these topics to the prompt: each slot
/// one, and the merger any.
pub fn rewriters(
    slots: [Topic; 3],
    merger: &'static [Topic],
) -> impl Fn(&Request) -> Response + Send + Sync + 'static {
    move |request| match (request.model(), slot(request)) {
        (_, Some(slot)) => prompt(&extended(request, &slots[slot].rule())),
        (EVALUATOR, _) => models(request),
        (MERGER, _) => {
            let rules: Vec<_> = merger.iter().map(|topic| topic.rule()).collect();
            prompt(&format!("{}\nBe sure.\n{}", rules.join("\n"), tickets::PROMPT))
        }
        _ => tickets::models(request),
    }
}

pub fn prompt(text: &str) -> Response {
    Response::json(json!({"prompt": text, "changeSummary": "Added rules."}))
}

pub fn slot(request: &Request) -> Option<usize> {
    SLOTS.iter().position(|name| *name == request.model())
}

/// What the evaluator or the merger is shown.
pub fn shown(request: &Request) -> Value {
    let first = request.messages().find(|message| message.role == "user");
    serde_json::from_str(first.expect("a user's message").content).expect("JSON")
}

/// A valid one. It includes every finding, and groups those with the same summary.
pub fn evaluation(request: &Request) -> Value {
    let shown = shown(request);
    let drafts = shown["drafts"].as_array().expect("drafts");
    let assess = |draft: &Value| {
        json!({
            "candidate_id": draft["candidate_id"],
            "summary": "Brief.",
            "strengths": [],
            "limitations": [],
            "useful_contributions": [],
            "risks": [],
        })
    };
    let mut evaluation = json!({
        "schema_version": "lathe.fusion-evaluation.v1",
        "candidate_assessments": Value::from_iter(drafts.iter().map(assess)),
        "agreements": [],
        "conflicts": [],
        "synthesis_plan": {"must_include": [], "must_resolve": [], "must_avoid": ["Driving."]},
    });
    if drafts[0]["draft"].is_object() {
        evaluation["validation_accounting"] = accounting(drafts);
    }
    evaluation
}

fn accounting(reviews: &[Value]) -> Value {
    let (mut decisions, mut groups) = (Vec::new(), Vec::<Value>::new());
    for review in reviews {
        for mut finding in review["draft"]["findings"].as_array().expect("findings").clone() {
            let id = finding.as_object_mut().and_then(|it| it.remove("id")).expect("an id");
            decisions.push(json!({"finding_id": id, "decision": "include", "reason": "It holds."}));
            let twin = groups.iter_mut().find(|group| group["summary"] == finding["summary"]);
            match twin.and_then(|group| group["finding_ids"].as_array_mut()) {
                Some(ids) => ids.push(id),
                None => {
                    finding["finding_ids"] = json!([id]);
                    groups.push(finding);
                }
            }
        }
    }
    json!({"decisions": decisions, "groups": groups})
}

/// A slot's reply under the validate profile, from severities and summaries.
pub fn review(findings: &[(&str, &str)]) -> Value {
    let finding = |&(severity, summary): &(&str, &str)| {
        json!({
            "severity": severity,
            "location": "line 1",
            "summary": summary,
            "evidence": "I read it.",
            "impact": "It goes wrong.",
        })
    };
    json!({"findings": Value::from_iter(findings.iter().map(finding)), "verified": [], "limitations": []})
}

pub fn has_tools(request: &Request) -> bool {
    request.body.get("tools").is_some()
}

pub fn tool_results(request: &Request) -> Vec<&str> {
    request.messages().filter(|it| it.role == "tool").map(|it| it.content).collect()
}
