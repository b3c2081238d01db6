//! A route: what it serves, and how its lanes have done.

use std::collections::BTreeSet;

use lathe_domain::{
    invalid::listed,
    text::{clip, count, number, percent, short},
};
use lathe_proto::v1::{Lane, Route};

use super::{
    summary::indented,
    text::{dollars, inline, paragraphs, table},
};

const CLASSES_SHOWN: usize = 12;

pub fn state(route: &Route) -> Vec<String> {
    let named = |lane: &Lane| format!("{} on {}", short(&lane.version), inline(&lane.model));
    let production = route.production.iter().map(|lane| match route.stopped {
        true => format!("{} is stopped. It had {}.", route.name, named(lane)),
        false => format!(
            "{} serves {}, and reads {}.",
            route.name,
            named(lane),
            inline(&listed(&route.variables))
        ),
    });
    let canary = route.canary.iter().zip(&route.trial).map(|(lane, trial)| {
        let shadow = if trial.shadow { " in shadow" } else { "" };
        format!(
            "Its canary is {}, for {} of the callers{shadow}. {}",
            named(lane),
            percent(Some(trial.share)),
            trial.describe()
        )
    });
    production.chain(canary).collect()
}

pub fn in_full(route: &Route) -> String {
    let lanes = Vec::from_iter(route.production.iter().chain(&route.canary));
    let line = |name: &str, figure: &dyn Fn(&Lane) -> String| {
        Vec::from_iter(
            [inline(&clip(name, 40))].into_iter().chain(lanes.iter().map(|it| figure(it))),
        )
    };
    let time = |ms: Option<u32>| ms.map(|ms| format!("{} ms", number(ms))).unwrap_or_default();
    let mut rows = vec![
        ["", "production", "canary"][..=lanes.len()].iter().map(|it| (*it).into()).collect(),
        line("requests", &|it| number(it.requests)),
        line("errors", &|it| number(it.errors)),
    ];
    let causes = BTreeSet::from_iter(lanes.iter().flat_map(|it| it.errors_by_cause.keys()));
    rows.extend(causes.into_iter().map(|cause| {
        line(&format!("· {cause}"), &|it| {
            number(it.errors_by_cause.get(cause).copied().unwrap_or(0))
        })
    }));
    rows.extend([
        line("median latency", &|it| time(it.p50_ms)),
        line("95th percentile", &|it| time(it.p95_ms)),
        line("99th percentile", &|it| time(it.p99_ms)),
        line("cost", &|it| it.usage.unwrap_or_default().cost_usd.map_or("unknown".into(), dollars)),
    ]);
    let classes = route.classes();
    rows.extend(classes.iter().take(CLASSES_SHOWN).map(|class| {
        line(class, &|it| percent(Some(it.classes.get(*class).copied().unwrap_or(0.0))))
    }));
    rows.extend(
        (classes.len() > CLASSES_SHOWN)
            .then(|| vec![format!("({} more)", classes.len() - CLASSES_SHOWN)]),
    );

    let settings = route.settings.clone().unwrap_or_default();
    let cap =
        settings.daily_cap_usd.map(|cap| format!(" of its {}", dollars(cap))).unwrap_or_default();
    let text = match settings.keep_text_days {
        None => "It keeps requests' text".into(),
        Some(0) => "It keeps no text".into(),
        Some(days) => format!("It keeps text for {}", count(days.unsigned_abs(), "day")),
    };
    let terms = format!(
        "{text}, allows a request {} s, and has spent {}{cap} today.",
        settings.deadline_seconds(),
        dollars(route.spent_today_usd)
    );
    paragraphs(&[state(route), indented(table("<>>", &rows)), vec![terms]])
}
