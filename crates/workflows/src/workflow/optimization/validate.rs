//! The failure analysis as a fusion under the validate profile. All that its slots can read is
//! gathered here, from the prompt and from training rows.

use std::collections::{BTreeMap, BTreeSet};

use lathe_domain::{id::RunId, prompt::Prompt, text::clip};
use regex::Regex;
use serde::Serialize;
use serde_json::json;

use super::{fusion::fuse, turn::Turn};
use crate::{
    fusion::{Document, Finding, Input, MAX_DOCUMENT_BYTES, Seat, Severity, findings},
    query::{Query, Question},
    search::{
        analysis::{Bundle, Change, Findings, Pattern, Priority},
        evidence::{Evidence, Sample},
    },
    workflow::{
        Need,
        context::{Context, Flow},
    },
};

const QUESTION: &str = include_str!("../../../prompts/fusion/failure-analysis.md");
/// Training rows that are shown whether they went right or wrong.
const ROWS_SHOWN: u32 = 64;
const SUMMARY_CHARS: usize = 4_000;

/// `experiment` is that of the prompt on train, and `errors` are from it.
pub(super) fn study(
    cx: &mut Context,
    turn: &Turn,
    prompt: &Prompt,
    experiment: RunId,
    errors: &Evidence,
) -> Flow<Findings> {
    let design = &turn.search.design;
    let (span, question) =
        (design.train.slice(0, ROWS_SHOWN), || Question::Samples(design.fields.clone()));
    let rows: Vec<Sample> = cx.scan(&turn.key("rows"), span, &[experiment], question)?;
    let wrong: BTreeMap<_, _> =
        errors.buckets.iter().flat_map(|it| &it.samples).map(|it| (it.id, it)).collect();

    // Its worked examples may come from another job's rows, so they are left out.
    let parts = prompt.system.iter().chain([&prompt.template]).map(|it| it.0.as_str());
    let text = parts.collect::<Vec<_>>().join("\n\n");
    let evidence = vec![
        Document { name: "prompt.txt".into(), text },
        lines("errors.jsonl", wrong.values()),
        lines("rows.jsonl", &rows),
    ];
    let input =
        Input { context: design.description.clone(), ..Input::validate(QUESTION.trim(), evidence) };
    let run = fuse(cx, turn, "validate", input)?;

    let [evaluation, report] = [Seat::Evaluator, Seat::Merger].map(Seat::output);
    let query = || Need::Query(Query::Artifacts(run, vec![evaluation.clone(), report.clone()]));
    let texts: BTreeMap<String, String> = cx.ask(&turn.key("review"), query)?;
    let text = |name| texts.get(name).map_or("", String::as_str);

    let shown = wrong.keys().copied().chain(rows.iter().map(|row| row.id)).collect();
    let mut bundle = Bundle {
        summary: clip(text(&report), SUMMARY_CHARS),
        buckets: errors.buckets.len() as u32,
        errors: errors.errors,
        ..Bundle::default()
    };
    for (number, resolved) in (1..).zip(findings(text(&evaluation))) {
        add(&mut bundle, number, resolved.finding, &shown);
    }
    Ok(Findings { bundle, warnings: Vec::new() })
}

/// A JSON object a line, of those that fit.
fn lines(name: &str, items: impl IntoIterator<Item = impl Serialize>) -> Document {
    let mut text = String::new();
    for line in items.into_iter().map(|item| format!("{}\n", json!(item))) {
        if text.len() + line.len() <= MAX_DOCUMENT_BYTES {
            text += &line;
        }
    }
    Document { name: name.into(), text }
}

fn add(bundle: &mut Bundle, number: u32, finding: Finding, shown: &BTreeSet<u32>) {
    let rows = cited(&format!("{}\n{}", finding.location, finding.evidence), shown);
    let (pattern_id, affected_count) = (format!("P{number}"), rows.len() as u32);
    bundle.suggested_changes.push(Change {
        change_id: format!("C{number}"),
        section: finding.location,
        change: format!("Mend this: {}", finding.summary),
        rationale: finding.impact,
        addresses_pattern_ids: vec![pattern_id.clone()],
        evidence_sample_ids: rows.clone(),
        affected_count,
        priority: match finding.severity {
            Severity::Critical => Priority::High,
            Severity::High => Priority::Medium,
            Severity::Minor => Priority::Low,
        },
    });
    bundle.error_patterns.push(Pattern {
        pattern_id,
        label: finding.summary,
        reason: finding.evidence,
        affected_count,
        example_sample_ids: rows,
    });
}

/// The ids after "row" or "rows", if they are of rows that were shown.
fn cited(text: &str, shown: &BTreeSet<u32>) -> Vec<String> {
    let Ok(mention) = Regex::new(r"(?i)\b(rows?|ids?)\b([\s,:#]|and|\d)+") else {
        return Vec::new();
    };
    let numbers =
        mention.find_iter(text).flat_map(|it| it.as_str().split(|c: char| !c.is_numeric()));
    let ids: BTreeSet<u32> = numbers.filter_map(|number| number.parse().ok()).collect();
    ids.intersection(shown).map(ToString::to_string).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rows_that_were_shown_count_as_cited() {
        let text = "Line 1 of the prompt. Rows 12, 3 and 99 fail in 4 ways, as does row #7.";
        assert_eq!(cited(text, &[1, 3, 4, 7, 12].into()), ["3", "7", "12"]);
    }
}
