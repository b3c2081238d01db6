//! One small question to the optimizer, whose answer is one sentence.

use lathe_domain::{
    model::{
        call::Request,
        schema::{object, string},
    },
    prompt::template::Template,
    scoring::metrics::Metrics,
    text::{clip, shown},
};
use lathe_workflows::search::{
    evidence::Sample,
    rules::{Inquiry, Topic},
};
use serde_json::{Value, json};

use super::{
    briefing::{Briefing, outline},
    checks,
    conversation::{Objection, converse},
    replies::filled,
};
use crate::attempt::{Attempt, StepError};

const RULE_TOKENS: u32 = 300;
const MAX_RULE_CHARS: usize = 400;
/// Ever shorter limits on each text of a row, for an optimizer with a small window.
const FIELD_CHARS: [usize; 4] = [4_000, 1_000, 300, 100];

pub async fn write(attempt: &Attempt<'_>, inquiry: &Inquiry) -> Result<String, StepError> {
    let Inquiry { brief, hint, parent, topic, rows, others } = inquiry;
    let mut briefing =
        Briefing::new("rule", brief, &Metrics::default(), &attempt.model, RULE_TOKENS);
    briefing.set("prompt", outline(parent, brief));
    briefing.set("hint", json!(hint));
    let (label, likeness) = match topic {
        Topic::Label(label) => (Some(label), None),
        Topic::Errors(likeness) => (None, Some(likeness)),
    };
    briefing.set("label", json!(label));
    briefing.set("likeness", json!(likeness));
    let told = |rows: &[Sample], limit| Value::from_iter(rows.iter().map(|row| told(row, limit)));
    briefing.fit(
        "shown",
        FIELD_CHARS.map(|limit| json!({"rows": told(rows, limit), "others": told(others, limit)})),
    )?;

    let request = briefing.request(object([("sentence", string())]))?;
    converse(attempt, "rule", brief.language, &request, |reply| read(inquiry, &request, reply))
        .await
}

/// A small model follows a list of plain texts better than JSON.
fn told(sample: &Sample, limit: usize) -> Value {
    let texts = sample.fields.iter().map(|(name, value)| match sample.fields.len() {
        1 => clip(&shown(value), limit),
        _ => format!("{name}: {}", clip(&shown(value), limit)),
    });
    let short = |text: &str| clip(text, limit);
    json!({
        "text": Vec::from_iter(texts).join(" | "),
        "expected": sample.expected.as_ref().map(|it| short(&shown(it))),
        "given": sample.reply.as_ref().or(sample.predicted.as_ref()).map(|it| short(it)),
        "remarks": Vec::from_iter(sample.error.iter().chain(&sample.faults).chain(sample.notes.values()).map(|it| short(it))),
    })
}

fn read(inquiry: &Inquiry, request: &Request, reply: &Value) -> Result<String, Objection> {
    let sentence = filled(&reply["sentence"]).ok_or(Objection::Lacks("sentence"))?;
    let sentence = Vec::from_iter(sentence.split_whitespace()).join(" ");
    checks::is_no_echo(&Template(sentence.clone()), request, &inquiry.parent.template.0)?;
    match sentence.chars().count() {
        chars if chars > MAX_RULE_CHARS => Err(Objection::TooLong { chars, limit: MAX_RULE_CHARS }),
        _ => Ok(sentence),
    }
}
