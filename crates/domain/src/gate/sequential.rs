//! The sequential gate: a bet on the candidate, row after row.
//!
//! If the lift is no more than the threshold the bet is fair at best, so its wealth ever reaches
//! 1/α with a chance of at most α, however often it is looked at.
//!
//! That holds only if each look goes on from the last. But rows are bet on in a seeded order, since
//! a file may be sorted, and rows that are added then fall among the earlier ones and give the bet
//! a new run of luck. So a second bet, which no order can change, must have been won as well.

use super::{Gate, GateKind, GateVerdict, Ruling};
use crate::{stats::Bet, text::count};

const MAX_STAKE: f64 = 0.5;

pub(super) fn rule(gate: &Gate, max_rows: u32, deltas: &[f64]) -> Ruling {
    let (fair, target) = ((1.0 + gate.threshold) / 2.0, 1.0 / gate.alpha);
    let (mut wealth, mut rows) = (1.0, 0);
    // Each starts with half a row's worth of prior, which keeps the first stakes small.
    let (mut sum, mut squares) = (0.5, 0.25);
    let has_won = |wealth, rows| rows >= gate.min_rows && wealth >= target;
    for delta in deltas.iter().take(max_rows as usize) {
        let (outcome, seen) = ((delta + 1.0) / 2.0, f64::from(rows + 1));
        let (edge, variance) = (sum / seen - fair, squares / seen);
        let stake = (edge / (variance + edge * edge)).clamp(0.0, MAX_STAKE);
        wealth *= 1.0 + stake * (outcome - fair);
        (rows, sum) = (rows + 1, sum + outcome);
        squares += (outcome - sum / (seen + 1.0)).powi(2);
        if has_won(wealth, rows) {
            break;
        }
    }

    let overall = at_fixed_stakes(deltas, fair);
    if has_won(wealth, rows) && overall < target {
        (wealth, rows) = (overall, max_rows.min(deltas.len() as u32));
    }

    let stands = format!(
        "After {} the evidence is {wealth:.1}, of the {target:.0} needed",
        count(rows, "distinct row")
    );
    let (verdict, reason) = if has_won(wealth, rows) {
        (GateVerdict::Ship, format!("{stands}."))
    } else if rows == max_rows {
        (
            GateVerdict::Hold,
            format!("{stands}. That is undecided, and no proof that nothing changed."),
        )
    } else {
        (GateVerdict::NeedMoreWork, format!("{stands}, and the rows ran out before {max_rows}."))
    };
    let figures = vec![("rows", rows.into()), ("evidence", wealth), ("needed", target)];
    Ruling { gate: GateKind::Sequential, verdict, reason, figures }
}

/// The wealth after every row. A product is the same in any order, so it is that of the order in
/// which the rows really came.
fn at_fixed_stakes(deltas: &[f64], fair: f64) -> f64 {
    let mut bet = Bet::default();
    deltas.iter().for_each(|delta| bet.add((delta + 1.0) / 2.0 - fair));
    bet.wealth()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict on a constant delta, with the rows that it took and the evidence.
    fn constant(gate: Gate, delta: f64, rows: usize) -> (GateVerdict, f64, f64) {
        let ruling = rule(&gate, gate.max_rows.unwrap(), &vec![delta; rows]);
        (ruling.verdict, ruling.figures[0].1, ruling.figures[1].1)
    }

    #[test]
    fn a_constant_gain_ships_as_soon_as_the_evidence_allows() {
        let (verdict, rows, evidence) = constant(Gate::sequential(100), 1.0, 100);
        assert_eq!((verdict, rows), (GateVerdict::Ship, 15.0));
        assert!((evidence - 22.737).abs() < 5e-4, "{evidence}");
        let (verdict, rows, _) = constant(Gate::sequential(100), 0.2, 100);
        assert_eq!((verdict, rows), (GateVerdict::Ship, 63.0));
    }

    #[test]
    fn it_waits_for_its_fewest_rows() {
        assert_eq!(constant(Gate { min_rows: 30, ..Gate::sequential(100) }, 1.0, 100).1, 30.0);
    }

    #[test]
    fn reaching_the_limit_holds_and_running_out_asks_for_more() {
        assert_eq!(constant(Gate::sequential(62), 0.2, 100).0, GateVerdict::Hold);
        assert_eq!(constant(Gate::sequential(100), 0.2, 62).0, GateVerdict::NeedMoreWork);
    }

    #[test]
    fn a_gain_no_larger_than_the_threshold_earns_nothing() {
        let gate = Gate { threshold: 0.2, ..Gate::sequential(500) };
        assert_eq!(constant(gate, 0.2, 500), (GateVerdict::Hold, 500.0, 1.0));
    }
}
