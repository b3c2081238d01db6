//! A run at a glance: how it ended, what it showed, what it cost and what to do next.

use std::path::Path;

use console::style;
use lathe_domain::stats::contrast::is_a_loss;
use lathe_proto::v1::{self, Optimization, Run, State, Test, Verdict, run::Details};

use super::{
    diff, experiment, fusion, rounds, spending,
    text::{self, confidence, inline, number, percent, points, safe, short, table, word},
};
use crate::global::{DEFAULT_DATA_DIR, Global};

/// Paragraphs of lines.
pub type Page = Vec<Vec<String>>;

pub fn of(global: &Global, run: &Run, in_full: bool) -> String {
    let mut page = vec![heading(run)];
    match &run.details {
        Some(Details::Optimization(search)) => {
            page.extend(in_full.then(|| rounds::entries(search)));
            page.extend(optimization(search, run.state() == State::Completed));
        }
        Some(Details::Experiment(it)) => page.extend(experiment::page(it, in_full)),
        Some(Details::Comparison(it)) => page.extend(super::comparison::page(it)),
        Some(Details::External(it)) => page.push(super::comparison::external(it)),
        Some(Details::Fusion(it)) => page.extend(fusion::page(it, in_full)),
        None => {}
    }
    page.push(text::warnings(&run.warnings));
    page.extend(in_full.then(|| children(run)));
    page.extend(in_full.then(|| indented(spending::ledger(run))));
    page.push(spending::totals(run).into_iter().chain(next_steps(global, run)).collect());
    let gap = if in_full { "" } else { "\n" };
    format!("{gap}{}", text::paragraphs(&page))
}

fn heading(run: &Run) -> Vec<String> {
    let why = match run.reason.as_deref() {
        None | Some("finished") => String::new(),
        Some("goals_met") => ": the goals are met on selection".into(),
        Some("no_improvement") => ": further rounds found nothing better".into(),
        Some("max_rounds") => ": all its rounds are played".into(),
        Some("max_evaluations") => ": its evaluations are used up".into(),
        Some("budget") => ": its budget is spent".into(),
        Some("cell_failed") => " at its first failed cell".into(),
        Some("user") => " on request".into(),
        Some(other) => format!(": {}", inline(other).replace('_', " ")),
    };
    let (name, state) = (style(inline(&run.name)).bold(), word(run.state()));
    let is = if run.state() == State::Running { "is " } else { "" };
    let heading = format!("{name} ({}) {is}{state}{why}.", short(&run.id));
    [heading].into_iter().chain(run.message.as_deref().map(safe)).collect()
}

fn optimization(search: &Optimization, is_over: bool) -> Page {
    let (Some(baseline), Some(best)) = (&search.baseline, &search.best) else { return Page::new() };
    // A search that was cut short may not have measured its best on all of them.
    let selection_rows = match baseline.rows == best.rows {
        true => number(best.rows),
        false => format!("{} (best: {})", number(baseline.rows), number(best.rows)),
    };
    let mut scores = vec![
        vec![inline(&search.measure), "rows".into(), "baseline".into(), "best".into()],
        vec!["selection".into(), selection_rows, percent(baseline.score), percent(best.score)],
    ];
    if let Some(test) = &search.test {
        scores.push(vec![
            "test".into(),
            number(test.rows),
            percent(test.baseline),
            percent(test.best),
        ]);
    }
    let has_rivals =
        search.rounds.iter().flat_map(|it| &it.candidates).any(|it| it.score.is_some());
    let mut findings =
        search.test.iter().flat_map(|test| verdict(test, has_rivals)).collect::<Vec<_>>();
    if !search.goals.is_empty() {
        let met = |is_met| if is_met { "met" } else { "not met" };
        let on_test = search.test.as_ref().map(|test| format!(", {} on test", met(test.goals_met)));
        let (goals, on_selection) = (inline(&search.goals.join(", ")), met(search.goals_met));
        findings.push(format!(
            "Goals ({goals}): {on_selection} on selection{}.",
            on_test.unwrap_or_default()
        ));
    }
    let mut page = vec![indented(table("<>>>", &scores)), findings];
    if best.version != baseline.version {
        let so_far = if is_over { "" } else { " so far" };
        let has_lost = search.test.as_ref().and_then(|test| test.gain).is_some_and(is_a_loss);
        let what = if has_lost { "The prompt that lost on test" } else { "The best prompt" };
        let title = format!("{what}{so_far}, from round {}:", best.round);
        page.push([title].into_iter().chain(indented(diff::lines(baseline, best))).collect());
    }
    page
}

fn verdict(test: &Test, has_rivals: bool) -> Vec<String> {
    let interval = test.low.zip(test.high).map(|(low, high)| {
        format!(" ({} interval {} to {})", confidence(test.confidence), points(low), points(high))
    });
    let gain = test.gain.map_or("no gain could be measured".into(), |gain| {
        format!("{} points{}", points(gain), interval.unwrap_or_default())
    });
    let (title, rest) = match test.verdict() {
        Verdict::Improved => {
            (style("Improved:").green(), format!("{gain} on rows the search never saw."))
        }
        Verdict::Worse => {
            (style("Worse:").red(), format!("{gain} on unseen rows. Keep the baseline."))
        }
        Verdict::Unchanged if !has_rivals => {
            (style("Unchanged:"), "no candidate was measured.".into())
        }
        Verdict::Unchanged => (style("Unchanged:"), "no candidate beat the baseline.".into()),
        _ if test.gain.is_some_and(is_a_loss) => {
            (style("Inconclusive:").yellow(), format!("{gain} on unseen rows. Keep the baseline."))
        }
        Verdict::Inconclusive | Verdict::Unspecified => (
            style("Inconclusive:").yellow(),
            format!("{gain} on unseen rows, which could be luck."),
        ),
    };
    let looks = (test.looks > 1 && test.verdict() != Verdict::Unchanged).then(|| {
        format!(
            "These test rows have now judged {} searches, so it takes more to rule out luck.",
            test.looks
        )
    });
    [format!("{} {rest}", title.bold())].into_iter().chain(looks).collect()
}

fn children(run: &Run) -> Vec<String> {
    let row = |child: &v1::Child| {
        let cells = child.cells.unwrap_or_default();
        let done = match cells.total {
            0 => String::new(),
            total => format!("{}/{}", number(total - cells.pending), number(total)),
        };
        vec![short(&child.id).into(), inline(&child.name), word(child.state()), done]
    };
    // A race measures a version in batches, each of which holds the one before.
    let is_last = |&(at, child): &(usize, &v1::Child)| {
        run.children[at + 1..].iter().all(|it| it.name != child.name)
    };
    let last = run.children.iter().enumerate().filter(is_last).map(|(_, child)| row(child));
    indented(table("<<<>", &last.collect::<Vec<_>>()))
}

fn next_steps(global: &Global, run: &Run) -> Vec<String> {
    let (has_best, has_failed_cells) = match &run.details {
        Some(Details::Optimization(search)) => (search.best.is_some(), false),
        Some(Details::Comparison(it)) => (it.test.is_some(), false),
        Some(Details::Experiment(it)) => {
            (false, run.parent.is_none() && it.cells.is_some_and(|it| it.failed > 0))
        }
        _ => (false, false),
    };
    let raise = match (run.reason.as_deref(), &run.message) {
        (Some("budget"), Some(why)) if why.contains("max_calls") => " --max-calls N",
        (Some("budget"), _) => " --max-cost USD",
        _ => "",
    };
    let is_tested = matches!(&run.details, Some(Details::Optimization(search))
        if search.test.as_ref().is_some_and(|test| test.verdict() != Verdict::Unchanged));
    let steps = [
        (run.state() == State::Running, "Follow it:", "watch", ""),
        (matches!(run.state(), State::Stopped | State::Failed), "Go on:", "resume", raise),
        (
            run.state() == State::Completed && has_failed_cells,
            "Run the failed cells again:",
            "resume",
            "",
        ),
        (is_tested, "Put it to the gates:", "diff", ""),
        (
            has_best,
            if has_lost(run) { "Take the baseline:" } else { "Take the prompt:" },
            "export",
            " --format messages",
        ),
        (run.kind() == v1::Kind::Experiment, "See every row:", "export", " --format csv"),
        (run.kind() == v1::Kind::Fusion, "See every step:", "export", " --out DIR"),
    ];
    let step = |(_, title, command, flags): (bool, &str, &str, &str)| {
        vec![
            title.into(),
            format!("lathe {command} {}{flags}{}", short(&run.id), whereabouts(global)),
        ]
    };
    let mut lines =
        table("<<", &steps.into_iter().filter(|step| step.0).map(step).collect::<Vec<_>>());
    let may_be_the_jobs = [
        "configuration",
        "outage",
        "invalid_reply",
        "evaluation_invalid",
        "output_too_large",
        "window_exceeded",
    ];
    if may_be_the_jobs.contains(&run.reason()) {
        lines
            .push("A resume does not read the job file. If you change that, give it again.".into());
    }
    lines
}

/// Whether a search's best has lost to its baseline on test.
fn has_lost(run: &Run) -> bool {
    let best = match &run.details {
        Some(Details::Optimization(search)) => search.best.as_ref().map(|best| &best.version),
        Some(Details::Comparison(all)) => {
            all.methods.first().and_then(|first| first.version.as_ref())
        }
        _ => None,
    };
    best != run.result_version.as_ref()
}

/// The flag that another command needs to find this run, unless the environment supplies it.
pub(super) fn whereabouts(global: &Global) -> String {
    let (flag, variable, value) = match global.server() {
        Some(server) => ("--server", "LATHE_SERVER", server.into()),
        None => ("--data-dir", "LATHE_DATA_DIR", global.data_dir.to_string_lossy()),
    };
    let implied = std::env::var(variable).unwrap_or(DEFAULT_DATA_DIR.into());
    match Path::new(&implied) == Path::new(value.as_ref()) {
        true => String::new(),
        false => format!(" {flag} {}", inline(&shlex::try_quote(&value).unwrap_or_default())),
    }
}

pub fn indented(lines: Vec<String>) -> Vec<String> {
    lines.into_iter().map(|line| format!("  {line}").trim_end().into()).collect()
}
