//! The `generate` step of a round: a new prompt from the parent and the analysis.

use std::{cmp::Reverse, collections::BTreeMap};

use lathe_domain::{
    model::{
        Model,
        call::Request,
        schema::{array, object, one_of, string},
    },
    prompt::{
        Prompt,
        output::Schema,
        template::{Template, literal, placeholder},
    },
    run::Cause,
    text::{clip, normalise},
};
use lathe_workflows::{
    job::Strategy,
    search::analysis::{AppliedChange, Bundle, PastCandidate, Proposal, Rewrite, UnappliedChange},
};
use serde_json::{Value, json};

use super::{
    briefing::{Briefing, WRITING_TOKENS, clipped, outline},
    checks,
    conversation::{Objection, converse},
    replies::{self, fields_schema, filled, items, text, texts},
};
use crate::attempt::{Attempt, StepError};

const TECHNIQUES: [&str; 8] = [
    "chain_of_thought",
    "few_shot_examples",
    "clearer_class_definitions",
    "stricter_output_constraints",
    "stepwise_decomposition",
    "mistakes_to_avoid",
    "self_verification",
    "negative_examples",
];

const BACKGROUND_CHARS: usize = 600;

pub async fn write(attempt: &Attempt<'_>, rewrite: &Rewrite) -> Result<Proposal, StepError> {
    let (request, shown) = request(&attempt.model, rewrite)?;
    let read = |reply: &Value| read(rewrite, &shown, &request, reply);
    converse(attempt, "prompt", rewrite.brief.language, &request, read).await
}

/// With as much of the analysis as it has room for.
pub fn request(model: &Model, rewrite: &Rewrite) -> Result<(Request, Bundle), Cause> {
    let Rewrite {
        brief,
        wishes,
        parent,
        component,
        metrics,
        bundle,
        trials,
        is_retry,
        background,
        ..
    } = rewrite;
    let own = parent.text_of(component);
    let required: Vec<_> = own.variables().into_iter().map(placeholder).collect();
    let mut briefing = Briefing::new("rewrite", brief, metrics, model, WRITING_TOKENS);
    let mut prompt = outline(parent, brief);
    prompt["rewritten"] = json!(if parent.composition.is_some() { "component" } else { component });
    briefing.set("prompt", prompt);
    briefing.set("background", clipped(&json!(background), BACKGROUND_CHARS));
    briefing.set(
        "loser",
        json!(
            background.loser.as_ref().map(|it| clip(&it.text, 2 * own.0.len() + BACKGROUND_CHARS))
        ),
    );
    let part = json!({"name": component, "text": own});
    briefing.set("component", json!(parent.composition.as_ref().map(|_| part)));
    briefing.set(
        "frozen",
        json!(parent.frozen.iter().filter(|it| own.0.contains(*it)).collect::<Vec<_>>()),
    );
    briefing.set("required", json!(required));
    briefing.set("is_retry", json!(is_retry));
    briefing.set("worn_out", json!(worn_out(&brief.history)));
    briefing.set("hint", json!(wishes.hint));
    briefing.set("max_chars", json!(checks::room(parent, component, wishes)));
    let choices = choices(rewrite);
    if !choices.is_empty() {
        briefing.set("frozen", json!(parent.frozen));
        for name in ["component", "required", "max_chars"] {
            briefing.set(name, Value::Null);
        }
    }
    briefing.set("choices", json!(choices));
    briefing.set("bundle", json!(bundle));
    let fewer = (1..=trials.len()).rev().map(|kept| json!(trials[..kept]));
    let last_resort = std::iter::once_with(|| clipped(&json!(trials.get(..1)), 2_000));
    briefing.fit("trials", fewer.chain(last_resort))?;
    let sizes = ever_smaller(bundle);
    let shown = &sizes[briefing.fit("bundle", sizes.iter().map(|bundle| json!(bundle)))?];
    // The choice comes ahead of the text, which a model then writes for it.
    let choice =
        (!choices.is_empty()).then(|| ("component", one_of(&Vec::from_iter(choices.keys()))));
    let schema = if trials.is_empty() { schema(shown, choice) } else { short_schema(choice) };
    Ok((briefing.request(schema)?, shown.clone()))
}

/// The components that the optimizer picks among. Empty if it is told which to rewrite.
fn choices(Rewrite { parent, is_traced, .. }: &Rewrite) -> BTreeMap<String, String> {
    let has_a_choice =
        |all: &BTreeMap<_, _>| *is_traced && parent.composition.is_some() && all.len() > 1;
    Some(parent.components()).filter(has_a_choice).unwrap_or_default()
}

fn picked(rewrite: &Rewrite, reply: &Value) -> Result<Option<String>, Objection> {
    let (choices, name) = (choices(rewrite), text(&reply["component"]));
    match choices.contains_key(&name) {
        true => Ok(Some(name)),
        false if choices.is_empty() => Ok(None),
        false => Err(Objection::NoComponent(choices.into_keys().collect())),
    }
}

/// The techniques of the last two rewrites, if both lost.
fn worn_out(history: &[PastCandidate]) -> Option<Vec<&String>> {
    let rewrites = history.iter().rev().filter(|earlier| {
        earlier.strategy.needs_optimizer() && earlier.strategy != Strategy::Rules
    });
    let losers: Vec<_> = rewrites.take(2).filter(|earlier| !earlier.won).collect();
    let mut techniques: Vec<_> = losers.iter().flat_map(|earlier| &earlier.techniques).collect();
    techniques.sort();
    techniques.dedup();
    (losers.len() == 2).then_some(techniques)
}

/// The bundle, then the same with ever less in it, the least useful going first.
fn ever_smaller(bundle: &Bundle) -> Vec<Bundle> {
    let mut sizes = vec![bundle.clone()];
    let mut bundle =
        Bundle { summary: clip(&bundle.summary, 1_200), truncated: true, ..bundle.clone() };
    bundle.conflicts.truncate(5);
    bundle
        .suggested_changes
        .sort_by_key(|change| (change.priority, Reverse(change.affected_count)));
    bundle.error_patterns.sort_by_key(|pattern| Reverse(pattern.affected_count));
    loop {
        sizes.push(bundle.clone());
        match (bundle.suggested_changes.len(), bundle.error_patterns.len()) {
            (..=1, ..=1) => break,
            (changes, patterns) if changes > patterns => {
                bundle.suggested_changes.truncate(changes - 1)
            }
            (_, patterns) => bundle.error_patterns.truncate(patterns - 1),
        }
    }
    sizes.push(Bundle { summary: clip(&bundle.summary, 400), conflicts: vec![], ..bundle });
    sizes
}

fn schema(bundle: &Bundle, choice: Option<(&'static str, Value)>) -> Value {
    let mut ids: Vec<_> = bundle.suggested_changes.iter().map(|change| &change.change_id).collect();
    ids.sort();
    ids.dedup();
    let id = if ids.is_empty() { string() } else { one_of(&ids) };
    let applied =
        object([("changeId", id.clone()), ("patternIds", array(string())), ("summary", string())]);
    object(choice.into_iter().chain([
        ("prompt", string()),
        ("changeSummary", string()),
        ("appliedTips", array(one_of(&TECHNIQUES))),
        ("variablesUsed", array(string())),
        ("appliedChanges", array(applied)),
        ("unappliedSuggestions", array(object([("changeId", id), ("reason", string())]))),
        ("newOutputSchema", fields_schema()),
        ("outputSchemaChangeReason", string()),
    ]))
}

/// With no analysis to cite, the optimizer makes its own before it writes.
fn short_schema(choice: Option<(&'static str, Value)>) -> Value {
    object([("diagnosis", string())].into_iter().chain(choice).chain([
        ("prompt", string()),
        ("changeSummary", string()),
        ("appliedTips", array(one_of(&TECHNIQUES))),
        ("newOutputSchema", fields_schema()),
        ("outputSchemaChangeReason", string()),
    ]))
}

pub fn read(
    rewrite: &Rewrite,
    bundle: &Bundle,
    request: &Request,
    reply: &Value,
) -> Result<Proposal, Objection> {
    let (Rewrite { brief, wishes, parent, .. }, picked) = (rewrite, picked(rewrite, reply)?);
    let component = picked.as_ref().unwrap_or(&rewrite.component);
    let (before, mut template) = (parent.text_of(component), checks::template(reply)?);
    checks::is_no_echo(&template, request, &before.0)?;
    checks::uses_inputs_only(&template, brief)?;
    let prompt = Prompt { language: brief.language, ..parent.clone() };
    let prompt = prompt.rewritten(component, template.0.clone()).map_err(checks::oversized)?;
    checks::keeps_images_in_place(&prompt)?;
    if let Some(passage) = prompt.lost_passage() {
        return Err(Objection::LostPassage(passage.into()));
    }
    let applied = if rewrite.trials.is_empty() { applied_changes(reply, bundle)? } else { vec![] };

    let kept = template.variables();
    let lost = before.variables().into_iter().filter(|name| !kept.contains(name));
    let lost: Vec<_> = lost.map(String::from).collect();
    template = with_placeholders(template, &before, &lost);
    let mut prompt = prompt.with_text(component, template.0.clone());
    if let labels @ [_, ..] = &checks::lost_labels(&prompt, parent, &brief.labels)[..] {
        let line = format!(
            "{}{}",
            brief.language.pick("The labels are: ", "类别包括："),
            labels.join(", ")
        );
        template = template.with_lines(&literal(&line));
        prompt = prompt.with_text(component, template.0.clone());
    }
    checks::fits(&prompt, component, wishes)?;

    let mut proposal = Proposal::new(prompt, text(&reply["changeSummary"]));
    match evolved_schema(parent, &reply["newOutputSchema"]) {
        Ok(Some(schema)) => {
            proposal.prompt.output = Some(schema);
            proposal.notes.schema_reason = Some(text(&reply["outputSchemaChangeReason"]));
        }
        Ok(None) => {}
        Err(why) => proposal
            .warnings
            .push(format!("Kept the output schema: the new one is unusable, as {why}.")),
    }
    if normalise(&template.0) == normalise(&before.0) && proposal.prompt.output == parent.output {
        return Err(Objection::Unchanged);
    }
    let passed_over = |item: &Value| {
        Some(UnappliedChange {
            change_id: filled(&item["changeId"])?,
            reason: text(&item["reason"]),
        })
    };
    proposal.unapplied = items(&reply["unappliedSuggestions"]).filter_map(passed_over).collect();
    proposal.techniques = texts(&reply["appliedTips"]);
    proposal.notes.patched = lost;
    Ok(Proposal { applied, component: picked, ..proposal })
}

/// Puts back the placeholders that a rewrite has lost: if that is all of them, in the frame that
/// they had.
fn with_placeholders(mut template: Template, before: &Template, lost: &[String]) -> Template {
    if !lost.is_empty() && template.variables().is_empty() {
        return Template(format!("{}\n\n{}", template.0, before.parted().1.0));
    }
    for name in lost {
        template.0 += &format!("\n\n{name}: {}", placeholder(name));
    }
    template
}

/// Refuses a reply that cites, as applied or not, a change that it was not shown.
fn applied_changes(reply: &Value, bundle: &Bundle) -> Result<Vec<AppliedChange>, Objection> {
    let find = |id: &str| bundle.suggested_changes.iter().find(|change| change.change_id == id);
    let cited = items(&reply["appliedChanges"]).chain(items(&reply["unappliedSuggestions"]));
    let cited = cited.filter_map(|item| filled(&item["changeId"]));
    let unknown: Vec<_> = cited.filter(|id| find(id).is_none()).collect();
    if !unknown.is_empty() {
        return Err(Objection::UnknownChanges(unknown));
    }
    let applied = |item: &Value| {
        let change = find(&filled(&item["changeId"])?)?;
        Some(AppliedChange {
            change_id: change.change_id.clone(),
            pattern_ids: texts(&item["patternIds"]),
            summary: text(&item["summary"]),
            rationale: change.rationale.clone(),
        })
    };
    Ok(items(&reply["appliedChanges"]).filter_map(applied).collect())
}

/// `None` if the reply asks for no change.
fn evolved_schema(parent: &Prompt, proposed: &Value) -> Result<Option<Schema>, String> {
    if [Value::Null, json!([]), json!({}), json!("")].contains(proposed) {
        return Ok(None);
    }
    let schema = parent.output.as_ref().ok_or("this prompt answers in plain text")?;
    let fields = replies::fields(proposed)?.into_iter().map(|(field, _)| field).collect();
    let evolved = schema.evolve(fields).map_err(|error| error.to_string())?;
    Ok((evolved != *schema).then_some(evolved))
}
