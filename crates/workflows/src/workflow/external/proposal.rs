//! From what a program proposes to a version that may be measured.

use std::collections::BTreeMap;

use lathe_domain::{
    dataset::Row,
    invalid::Invalid,
    prompt::{
        Prompt,
        components::{Rewritable, RewriteError},
    },
    version::{Notes, Version},
};

use super::External;
use crate::{design::Design, search::examples::worked_example};

const MAX_CANDIDATE_CHARS: usize = 200_000;

/// The baseline with these texts and, if there are any, these training rows as its examples.
pub fn candidate(
    search: &External,
    baseline: &Version,
    texts: BTreeMap<String, String>,
    examples: &[(u32, &Row)],
) -> Result<Version, Invalid> {
    let design = &search.design;
    let too_long = |chars: usize, limit: usize| {
        Invalid::new("candidate", format!("this has {chars} characters; keep it to {limit}"))
    };
    let chars = texts.values().map(|text| text.chars().count()).sum();
    if chars > MAX_CANDIDATE_CHARS {
        return Err(too_long(chars, MAX_CANDIDATE_CHARS));
    }
    let (mut prompt, patched) = rewritten(&baseline.prompt, texts)
        .map_err(|error| Invalid::new("candidate.components", error))?;

    if !examples.is_empty() {
        let example = |&(number, row): &(u32, &Row)| {
            let Design { fields, scoring, labels, .. } = design;
            worked_example(&prompt, fields, &scoring.judgment, labels, number, row)
        };
        let unanswered =
            || Invalid::new("candidate.examples", "an example needs an expected answer");
        let examples =
            examples.iter().map(example).collect::<Option<_>>().ok_or_else(unanswered)?;
        prompt = prompt.showing(examples);
    }
    if prompt == baseline.prompt {
        return Ok(baseline.clone());
    }
    let limit = design.search.max_prompt_chars.map_or(MAX_CANDIDATE_CHARS, |limit| limit as usize);
    if prompt.chars() > limit {
        return Err(too_long(prompt.chars(), limit));
    }
    let change_summary = format!("Proposed by {}.", search.launch.method);
    Ok(baseline.child(prompt, Notes { change_summary, patched, ..Notes::default() }))
}

/// Most optimisers know nothing of placeholders. Like our own, they get back those that they lose.
fn rewritten(
    baseline: &Prompt,
    mut texts: BTreeMap<String, String>,
) -> Result<(Prompt, Vec<String>), RewriteError> {
    let lost = match baseline.with_components(texts.clone()) {
        Err(RewriteError::LostPlaceholders(lost)) => lost,
        other => return other.map(|prompt| (prompt, Vec::new())),
    };
    let before = baseline.components_in(Rewritable::Both);
    for placeholder in &lost {
        let held_it = |name: &String| before.get(name).is_some_and(|it| it.contains(placeholder));
        let owner = texts.keys().find(|name| held_it(name)).or(texts.keys().next()).cloned();
        if let Some(text) = owner.and_then(|name| texts.get_mut(&name)) {
            *text += &format!("\n\n{placeholder}");
        }
    }
    let names = lost.iter().map(|it| it.trim_matches(['{', '}']).to_owned()).collect();
    Ok((baseline.with_components(texts)?, names))
}
