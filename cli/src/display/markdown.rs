//! A diff as a pull request's comment. It answers first what a reviewer asks: did this break anything?

use lathe_domain::text::{clip, count, percent, points};
use lathe_proto::v1::{Diff, GateKind, GateVerdict, RowChange, Ruling};

use super::{
    gates::{arms, left_out, lift, missing},
    text::{dollars, inline, number},
};
use crate::{failure::Result, global::Global};

/// Rows that could hide a greater loss than this are too few to vouch for a change.
const TELLING_LOSS: f64 = 0.15;

pub fn has_regressed(diff: &Diff) -> bool {
    diff.gates.iter().any(is_regression)
}

fn is_regression(ruling: &Ruling) -> bool {
    ruling.gate() == GateKind::Regression
}

pub fn show(global: &Global, diff: &Diff) -> Result<()> {
    let title = match diff.verdict() {
        _ if has_regressed(diff) => "Regression",
        _ if diff.lift.is_none() && diff.gates.is_empty() => "No verdict",
        GateVerdict::Ship => "Better",
        _ if diff.detectable_loss.is_none_or(|loss| loss > TELLING_LOSS) => "Too few rows to tell",
        _ => "No regression",
    };
    let (regressions, rulings): (Vec<_>, Vec<_>) =
        diff.gates.iter().partition(|it| is_regression(it));
    let arms = arms(diff);
    let scores = arms.iter().map(|(role, arm)| {
        vec![
            role.to_string(),
            code(&arm.name),
            code(&arm.model),
            percent(arm.score),
            arm.cost_per_1000_usd.map(|it| escaped(&dollars(it))).unwrap_or_default(),
            arm.latency.map(|it| format!("{} ms", number(it.p50_ms))).unwrap_or_default(),
        ]
    });
    let sensitivity = diff.detectable_loss.filter(|_| regressions.is_empty()).map(|loss| {
        format!(
            "These rows would show a loss of about {} points or more.",
            points(loss).replace('+', "")
        )
    });
    let findings =
        diff.lift.iter().flat_map(|it| lift(diff, it)).chain(sensitivity).chain(left_out(diff));
    let findings = findings
        .chain(rulings.iter().map(|it| it.reason.clone()))
        .chain(diff.warnings.iter().cloned());
    let findings = findings.chain(arms.iter().filter_map(|arm| missing(global, diff, arm)));

    let blocks = [
        format!("### {title}"),
        lines(regressions.iter().map(|it| format!("- **{}**", escaped(&it.reason)))),
        table(&["", "Job", "Model", "Score", "1,000 rows", "Median latency"], scores),
        lines(findings.map(|it| format!("- {}", escaped(it.trim())))),
        changes("broken", diff.broken, &diff.broken_rows),
        changes("fixed", diff.fixed, &diff.fixed_rows),
    ];
    let text = Vec::from_iter(blocks.into_iter().filter(|block| !block.is_empty())).join("\n\n");
    super::line(&mut std::io::stdout(), &text)
}

fn changes(word: &str, rows: u32, listed: &[RowChange]) -> String {
    if listed.is_empty() {
        return String::new();
    }
    let row = |it: &RowChange| {
        let texts = [&it.input, it.expected(), &it.baseline_answer, &it.candidate_answer].map(code);
        [it.row.to_string()].into_iter().chain(texts).collect()
    };
    let table =
        table(&["Row", "Input", "Expected", "Baseline", "Candidate"], listed.iter().map(row));
    let first = if listed.len() < rows as usize {
        format!(", the first {}", listed.len())
    } else {
        String::new()
    };
    format!(
        "<details><summary>{} {word}{first}</summary>\n\n{table}\n\n</details>",
        count(rows, "row")
    )
}

fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let heading = [header.join(" | "), vec!["---"; header.len()].join(" | ")];
    lines(
        heading
            .into_iter()
            .chain(rows.map(|cells| cells.join(" | ")))
            .map(|cells| format!("| {cells} |")),
    )
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    Vec::from_iter(lines).join("\n")
}

/// A row's or a model's text in a table's cell. As code, it makes no link and mentions nobody.
fn code(text: &str) -> String {
    let text = inline(&clip(text, 120)).replace('`', "'").replace('|', "¦");
    if text.trim().is_empty() { String::new() } else { format!("`{text}`") }
}

/// One of our sentences. What it quotes, such as the name of a class, is the user's.
fn escaped(sentence: &str) -> String {
    let plain = |text: &str| {
        text.chars()
            .flat_map(|c| r"\`*_[]<>&$|~".contains(c).then_some('\\').into_iter().chain([c]))
            .collect::<String>()
    };
    let sentence = inline(sentence);
    match sentence.split_once('"').and_then(|(before, rest)| Some((before, rest.rsplit_once('"')?)))
    {
        Some((before, (quoted, after))) => plain(before) + &code(quoted) + &plain(after),
        None => plain(&sentence),
    }
}
