//! What a command printed and paid, less all that may differ from one time to the next.

use serde_json::{Value, json};

use super::site::Site;

/// These are for people, or go by the date.
const UNSETTLED: [&str; 5] =
    ["detail", "forecast_calls", "message", "monthly_cost_usd", "warnings"];
/// What a run must come to. Its times, and the words of the optimizer's prompts, may differ.
const OUTCOME: [&str; 11] = [
    "/id",
    "/state",
    "/reason",
    "/usage/calls",
    "/usage/unanswered",
    "/cells",
    "/metrics/score",
    "/best/version",
    "/test/gain",
    "/answer",
    "/methods/0/version",
];

pub async fn read(site: &Site, command: &str) -> Value {
    let printed = site.project.run(command).await.exits(0).stdout;
    let documents = serde_json::Deserializer::from_str(&printed).into_iter::<Value>();
    json!({"command": command, "prints": Value::from_iter(documents.map(|it| settled(it.unwrap())))})
}

/// Gives the job again, which must find its run by its identity.
pub async fn finish(site: &Site, job: &str, command: &str) -> Value {
    let run = site.project.json(command).await;
    let outcome = OUTCOME.iter().filter_map(|&at| Some((at, run.pointer(at)?.clone())));
    json!({"command": command, "job": job, "pays": site.calls(job), "outcome": Value::from_iter(outcome)})
}

fn settled(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(settled).collect(),
        Value::Object(members) => {
            // Beside a gate, a reason is a sentence.
            let is_ruling = members.contains_key("gate");
            let is_settled =
                |key: &str| !(UNSETTLED.contains(&key) || is_ruling && key == "reason");
            let kept = members.into_iter().filter(|(key, _)| is_settled(key));
            kept.map(|(key, member)| (key, settled(member))).collect()
        }
        scalar => scalar,
    }
}

/// The first thing that is not as it was. An object may have gained members.
pub fn change(then: &Value, now: &Value) -> Option<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then.iter().find_map(|(key, then)| {
            let change = now.get(key).map_or(Some(" is gone".into()), |now| change(then, now));
            Some(format!(".{key}{}", change?))
        }),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            let mut pairs = then.iter().zip(now).enumerate();
            pairs.find_map(|(at, (then, now))| Some(format!("[{at}]{}", change(then, now)?)))
        }
        _ => (then != now).then(|| format!(" was {then}, and is now {now}")),
    }
}
