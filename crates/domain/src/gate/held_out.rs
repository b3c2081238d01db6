//! The held-out gate: one look at all rows.

use super::{Gate, GateKind, GateVerdict, Ruling};
use crate::{
    scoring::goal::TIE,
    stats::{Lift, sign_test},
    text::{count, points},
};

/// How far a critical dimension may have fallen.
const TOLERANCE: f64 = -0.05;

pub(super) fn rule(gate: &Gate, lift: &Lift) -> Ruling {
    let mut figures = vec![("rows", lift.distinct.into()), ("threshold", gate.threshold)];
    figures.extend(lift.interval.map(|(low, _)| ("low", low)));
    // The sign test asks whether the candidate is better, which a negative threshold does not.
    let chance =
        (lift.is_binary && gate.threshold >= 0.0).then(|| sign_test(lift.wins, lift.losses));
    figures.extend(chance.map(|chance| ("sign_test", chance)));

    let threshold = points(gate.threshold);
    let (verdict, reason) = match lift.interval.filter(|_| lift.distinct >= gate.min_rows) {
        None => {
            let rows = count(lift.distinct, "distinct row");
            (GateVerdict::NeedMoreWork, format!("It has {rows}, and needs {}.", gate.min_rows))
        }
        Some((low, high)) if !lift.is_binary && high - low < TIE => {
            let reason = "Every row moved by the same amount, so the interval means nothing; check \
                          that the judges tell replies apart.";
            (GateVerdict::NeedMoreWork, reason.into())
        }
        Some(_)
            if lift.mean > gate.threshold
                && chance.is_some_and(|chance| chance > gate.alpha / 2.0) =>
        {
            let Lift { wins, losses, .. } = lift;
            (GateVerdict::Hold, format!("{wins} fixed against {losses} broken could be luck."))
        }
        Some((low, _)) if low < gate.threshold + TIE => {
            let low = points(low);
            (
                GateVerdict::Hold,
                format!("The lift may be as low as {low}, and must exceed {threshold}."),
            )
        }
        Some(_) if let Some(needed) = rows_to_rule_out_a_loss(gate, lift) => {
            let reason =
                format!("So few rows could hide a loss of {threshold}; it takes {needed}.");
            (GateVerdict::NeedMoreWork, reason)
        }
        Some((low, _)) => {
            (GateVerdict::Ship, format!("The lift is at least {}, above {threshold}.", points(low)))
        }
    };
    Ruling { gate: GateKind::HeldOut, verdict, reason, figures }
}

/// Set if there are fewer. A resample cannot show a loss that no row happens to have, so unless the
/// candidate is plainly better, it must be unlikely that all of the rows escaped one.
fn rows_to_rule_out_a_loss(gate: &Gate, lift: &Lift) -> Option<u32> {
    let chance = gate.alpha / 2.0;
    let needed = (chance.ln() / gate.threshold.ln_1p()).ceil() as u32;
    let is_in_doubt =
        gate.threshold < 0.0 && lift.is_binary && sign_test(lift.wins, lift.losses) > chance;
    (is_in_doubt && lift.distinct < needed).then_some(needed)
}

pub(super) fn critical(name: &str, lift: &Lift) -> Ruling {
    let low = lift.interval.map_or(lift.mean, |(low, _)| low);
    let (verdict, side) = match low < TOLERANCE - TIE {
        true => (GateVerdict::Hold, "beyond"),
        false => (GateVerdict::Ship, "within"),
    };
    let (worst, limit) = (points(low), points(TOLERANCE));
    Ruling {
        gate: GateKind::CriticalDimension,
        verdict,
        reason: format!("At worst {name} moves by {worst}, {side} the limit of {limit}."),
        figures: vec![("lift", lift.mean), ("low", low)],
    }
}
