//! The `generate` step of round 0: a first prompt from training rows alone.

use lathe_domain::{
    model::{
        call::Request,
        schema::{array, object, string},
    },
    prompt::{Prompt, components::WHOLE, output::Schema, template::Template},
    scoring::metrics::Metrics,
};
use lathe_workflows::{
    design::AnswerFormat,
    search::analysis::{Draft, Proposal},
};
use serde_json::{Value, json};

use super::{
    briefing::{Briefing, WRITING_TOKENS, clipped, outline},
    checks,
    conversation::{Objection, converse},
    replies::{self, fields_schema, items, text},
};
use crate::attempt::{Attempt, StepError};

pub async fn write(attempt: &Attempt<'_>, draft: &Draft) -> Result<Proposal, StepError> {
    let Draft { brief, wishes, samples, answer } = draft;
    let unmeasured = Metrics::default();
    let mut briefing = Briefing::new("draft", brief, &unmeasured, &attempt.model, WRITING_TOKENS);
    let unwritten = |answer: &AnswerFormat| Prompt {
        output: answer.output.clone(),
        ..Prompt::plain(Template::default())
    };
    briefing.set("answer", json!(answer.as_ref().map(|answer| outline(&unwritten(answer), brief))));
    briefing.set("hint", json!(wishes.hint));
    briefing.set("max_chars", json!(wishes.max_prompt_chars));
    let halving =
        std::iter::successors(Some(samples.len()), |&kept| (kept > 1).then_some(kept / 2));
    let fewer = halving.map(|kept| clipped(&json!(samples[..kept]), 2_000));
    briefing.fit("samples", [json!(samples)].into_iter().chain(fewer))?;

    let variable = object([
        ("name", string()),
        ("type", string()),
        ("required", json!({"type": "boolean"})),
        ("datasetField", string()),
    ]);
    let request = briefing.request(object([
        ("prompt", string()),
        ("variables", array(variable)),
        ("outputSchema", fields_schema()),
        ("changeSummary", string()),
    ]))?;
    converse(attempt, "prompt", brief.language, &request, |reply| read(draft, &request, reply))
        .await
}

fn read(draft: &Draft, request: &Request, reply: &Value) -> Result<Proposal, Objection> {
    // A variable is spelled as the field that it stands for, so no alias can hide the answer.
    let written = checks::template(reply)?;
    let template = written.rename(|name| {
        let variable = items(&reply["variables"]).find(|variable| variable["name"] == name);
        let field = variable.and_then(|variable| variable["datasetField"].as_str());
        field.filter(|field| !field.is_empty()).unwrap_or(name)
    });
    checks::is_no_echo(&template, request, "")?;
    checks::uses_inputs_only(&template, &draft.brief)?;
    if template.variables().is_empty() {
        return Err(Objection::NoPlaceholder);
    }
    let output = match &draft.answer {
        Some(answer) => answer.output.clone(),
        None => Some(schema(&reply["outputSchema"]).map_err(Objection::BadSchema)?),
    };
    let language = draft.brief.language;
    let images = draft.brief.images.clone();
    let prompt = Prompt { images, output, language, ..Prompt::plain(template) };
    prompt.footprint().check_repeats(&Default::default()).map_err(checks::oversized)?;
    checks::fits(&prompt, WHOLE, &draft.wishes)?;
    Ok(Proposal::new(prompt, text(&reply["changeSummary"])))
}

fn schema(proposed: &Value) -> Result<Schema, String> {
    let fields = replies::fields(proposed)?;
    let judged =
        fields.iter().find(|(_, is_judged)| *is_judged).map(|(field, _)| field.key.clone());
    let judged = judged.ok_or("no field has isJudgment set")?;
    let fields = fields.into_iter().map(|(field, _)| field).collect();
    Schema::new(fields, &judged).map_err(|error| error.to_string())
}
