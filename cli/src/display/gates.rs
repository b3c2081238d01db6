//! A diff: the rows that changed, the lift, and what the gates make of it.

use console::style;
use lathe_domain::text::clip;
use lathe_proto::v1::{Arm, Diff, GateVerdict, Lift, RowChange};

use super::{
    summary::{indented, whereabouts},
    text::{
        confidence, count, dollars, inline, number, paragraphs, percent, points, short, table,
        warnings, word,
    },
};
use crate::{failure::Result, global::Global};

const MISSING_SHOWN: usize = 12;

pub fn show(global: &Global, diff: &Diff) -> Result<()> {
    if global.json {
        diff.warnings.iter().for_each(|warning| super::log::warning(warning));
        return super::json(diff);
    }
    super::print(&of(global, diff))
}

pub fn of(global: &Global, diff: &Diff) -> String {
    let arms = arms(diff);
    let line = |(role, arm): &(&str, &Arm)| {
        let name = inline(&clip(&arm.name, 60));
        let cost = arm.cost_per_1000_usd.map(|it| format!("{} for 1,000 rows", dollars(it)));
        let latency = arm.latency.map(|it| format!("median {} ms", number(it.p50_ms)));
        let arm = [
            role.to_string(),
            short(&arm.experiment).into(),
            name,
            super::alternatives::name(&arm.model),
            percent(arm.score),
        ];
        arm.into_iter().chain([cost, latency].map(Option::unwrap_or_default)).collect()
    };
    paragraphs(&[
        indented(table("<<<<>>>", &arms.iter().map(line).collect::<Vec<_>>())),
        changes("Fixed", diff.fixed, &diff.fixed_rows),
        changes("Broken", diff.broken, &diff.broken_rows),
        diff.lift.iter().flat_map(|it| lift(diff, it)).chain(left_out(diff)).collect(),
        warnings(&diff.warnings),
        verdict(diff)
            .into_iter()
            .chain(arms.iter().flat_map(|it| missing(global, diff, it)))
            .collect(),
    ])
}

pub(super) fn arms(diff: &Diff) -> Vec<(&'static str, &Arm)> {
    let roles =
        [("baseline", &diff.baseline), ("candidate", &diff.candidate), ("placebo", &diff.placebo)];
    roles.into_iter().filter_map(|(role, arm)| Some((role, arm.as_ref()?))).collect()
}

fn changes(title: &str, count: u32, listed: &[RowChange]) -> Vec<String> {
    if listed.is_empty() {
        return Vec::new();
    }
    let cut = |text: &str, limit| inline(&clip(text, limit));
    let side = |score: f64, answer: &str| match listed.iter().all(is_flip) {
        true => cut(answer, 20),
        false => format!("{score:.2} {}", cut(answer, 20)),
    };
    let mut rows = vec![["row", "input", "baseline", "candidate"].map(String::from).to_vec()];
    rows.extend(listed.iter().map(|it| {
        let before = side(it.baseline, &it.baseline_answer);
        let after = side(it.candidate, &it.candidate_answer);
        vec![it.row.to_string(), cut(&it.input, 44), before, after]
    }));
    let title = match listed.len() < count as usize {
        true => format!("{title}, the first {} of {}:", listed.len(), number(count)),
        false => format!("{title}:"),
    };
    [title].into_iter().chain(indented(table("><<<", &rows))).collect()
}

/// From wrong to right or back, which needs no score beside it.
fn is_flip(change: &RowChange) -> bool {
    (change.candidate - change.baseline).abs() == 1.0
}

pub(super) fn lift(diff: &Diff, lift: &Lift) -> [String; 2] {
    let interval = lift.low.zip(lift.high).map(|(low, high)| {
        format!(" ({} interval {} to {})", confidence(lift.confidence), points(low), points(high))
    });
    let distinct = (lift.distinct_rows < diff.rows)
        .then(|| format!(" ({} distinct)", number(lift.distinct_rows)));
    let (rows, distinct) = (count(diff.rows, "row"), distinct.unwrap_or_default());
    let (mean, median, ties) = (points(lift.mean), points(lift.median), percent(Some(lift.ties)));
    [
        format!("{rows}{distinct}: {} fixed, {} broken.", number(diff.fixed), number(diff.broken)),
        format!(
            "Lift {mean} points{}; median {median}, {ties} tied.",
            interval.unwrap_or_default()
        ),
    ]
}

pub(super) fn left_out(diff: &Diff) -> Option<String> {
    let rows = count(diff.seen_rows, "row");
    (diff.seen_rows > 0)
        .then(|| format!("Left out {rows} that a search tuned one of the prompts on."))
}

fn verdict(diff: &Diff) -> Vec<String> {
    let title = match diff.verdict() {
        GateVerdict::Ship => style("Ship.").green(),
        GateVerdict::NeedMoreWork => style("Needs more work.").yellow(),
        GateVerdict::Hold => style("Hold.").red(),
        GateVerdict::Unspecified => style("No verdict: every row needs a score on every arm."),
    };
    let rulings =
        diff.gates.iter().map(|it| vec![word(it.gate()), word(it.verdict()), inline(&it.reason)]);
    let rulings = indented(table("<<<", &rulings.collect::<Vec<_>>()));
    [title.bold().to_string()].into_iter().chain(rulings).collect()
}

pub(super) fn missing(global: &Global, diff: &Diff, (role, arm): &(&str, &Arm)) -> Option<String> {
    let mut rows: Vec<_> =
        arm.missing_rows.iter().take(MISSING_SHOWN).map(u32::to_string).collect();
    rows.extend((arm.missing as usize > rows.len()).then(|| "…".into()));
    let (lacks, rows, id) = (count(arm.missing, "row"), rows.join(", "), short(&arm.experiment));
    let sequel = match diff.verdict() {
        GateVerdict::Unspecified => format!("Go on: lathe resume {id}{}", whereabouts(global)),
        _ => "That counts against the candidate.".into(),
    };
    (arm.missing > 0).then(|| format!("  The {role} lacks {lacks} ({rows}). {sequel}"))
}
