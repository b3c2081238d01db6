//! What the optimizer is told in every call, and how a request is made to fit its window.

use lathe_domain::{
    model::{
        Model,
        call::{Message, Request},
    },
    prompt::{Prompt, output::MAX_FIELDS, template::placeholder},
    run::Cause,
    scoring::{judgment::Judgment, metrics::Metrics},
    text::{clip, estimate_tokens},
};
use lathe_workflows::search::analysis::{Brief, PastCandidate};
use serde_json::{Value, json};

use super::wording::render;

const INPUT_TOKENS: u32 = 60_000;
pub const ANALYSIS_TOKENS: u32 = 4_096;
pub const WRITING_TOKENS: u32 = 8_192;
const HISTORY_PERCENT: u64 = 40;
const MAX_CLASSES: usize = 20;

/// One kind of request to the optimizer, with its budget.
pub struct Briefing<'a> {
    brief: &'a Brief,
    template: &'static str,
    values: Value,
    input_tokens: u64,
    output_tokens: u32,
}

impl<'a> Briefing<'a> {
    /// `metrics` are those of the analysed version on the training rows.
    pub fn new(
        template: &'static str,
        brief: &'a Brief,
        metrics: &Metrics,
        model: &Model,
        output_tokens: u32,
    ) -> Self {
        let window = model.context_window.unwrap_or(u32::MAX);
        let output_tokens = model.max_output_tokens.unwrap_or(output_tokens).min(window / 4);
        // Room for the reply, and for an earlier one that is being objected to.
        let input_tokens = INPUT_TOKENS.min(window - 2 * output_tokens).into();

        let goals = brief.goals.listed.iter().map(|goal| {
            let now = goal.measure.of(metrics).map(rounded);
            json!({"goal": goal.to_string(), "now": now, "met": goal.is_met(metrics)})
        });
        // Those that a goal names, and then the worst.
        let is_named =
            |class: &str| brief.goals.listed.iter().any(|it| it.measure.of_class() == Some(class));
        let mut classes = Vec::from_iter(
            metrics.classes.iter().filter(|(class, it)| it.support > 0 || is_named(class)),
        );
        classes.sort_by_key(|(class, it)| (!is_named(class), (it.recall * 1e6) as u32));
        let classes = classes.into_iter().take(MAX_CLASSES).map(|(class, it)| {
            let [precision, recall, f1] = [it.precision, it.recall, it.f1].map(rounded);
            (class.to_owned(), json!({"precision": precision, "recall": recall, "f1": f1}))
        });
        let overall = [metrics.accuracy, metrics.precision, metrics.recall, metrics.f1];
        let [accuracy, precision, recall, f1] = overall.map(|value| value.map(rounded));
        let mut values = json!({
            "description": brief.description,
            "inputs": brief.fields.inputs.iter().filter(|_| !brief.target.is_judge).map(|name| placeholder(name)).collect::<Vec<_>>(),
            "images": brief.images,
            "analysis_only": brief.fields.analysis_only,
            "labels": brief.labels,
            "goals": goals.collect::<Vec<_>>(),
            "measure": brief.goals.headline().0.to_string(),
            "metrics": {"accuracy": accuracy, "precision": precision, "recall": recall, "f1": f1},
            "class_metrics": Value::from_iter(classes),
            "history": history(&brief.history, brief.baseline_score, input_tokens * HISTORY_PERCENT / 100),
        });
        if brief.goals.go_by_score() {
            values["metrics"]["score"] = json!(metrics.score.map(rounded));
        }
        if !metrics.fields.is_empty() {
            let fields =
                metrics.fields.iter().map(|(path, it)| (path.clone(), rounded(it.accuracy)));
            values["metrics"]["accuracy_by_field"] = Value::from_iter(fields.take(MAX_FIELDS));
        }
        if brief.goals.has_judges {
            let judges = metrics.judges.iter().map(|(name, &mean)| (name.clone(), rounded(mean)));
            values["metrics"]["judges"] = Value::from_iter(judges);
        }
        Self { brief, template, values, input_tokens, output_tokens }
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.values[name] = value;
    }

    pub fn request(&self, schema: Value) -> Result<Request, Cause> {
        let [system, user] =
            render(self.brief.language, self.template, &self.values, ["system", "user"])?;
        Ok(Request {
            messages: vec![Message::system(system), Message::user(user)],
            schema: Some(schema),
            max_output_tokens: Some(self.output_tokens),
            ..Request::default()
        })
    }

    /// Sets `name` to each of some ever smaller values until the request fits, or else to the last.
    /// Returns how many it had to pass over.
    pub fn fit(
        &mut self,
        name: &str,
        sizes: impl IntoIterator<Item = Value>,
    ) -> Result<usize, Cause> {
        let mut passed_over = 0;
        for (index, value) in sizes.into_iter().enumerate() {
            self.set(name, value);
            passed_over = index;
            if self.request(Value::Null)?.estimated_tokens() <= self.input_tokens {
                break;
            }
        }
        Ok(passed_over)
    }
}

/// A prompt as the optimizer sees it. Its examples may come from another job's rows, so only their
/// number is told.
pub fn outline(prompt: &Prompt, brief: &Brief) -> Value {
    json!({
        "system": prompt.system,
        "template": prompt.template,
        "rewritten": null,
        "examples": prompt.examples.len(),
        "retrieved": prompt.retrieval.as_ref().map(|it| it.k),
        "target": brief.target,
        "fields": prompt.output.as_ref().map(|schema| schema.fields()),
        "judged": prompt.output.as_ref().and_then(|schema| schema.judged()),
        "schema": prompt.output.as_ref().and_then(|schema| schema.fixed()),
        "history": prompt.dialogue.history.as_ref().map(|history| &history.path),
        "turns": prompt.dialogue.turns,
        "has_tools": prompt.dialogue.has_tools(),
        "tools": prompt.dialogue.tools,
        "rule": brief.judgment.describe(brief.language),
        "has_judges": brief.judgment == Judgment::JUDGES,
    })
}

/// The same value with every string cut to `limit` characters.
pub fn clipped(value: &Value, limit: usize) -> Value {
    match value {
        Value::String(text) => clip(text, limit).into(),
        Value::Array(items) => items.iter().map(|item| clipped(item, limit)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, it)| (key.clone(), clipped(it, limit))).collect()
        }
        other => other.clone(),
    }
}

fn rounded(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

/// The earlier rounds, with the older ones told ever more briefly until they fit.
fn history(attempts: &[PastCandidate], baseline_score: Option<f64>, budget: u64) -> Value {
    let baseline = baseline_score.map(|it| json!({"name": "baseline", "score": rounded(it)}));
    let latest = attempts.last().map_or(0, |attempt| attempt.round);
    // How many rounds are recent; what an older one keeps of its summary, and of its changes.
    let levels = [(u32::MAX, 0, true), (3, 200, true), (3, 50, false), (1, 0, false)];
    let mut told = Value::Null;
    for (recent, summary_chars, keeps_changes) in levels {
        let entry = |attempt: &PastCandidate| {
            let mut entry = json!({
                "name": attempt.name,
                "kind": attempt.strategy,
                "parent": attempt.parent,
                "score": attempt.score.map(rounded),
                "rows": attempt.rows,
                "change": attempt.change.map(rounded),
                "outcome": attempt.standing,
                "isBest": attempt.is_best,
            });
            if !attempt.flaws.is_empty() {
                entry["unreadableReplies"] = json!(attempt.flaws);
            }
            if !attempt.techniques.is_empty() {
                entry["techniques"] = json!(attempt.techniques);
            }
            let is_recent = latest - attempt.round < recent;
            if is_recent {
                entry["changeSummary"] = json!(attempt.change_summary);
            } else if summary_chars > 0 {
                entry["changeSummary"] = json!(clip(&attempt.change_summary, summary_chars));
            }
            if (is_recent || keeps_changes) && !attempt.applied.is_empty() {
                entry["appliedChanges"] = json!(attempt.applied);
            }
            entry
        };
        told = baseline.iter().cloned().chain(attempts.iter().map(entry)).collect();
        if estimate_tokens(told.to_string().chars().count()) <= budget {
            break;
        }
    }
    told
}

#[cfg(test)]
mod tests {
    use lathe_workflows::job::Strategy;

    use super::*;

    fn attempts() -> Vec<PastCandidate> {
        let attempt = |round: u32| PastCandidate {
            round,
            strategy: Strategy::Reflect,
            name: String::new(),
            parent: String::new(),
            standing: String::new(),
            rows: 0,
            change: None,
            flaws: Default::default(),
            score: Some(f64::from(round) / 10.0),
            change_summary: "x".repeat(1000),
            applied: vec![],
            techniques: vec![],
            won: true,
            is_best: round == 5,
        };
        (1..=5).map(attempt).collect()
    }

    #[test]
    fn older_rounds_give_way_first() {
        let summaries = |budget| {
            let told = history(&attempts(), None, budget);
            let chars =
                |at: usize| told[at]["changeSummary"].as_str().map_or(0, |it| it.chars().count());
            [0, 1, 2, 3, 4].map(chars)
        };
        assert_eq!(summaries(10_000), [1000; 5]);
        assert_eq!(summaries(1_100), [200, 200, 1000, 1000, 1000]);
        assert_eq!(summaries(960), [50, 50, 1000, 1000, 1000]);
        assert_eq!(summaries(500), [0, 0, 0, 0, 1000]);
    }
}
