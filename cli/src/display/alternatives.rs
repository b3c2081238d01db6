//! Several models side by side, by score and cost.

use lathe_domain::text::clip;
use lathe_proto::v1::{self, Fate, Lineup, Optimization, Test, Verdict};

use super::{
    summary::indented,
    text::{confidence, count, dollars, inline, number, percent, points, short},
};
use crate::display::text::{table, word};

pub fn saving(test: &Test) -> Option<String> {
    let (old, new) = test
        .baseline_cost_per_1000_usd
        .zip(test.best_cost_per_1000_usd)
        .filter(|_| test.verdict() != Verdict::Unchanged)?;
    let costs = format!("1,000 rows cost {} in place of {}", dollars(new), dollars(old));
    Some(match new < old {
        true => format!(
            "{costs}, which saves {} ({}).",
            dollars(old - new),
            percent(Some(1.0 - new / old))
        ),
        false => format!("{costs}."),
    })
}

pub fn front(search: &Optimization) -> Vec<String> {
    let role = |point: &v1::Point| {
        let roles = [(&search.baseline, "baseline"), (&search.best, "best")].into_iter();
        let held =
            roles.filter(|(it, _)| it.as_ref().is_some_and(|it| it.version == point.version));
        Vec::from_iter(held.map(|(_, role)| role)).join(", ")
    };
    let row = |it: &v1::Point| {
        vec![
            short(&it.version).into(),
            name(&it.model),
            percent(Some(it.score)),
            cost(it.cost_per_1000_usd),
            role(it),
        ]
    };
    let header =
        ["version", "model", &inline(&search.measure), "1,000 rows"].map(String::from).to_vec();
    let rows = Vec::from_iter([header].into_iter().chain(search.front.iter().map(row)));
    let title =
        "On selection, which flatters them, nothing beat these on both score and cost:".into();
    [title]
        .into_iter()
        .chain(indented(table("<<>><", &rows)))
        .filter(|_| search.front.len() > 1)
        .collect()
}

pub fn trials(search: &Optimization) -> Vec<String> {
    let row = |it: &v1::Trial| {
        let fate = match it.fate() {
            Fate::Unspecified => "not finished",
            Fate::Measured => "had the best prompt as it was",
            Fate::Searched => "had a search of its own",
            Fate::Hopeless => "dropped as hopeless",
            Fate::Dearer => "dropped, since one that costs no more is good enough",
            Fate::Failed => "could not be measured",
        };
        let score = it.score.map(|_| format!("{} on {}", percent(it.score), count(it.rows, "row")));
        vec![name(&it.model), score.unwrap_or_default(), fate.into()]
    };
    let rows = indented(table("<><", &Vec::from_iter(search.alternatives.iter().map(row))));
    ["The alternatives:".into()]
        .into_iter()
        .chain(rows)
        .filter(|_| !search.alternatives.is_empty())
        .collect()
}

pub fn lineup(lineup: &Lineup) -> Vec<String> {
    let interval = format!("{} interval", confidence(lineup.confidence));
    let header =
        ["model", &inline(&lineup.measure), "1,000 rows", "median", "p95", "gain", &interval];
    let row = |it: &v1::ModelResult| {
        let [median, tail] = latency(it.latency);
        let interval =
            it.low.zip(it.high).map(|(low, high)| format!("{} to {}", points(low), points(high)));
        let against = [it.gain.map(points), interval, it.gain.map(|_| word(it.verdict()))];
        let figures =
            [name(&it.model), percent(it.score), cost(it.cost_per_1000_usd), median, tail];
        figures.into_iter().chain(against.map(Option::unwrap_or_default)).collect()
    };
    let rows = [header.map(String::from).to_vec()].into_iter().chain(lineup.models.iter().map(row));
    indented(table("<>>>>>><", &Vec::from_iter(rows)))
}

/// The median and the 95th percentile.
fn latency(latency: Option<v1::Latency>) -> [String; 2] {
    latency
        .map(|it| [it.p50_ms, it.p95_ms].map(|ms| format!("{} ms", number(ms))))
        .unwrap_or_default()
}

fn cost(cost: Option<f64>) -> String {
    cost.map(dollars).unwrap_or_default()
}

pub fn name(model: &str) -> String {
    inline(&clip(model, 40))
}
