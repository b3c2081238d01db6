//! A fusion's seats and findings.

use lathe_domain::text::clip;
use lathe_proto::v1::{Finding, Fusion, Profile, Seat};

use super::text::{count, inline, safe, table};

/// A line for each seat that has ended.
pub fn entries(fusion: &Fusion) -> Vec<String> {
    let ended = fusion.seats.iter().filter(|it| !["pending", "running"].contains(&&*it.status));
    let entry = |seat: &Seat| {
        // The run's own message gives that one's.
        let error = seat.error.as_deref().filter(|_| seat.name != fusion.failed_seat());
        let error = error.map(|error| format!(": {}", inline(error)));
        let (name, model) = (&seat.name, inline(&seat.model));
        format!("{name:<9} {model} {}{}", seat.status, error.unwrap_or_default())
    };
    ended.map(entry).collect()
}

pub fn activity(fusion: &Fusion) -> String {
    let drafts = fusion.seats.iter().filter(|seat| seat.draft.is_some()).count();
    match fusion.stage.as_str() {
        "evaluating" => "Comparing the drafts".into(),
        "merging" => "Merging".into(),
        _ => format!("Drafting, {drafts} of 3 done"),
    }
}

/// For a listing.
pub fn result(fusion: &Fusion) -> String {
    let result = match fusion.profile() {
        _ if fusion.answer.is_none() => return String::new(),
        Profile::Validate => count(fusion.findings.len() as u64, "finding"),
        Profile::Brainstorm | Profile::Unspecified => "answered".into(),
    };
    if fusion.degraded { format!("{result}, degraded") } else { result }
}

/// Paragraphs of lines.
pub fn page(fusion: &Fusion, in_full: bool) -> Vec<Vec<String>> {
    let finding = |it: &Finding| {
        [&it.severity, &clip(&it.location, 40), &it.summary].map(|text| inline(text)).to_vec()
    };
    let mut findings = table("<<<", &fusion.findings.iter().map(finding).collect::<Vec<_>>());
    if fusion.profile() == Profile::Validate && fusion.answer.is_some() && findings.is_empty() {
        findings.push("No findings.".into());
    }
    if !in_full {
        return vec![findings];
    }
    let seat = |it: &Seat| {
        let (label, attempts) = (it.label().into(), it.attempts.to_string());
        vec![it.name.clone(), inline(&it.model), it.status.clone(), label, attempts]
    };
    let heading = ["seat", "model", "status", "label", "attempts"].map(String::from).to_vec();
    let seats: Vec<_> = [heading].into_iter().chain(fusion.seats.iter().map(seat)).collect();
    vec![table("<<<<>", &seats), findings, fusion.answer.iter().map(|it| safe(it)).collect()]
}
