//! A search, a line a round.

use lathe_domain::text::clip;
use lathe_proto::v1::{Candidate, Optimization, Round, Standing};

use super::text::{inline, percent, word};

/// The baseline and every finished round. Each entry stays as it is while the run goes on.
pub fn entries(search: &Optimization) -> Vec<String> {
    let baseline = search.baseline.iter().map(|baseline| {
        let rows = if search.rows.is_some_and(|rows| rows.test > 0) { " on selection" } else { "" };
        format!("Baseline  {} {}{rows}", percent(baseline.score), inline(&search.measure))
    });
    baseline.chain(search.rounds.iter().filter(|round| round.finished).map(round)).collect()
}

fn round(round: &Round) -> String {
    let candidates: Vec<_> = round.candidates.iter().map(candidate).collect();
    let errors =
        round.candidates.iter().flat_map(|it| &it.steps).filter_map(|step| step.error.as_ref());
    let warnings = round.candidates.iter().flat_map(|candidate| &candidate.warnings);
    let notes =
        errors.chain(warnings).map(|note| format!("\n          {}", inline(&clip(note, 300))));
    format!("Round {:<3} {}{}", round.number, candidates.join(" · "), notes.collect::<String>())
}

fn candidate(candidate: &Candidate) -> String {
    let (strategy, score) = (
        candidate.author.clone().unwrap_or_else(|| word(candidate.strategy())),
        percent(candidate.score),
    );
    match candidate.standing() {
        Standing::Better => format!("{score} {strategy}, new best"),
        Standing::Shorter => format!("{score} {strategy}, as good and shorter"),
        Standing::Tied | Standing::Worse => format!("{score} {strategy}"),
        Standing::Refused | Standing::Failed | Standing::Dropped | Standing::Unspecified => {
            format!("{strategy} {}", word(candidate.standing()))
        }
    }
}
