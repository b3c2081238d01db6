//! The gate on several objectives: one of score, cost and latency is proved better, and none is worse.
//!
//! Any one of them is enough to ship, so each has its share of `alpha`. The score must moreover be
//! shown to be within the allowed loss, or a cheaper model could ship on too few rows to tell.

use super::{Gate, GateKind, GateVerdict, Ruling, Trial, held_out};
use crate::stats::Paired;

/// The least change that counts, as a share of the baseline's. The arms ran at different times, and a
/// provider's load alone moves its latency.
const COST_MARGIN: f64 = 0.01;
const LATENCY_MARGIN: f64 = 0.10;

pub(super) fn rule(gate: &Gate, trial: &Trial) -> Option<Ruling> {
    let others =
        [("cost", &trial.costs, COST_MARGIN), ("latency", &trial.latencies, LATENCY_MARGIN)];
    // A mean over only some rows could be of the easy ones.
    let is_known =
        |values: &Paired| 20 * values.rows() >= 19 * trial.scores.rows() && values.means().0 > 0.0;
    let others = Vec::from_iter(others.into_iter().filter(|(_, values, _)| is_known(values)));
    let each = Gate {
        alpha: gate.alpha / (1 + others.len()) as f64,
        threshold: gate.threshold.max(0.0),
        ..*gate
    };

    let (mut better, mut worse, mut figures) = (Vec::new(), Vec::new(), Vec::new());
    if held_out::rule(&each, &trial.scores.lift(each.bootstrap())?).verdict == GateVerdict::Ship {
        better.push("the score is higher".into());
    }
    for (name, values, margin) in others {
        let lift = values.scaled().lift(each.bootstrap())?;
        let change = lift.mean / lift.baseline;
        let tell = |side| format!("{name} is {:.0}% {side}", change.abs() * 100.0);
        match lift.interval.map(|(low, high)| (low / lift.baseline, high / lift.baseline)) {
            Some((_, high)) if high < -margin => better.push(tell("lower")),
            Some((low, _)) if low > margin => worse.push(tell("higher")),
            _ => {}
        }
        figures.push((name, change));
    }

    let tolerant = Gate { threshold: gate.allowed_loss(), ..*gate };
    let score = held_out::rule(&tolerant, &trial.scores.lift(gate.bootstrap())?);
    let (verdict, reason) = match (better.join(", and "), worse.join(", and ")) {
        (_, worse) if !worse.is_empty() => (GateVerdict::Hold, format!("It is worse: {worse}.")),
        _ if score.verdict != GateVerdict::Ship => (score.verdict, score.reason),
        (better, _) if better.is_empty() => {
            (GateVerdict::Hold, "None of score, cost and latency is proved better.".into())
        }
        (better, _) => (GateVerdict::Ship, format!("Nothing is worse, and {better}.")),
    };
    figures.extend(score.figures);
    Some(Ruling { gate: GateKind::Objectives, verdict, reason, figures })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 400 rows. The candidate breaks this share of them, and has these multiples of cost and latency.
    fn verdict(seed: u64, broken: f64, cost: f64, latency: f64) -> GateVerdict {
        let (mut rng, mut trial) = (fastrand::Rng::with_seed(seed), Trial::default());
        for group in 0..400 {
            let is_right = rng.f64() < 0.9;
            let [before, after] =
                [is_right, is_right && rng.f64() >= broken].map(|it| it != (rng.f64() < 0.005));
            trial.scores.push(group, before.into(), after.into());
            trial.costs.push(
                group,
                rng.u32(900..1_100).into(),
                cost * f64::from(rng.u32(900..1_100)),
            );
            trial.latencies.push(
                group,
                rng.u32(100..900).into(),
                latency * f64::from(rng.u32(100..900)),
            );
        }
        rule(&Gate { weighs_cost_and_latency: true, ..Gate::default() }, &trial).unwrap().verdict
    }

    #[test]
    fn one_gain_ships_unless_something_else_is_worse() {
        assert_eq!(verdict(0, 0.0, 0.5, 1.0), GateVerdict::Ship);
        assert_eq!(verdict(0, 0.0, 1.0, 0.5), GateVerdict::Ship);
        assert_eq!(verdict(0, 0.0, 0.5, 2.0), GateVerdict::Hold);
        assert_eq!(verdict(0, 0.1, 0.5, 0.5), GateVerdict::Hold);
    }

    #[test]
    fn a_candidate_that_is_alike_in_all_three_seldom_ships() {
        assert!(
            (0..20).filter(|&seed| verdict(seed, 0.0, 1.0, 1.0) == GateVerdict::Ship).count() <= 1
        );
    }
}
