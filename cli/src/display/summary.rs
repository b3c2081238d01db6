//! A run at a glance: how it ended, what it showed, what it cost and what to do next.

use std::path::Path;

use console::style;
use lathe_proto::v1::{self, Run, State, Test, Verdict, run::Details};

use super::{
    experiment, fusion, rounds, spending,
    text::{self, inline, number, safe, short, table, word},
};
use crate::global::{DEFAULT_DATA_DIR, Global};

/// Paragraphs of lines.
pub type Page = Vec<Vec<String>>;

pub fn of(global: &Global, run: &Run, in_full: bool) -> String {
    let mut page = vec![heading(run)];
    match &run.details {
        Some(Details::Optimization(search)) => {
            page.extend(in_full.then(|| rounds::entries(search)));
            page.extend(super::optimization::page(search, run.state() == State::Completed));
        }
        Some(Details::Experiment(it)) => {
            page.extend(run.lineup.iter().map(super::alternatives::lineup));
            page.extend(experiment::page(it, run.accuracy_word(), in_full));
        }
        Some(Details::Comparison(it)) => page.extend(super::comparison::page(it)),
        Some(Details::External(it)) => page.push(super::comparison::external(it)),
        Some(Details::Fusion(it)) => page.extend(fusion::page(it, in_full)),
        None => {}
    }
    page.push(notes(run));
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
        Some("perfect_score") => ": the best gets all of selection right".into(),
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

fn notes(run: &Run) -> Vec<String> {
    let agreement = run.agreement_with.iter().map(|model| {
        format!(
            "The expected answers are those of {}. Agreeing with them is not the same as being \
             right.",
            inline(model)
        )
    });
    let batches = (run.open_batches > 0).then(|| {
        let fate = match run.state() {
            State::Cancelled => "It is still cancelling them, and may bill some of their calls.",
            _ => "Their replies are fetched when the run goes on, and are not bought again.",
        };
        format!("Batches at the provider: {}. {fate}", run.open_batches)
    });
    agreement.chain(batches.filter(|_| run.state() != State::Running)).collect()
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
    let has_a_difference =
        |test: &Test| ![Verdict::Unchanged, Verdict::NoWorse].contains(&test.verdict());
    let is_tested = matches!(&run.details, Some(Details::Optimization(search))
        if search.test.as_ref().is_some_and(has_a_difference));
    let retrieves = matches!(&run.details, Some(Details::Optimization(search))
        if search.best.as_ref().is_some_and(|best| best.retrieval.is_some()));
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
            if retrieves { " --format messages --row 1" } else { " --format messages" },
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
