//! Choosing how sure the neighbours' vote must be to answer in a model's place. Every threshold is
//! tried on cells that are stored, so this takes no call.

use lathe_domain::{
    scoring::cell::RowCells,
    stats::contrast::{Bar, Pairing},
};

/// The cheapest first. At the first, the vote answers every row.
const THRESHOLDS: [f64; 7] = [0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99];
/// Some threshold will always be only just good enough, and would then fail half its tests. So one
/// is taken for being cheap only at these odds.
const SURE: f64 = 0.99;

/// For each threshold, the baseline paired with what the version would answer behind that vote.
#[derive(Default)]
pub struct Replay([Pairing; THRESHOLDS.len()]);

impl Replay {
    pub fn push(&mut self, group: u64, baseline: &RowCells, version: &RowCells, vote: &RowCells) {
        let agreement = vote.iter().find_map(|cell| Some(cell.retrieved.as_ref()?.agreement));
        for (pairing, threshold) in self.0.iter_mut().zip(THRESHOLDS) {
            pairing.push(
                group,
                baseline,
                if agreement >= Some(threshold) { vote } else { version },
            );
        }
    }

    /// The lowest that is sure to clear the bar, or else the likeliest to.
    pub fn threshold(self, bar: &Bar, seed: u64) -> f64 {
        let odds = self.0.map(|pairing| pairing.odds_of_clearing(bar, seed).min(SURE));
        let likeliest = THRESHOLDS.into_iter().zip(odds).rev().max_by(|a, b| a.1.total_cmp(&b.1));
        likeliest.map_or(1.0, |(threshold, _)| threshold)
    }
}
