//! A search, a line a round.

use lathe_domain::text::clip;
use lathe_proto::v1::{Candidate, Optimization, Round, Standing};

use super::text::{count, inline, percent, word};

/// The baseline and every finished round. Each entry stays as it is while the run goes on.
pub fn entries(search: &Optimization) -> Vec<String> {
    let baseline = search.baseline.iter().map(|baseline| {
        let rows = if search.rows.is_some_and(|rows| rows.test > 0) { " on selection" } else { "" };
        format!("Baseline  {} {}{rows}", percent(baseline.score), inline(&search.measure))
    });
    let rows = search.rows.unwrap_or_default().judged;
    baseline
        .chain(search.rounds.iter().filter(|it| it.finished).map(|it| round(it, rows)))
        .collect()
}

fn round(round: &Round, selection: u32) -> String {
    let cohorts = round.candidates.chunk_by(|a, b| a.strategy == b.strategy);
    let line = |cohort: &[Candidate]| {
        Vec::from_iter(cohort.iter().map(|it| candidate(it, selection))).join(" · ")
    };
    let candidates: Vec<_> = cohorts.map(line).collect();
    let errors =
        round.candidates.iter().flat_map(|it| &it.steps).filter_map(|step| step.error.as_ref());
    let warnings = round.candidates.iter().flat_map(|candidate| &candidate.warnings);
    let notes = errors.chain(warnings).cloned().chain(round.candidates.iter().filter_map(pasted));
    let mut notes: Vec<_> = notes.collect();
    notes.dedup();
    let notes = notes.into_iter().map(|note| format!("\n          {}", inline(&clip(&note, 300))));
    format!(
        "Round {:<3} {}{}",
        round.number,
        candidates.join("\n          "),
        notes.collect::<String>()
    )
}

fn candidate(candidate: &Candidate, selection: u32) -> String {
    let strategy = candidate.author.clone().unwrap_or_else(|| word(candidate.strategy()));
    let name = match candidate.rows {
        0 => strategy,
        rows if rows < selection => {
            format!("{} {strategy} on {}", percent(candidate.score), count(rows, "row"))
        }
        _ => format!("{} {strategy}", percent(candidate.score)),
    };
    match candidate.standing() {
        Standing::Better => format!("{name}, new best"),
        Standing::Shorter => format!("{name}, as good and shorter"),
        Standing::RunnerUp => format!("{name}, runner-up"),
        Standing::Costlier => format!("{name}, not worth its length"),
        Standing::Tied | Standing::Worse => name,
        other if candidate.rows > 0 => format!("{name}, {}", word(other)),
        other => format!("{name} {}", word(other)),
    }
}

fn pasted(candidate: &Candidate) -> Option<String> {
    let rows: Vec<_> = candidate.pasted_rows.iter().map(u32::to_string).collect();
    (!rows.is_empty()).then(|| format!("A rewrite pastes in training rows: {}.", rows.join(", ")))
}
