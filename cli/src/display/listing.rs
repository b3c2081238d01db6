//! Runs, a line each.

use std::time::{Duration, UNIX_EPOCH};

use indicatif::HumanDuration;
use lathe_domain::{access::Project, text::clip};
use lathe_proto::v1::{Run, run::Details};

use super::text::{inline, number, percent, short, table, word};

pub fn of(runs: &[Run]) -> String {
    if runs.is_empty() {
        return "No runs yet. `lathe init DATA` writes a job file, and `lathe run` runs it.".into();
    }
    let heading =
        ["ID", "NAME", "KIND", "MODEL", "STATE", "RESULT", "CALLS", "STARTED"].map(String::from);
    let mut rows: Vec<_> = [heading.to_vec()].into_iter().chain(runs.iter().map(row)).collect();
    if runs.iter().any(|run| run.project != Project::default().to_string()) {
        let projects = ["PROJECT"].into_iter().chain(runs.iter().map(|run| &*run.project));
        rows.iter_mut().zip(projects).for_each(|(row, project)| row.push(project.into()));
    }
    table("<<<<<<><<", &rows).join("\n")
}

fn row(run: &Run) -> Vec<String> {
    let result = match &run.details {
        Some(Details::Optimization(search)) => match (&search.test, &search.best) {
            (Some(test), _) => {
                format!(
                    "{} → {} {}",
                    percent(test.baseline),
                    percent(test.best),
                    word(test.verdict())
                )
            }
            (None, best) => percent(best.as_ref().and_then(|best| best.score)),
        },
        Some(Details::Experiment(it)) => {
            let score = percent(it.metrics.as_ref().and_then(|it| it.score));
            match it.cells.map_or(0, |cells| cells.failed) {
                0 => score,
                failed => format!("{score}, {} failed", number(failed)),
            }
        }
        Some(Details::Fusion(it)) => super::fusion::result(it),
        Some(Details::Comparison(it)) => super::comparison::result(it),
        Some(Details::External(_)) | None => String::new(),
    };
    let created =
        Duration::from_secs(run.create_time.map_or(0, |time| time.seconds.unsigned_abs()));
    let age = (UNIX_EPOCH + created).elapsed().unwrap_or_default();
    vec![
        short(&run.id).into(),
        inline(&clip(&run.name, 40)),
        word(run.kind()),
        super::alternatives::name(run.model()),
        word(run.state()),
        result,
        number(run.usage.unwrap_or_default().calls),
        format!("{} ago", HumanDuration(age)),
    ]
}
