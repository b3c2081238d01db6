//! The `analyze` step: one call for each bucket of errors, side by side, then one to merge them.

use std::collections::HashSet;

use futures::future::join_all;
use lathe_domain::{
    model::schema::{object, string},
    run::Cause,
};
use lathe_workflows::search::{
    analysis::{Analysis, Bundle, Change, Findings, Pattern},
    evidence::{Bucket, Likeness},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    briefing::{ANALYSIS_TOKENS, Briefing, clipped, outline},
    conversation::{Objection, converse},
    replies::{self, changes_schema, conflicts_schema, patterns_schema},
};
use crate::attempt::{Attempt, StepError};

/// What one bucket's call found.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Finding<'a> {
    bucket: &'a Likeness,
    errors: u32,
    error_patterns: Vec<Pattern>,
    suggested_changes: Vec<Change>,
    #[serde(skip)]
    truncated: bool,
}

pub async fn study(attempt: &Attempt<'_>, analysis: &Analysis) -> Result<Findings, StepError> {
    let buckets = analysis.evidence.buckets.iter().zip(1..);
    let results =
        join_all(buckets.map(|(bucket, number)| examine(attempt, analysis, bucket, number)));
    let (mut found, mut skipped) = (Vec::new(), Vec::<Cause>::new());
    for (result, number) in results.await.into_iter().zip(1..) {
        match result {
            Ok(finding) => found.push(finding),
            Err(StepError::Failed(cause)) => {
                skipped.push(cause.at(format_args!("bucket {number}")))
            }
            Err(error) => return Err(error),
        }
    }
    // Going on with nothing would pass a broken optimizer off as one that found no fault.
    if let (Some(cause), true) = (skipped.first(), found.is_empty()) {
        return Err(StepError::Failed(cause.clone()));
    }
    make_ids_unique(&mut found);
    let bundle = merge(attempt, analysis, &found).await?;
    let warnings = skipped.iter().map(|cause| format!("Skipped {}.", cause.message)).collect();
    Ok(Findings { bundle, warnings })
}

async fn examine<'a>(
    attempt: &Attempt<'_>,
    analysis: &Analysis,
    bucket: &'a Bucket,
    number: u32,
) -> Result<Finding<'a>, StepError> {
    let Analysis { brief, prompt, compared, metrics, .. } = analysis;
    let (id, samples) = (format!("b{number}"), &bucket.samples);
    let is_regression = matches!(bucket.likeness, Likeness::Regression { .. });
    let mut briefing = Briefing::new("bucket", brief, metrics, &attempt.model, ANALYSIS_TOKENS);
    briefing.set("prompt", outline(prompt, brief));
    briefing.set(
        "compared",
        json!(compared.as_ref().filter(|_| is_regression).map(|it| outline(it, brief))),
    );
    briefing.set("bucket", json!({"id": id, "likeness": bucket.likeness, "count": bucket.count}));
    let fewer = (1..=samples.len()).rev().map(|kept| json!(samples[..kept]));
    let last_resort = std::iter::once_with(|| clipped(&json!(samples.get(..1)), 2_000));
    let truncated = briefing.fit("samples", fewer.chain(last_resort))? > 0;

    let schema =
        object([("errorPatterns", patterns_schema()), ("suggestedChanges", changes_schema())]);
    let read = |reply: &Value| {
        let (error_patterns, suggested_changes) = lists(reply, &id)?;
        let (bucket, errors) = (&bucket.likeness, bucket.count);
        Ok(Finding { bucket, errors, error_patterns, suggested_changes, truncated })
    };
    converse(attempt, &id, brief.language, &briefing.request(schema)?, read).await
}

async fn merge(
    attempt: &Attempt<'_>,
    analysis: &Analysis,
    found: &[Finding<'_>],
) -> Result<Bundle, StepError> {
    let Analysis { brief, prompt, metrics, evidence, .. } = analysis;
    let mut briefing = Briefing::new("summary", brief, metrics, &attempt.model, ANALYSIS_TOKENS);
    briefing.set("prompt", outline(prompt, brief));
    // Regressions stand last, so they are dropped first.
    let fewer = (1..=found.len()).rev().map(|kept| clipped(&json!(found[..kept]), 600));
    let truncated = briefing.fit("findings", [json!(found)].into_iter().chain(fewer))? > 0;

    let schema = object([
        ("summary", string()),
        ("errorPatterns", patterns_schema()),
        ("suggestedChanges", changes_schema()),
        ("conflicts", conflicts_schema()),
    ]);
    let read = |reply: &Value| {
        let (mut error_patterns, mut suggested_changes) = lists(reply, "s")?;
        // A summary that drops everything has merged nothing.
        if error_patterns.is_empty() && suggested_changes.is_empty() {
            error_patterns.extend(found.iter().flat_map(|it| it.error_patterns.clone()));
            suggested_changes.extend(found.iter().flat_map(|it| it.suggested_changes.clone()));
        }
        Ok(Bundle {
            summary: replies::text(&reply["summary"]),
            error_patterns,
            suggested_changes,
            conflicts: replies::conflicts(reply),
            buckets: found.len() as u32,
            errors: evidence.errors,
            truncated: truncated || found.iter().any(|finding| finding.truncated),
        })
    };
    converse(attempt, "summary", brief.language, &briefing.request(schema)?, read).await
}

fn lists(reply: &Value, origin: &str) -> Result<(Vec<Pattern>, Vec<Change>), Objection> {
    if !reply["errorPatterns"].is_array() && !reply["suggestedChanges"].is_array() {
        return Err(Objection::Lacks("errorPatterns"));
    }
    let patterns = replies::patterns(reply, origin);
    let changes = replies::changes(reply, origin, &patterns);
    Ok((patterns, changes))
}

/// The calls do not see each other, so each may have named its first pattern `p1`.
fn make_ids_unique(found: &mut [Finding]) {
    let mut earlier = HashSet::new();
    for (finding, number) in found.iter_mut().zip(1..) {
        let mut own = Vec::new();
        let patterns = finding.error_patterns.iter_mut().map(|pattern| &mut pattern.pattern_id);
        let changes = finding.suggested_changes.iter_mut().flat_map(|change| {
            change.addresses_pattern_ids.iter_mut().chain([&mut change.change_id])
        });
        for id in patterns.chain(changes) {
            if earlier.contains(id) {
                *id = format!("{id}.{number}");
            }
            own.push(id.clone());
        }
        earlier.extend(own);
    }
}
