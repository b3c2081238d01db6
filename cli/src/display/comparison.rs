//! A comparison's table, and what it shows.

use lathe_proto::v1::{Charge, Comparison, ExternalSearch, Margin, MethodResult, Verdict};

use super::text::{confidence, count, inline, number, percent, points, short, table, word};

/// One line for each method that has finished its search.
pub fn entries(comparison: &Comparison) -> Vec<String> {
    let entry = |method: &MethodResult| {
        let calls = count(method.charge?.calls, "call");
        Some(format!("{} chose {} in {calls}.", method.name, short(method.version.as_ref()?)))
    };
    comparison.methods.iter().filter_map(entry).collect()
}

/// Paragraphs of lines.
pub fn page(comparison: &Comparison) -> Vec<Vec<String>> {
    let Some(test) = &comparison.test else { return vec![entries(comparison)] };
    let measure = inline(&comparison.measure);
    let heads =
        ["", "method", &measure, "gain", "interval", "", "calls", "cost", "time", "version"];
    let mut rows = vec![heads.map(String::from).to_vec()];
    rows.extend(comparison.methods.iter().map(row));
    rows.push(vec![String::new(), "baseline".into(), percent(test.baseline)]);
    let rows = table("><>><<>>><", &rows).into_iter().map(|line| format!("  {line}"));

    let mut findings = Vec::new();
    if let [first, rest @ ..] = &comparison.methods[..] {
        findings.extend(rest.iter().filter_map(|other| {
            let margin = first.over_methods.get(&other.name)?;
            let how = if margin.verdict() == Verdict::Improved { "beats" } else { "ties with" };
            let (gain, interval) = (margin.gain.map(points)?, interval(margin));
            Some(format!("{} {how} {}: {gain} points ({interval}).", first.name, other.name))
        }));
    }
    let charge = test.charge.unwrap_or_default();
    let mut notes = vec![
        format!(
            "Scores are on {} that no method saw. Intervals are at {}, so that all hold \
             together.",
            count(test.rows, "test row"),
            confidence(test.confidence),
        ),
        format!(
            "Calls and cost are of each search, as if it had run alone. The test took {}{}.",
            count(charge.calls, "call"),
            charge.cost_usd.map(|_| format!(" and {}", cost(charge))).unwrap_or_default(),
        ),
    ];
    notes.extend((test.looks > 1).then(|| {
        format!(
            "These rows have now been used {} times, so it takes more to rule out luck.",
            test.looks
        )
    }));
    vec![rows.collect(), findings, notes]
}

/// For a listing.
pub fn result(comparison: &Comparison) -> String {
    let winner = comparison.test.as_ref().zip(comparison.methods.first());
    winner.map_or_else(String::new, |(test, it)| {
        let verdict = word(it.over_baseline.unwrap_or_default().verdict());
        format!("{} → {} {} {verdict}", percent(test.baseline), percent(it.score), it.name)
    })
}

pub fn external(search: &ExternalSearch) -> Vec<String> {
    let package = search.package.as_deref().map_or("Its command".into(), inline);
    let used = format!(
        "{package} has used {} of {}, and {} of {} to the optimizer.",
        number(search.evaluations),
        count(search.max_evaluations, "evaluation"),
        number(search.requests),
        count(search.max_requests, "request"),
    );
    let resumed = search.resumed_from.iter().map(|run| format!("It went on from {}.", short(run)));
    [used].into_iter().chain(resumed).collect()
}

fn row(method: &MethodResult) -> Vec<String> {
    let margin = method.over_baseline.unwrap_or_default();
    let search = method.charge.unwrap_or_default();
    vec![
        method.rank().to_string(),
        method.name.clone(),
        percent(method.score),
        margin.gain.map_or("–".into(), points),
        interval(&margin),
        word(margin.verdict()),
        number(search.calls),
        cost(search),
        format!("{:.0} s", method.duration_seconds()),
        short(method.version()).into(),
    ]
}

fn interval(margin: &Margin) -> String {
    let ends = margin.low.zip(margin.high);
    ends.map_or("–".into(), |(low, high)| format!("{} to {}", points(low), points(high)))
}

fn cost(charge: Charge) -> String {
    let about = if charge.exact { "" } else { "~" };
    charge.cost_usd.map_or("–".into(), |cost| format!("{about}{}", super::text::dollars(cost)))
}
