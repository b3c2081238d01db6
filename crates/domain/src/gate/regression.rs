//! Whether the candidate is worse by more than luck: overall, or in one class or field.
//!
//! This is the opposite question to a gate's, and the burden of proof is the other way round. Half of
//! `alpha` goes to the overall score, and half is shared among the classes and fields. Only those in
//! which enough rows changed to be able to pass their test take a share (Tarone's correction), so
//! that a hundred quiet classes do not hide one that has died.

use std::collections::BTreeMap;

use super::{Gate, GateKind, GateVerdict, Ruling};
use crate::{
    scoring::{
        cell::{Grade, RowCells, mean},
        goal::TIE,
    },
    stats::{DETECTABLE, Paired, sign_test},
    text::{clip, count, percent},
};

/// Free text makes a class of nearly every row.
const MAX_PARTS: usize = 10_000;

/// The paired scores within each class and each field.
#[derive(Clone, Debug, Default)]
pub struct Parts(BTreeMap<(&'static str, String), Paired>);

impl Parts {
    pub fn push(&mut self, group: u64, baseline: &RowCells, candidate: &RowCells) {
        let after = parts(candidate);
        for (part, before) in parts(baseline) {
            if let Some(&after) =
                after.get(&part).filter(|_| self.0.len() < MAX_PARTS || self.0.contains_key(&part))
            {
                self.0.entry(part).or_default().push(group, before, after);
            }
        }
    }
}

/// A row's recall of each class that it expects, and its accuracy in each field.
fn parts(cells: &RowCells) -> BTreeMap<(&'static str, String), f64> {
    const CLASS: &str = "recall of the class";
    let mut values = BTreeMap::<_, Vec<_>>::new();
    let mut add =
        |kind, name: &String, value| values.entry((kind, name.clone())).or_default().push(value);
    for cell in cells.iter().filter(|_| cells.is_scored()) {
        match (&cell.credit, &cell.class) {
            (Some(credit), _) => {
                let expected = credit.labels.iter().filter(|(_, it)| it.right + it.missed > 0);
                expected.for_each(|(label, it)| add(CLASS, label, it.accuracy()));
                credit
                    .fields
                    .iter()
                    .for_each(|(path, it)| add("accuracy of the field", path, it.accuracy()));
            }
            (None, Some(class)) => add(CLASS, class, f64::from(cell.grade == Grade::Correct)),
            (None, None) => {}
        }
    }
    values.into_iter().filter_map(|(part, all)| Some((part, mean(all.into_iter())?))).collect()
}

/// The differences of the groups whose scores changed.
struct Changes(Vec<f64>);

impl Changes {
    fn of(scores: &Paired) -> Self {
        Self(scores.deltas().into_iter().filter(|delta| delta.abs() >= TIE).collect())
    }

    /// The chance of such a loss if each change could as well have gone the other way. Where they are
    /// of one size that is the sign test, and otherwise it is bounded by Hoeffding's inequality.
    fn chance(&self) -> f64 {
        let Self(deltas) = self;
        let losses = deltas.iter().filter(|&&delta| delta < 0.0).count() as u32;
        match deltas.iter().all(|delta| (delta.abs() - deltas[0].abs()).abs() < TIE) {
            true => sign_test(losses, deltas.len() as u32 - losses),
            false => (-deltas.iter().sum::<f64>().min(0.0).powi(2) / (2.0 * self.squares())).exp(),
        }
    }

    /// The lowest that [`Self::chance`] could be, with so many changes.
    fn least_chance(&self) -> f64 {
        0.5_f64.powi(self.0.len() as i32)
    }

    fn squares(&self) -> f64 {
        self.0.iter().map(|delta| delta * delta).sum()
    }
}

/// A ruling for each regression. A loss that the gate allows is none.
pub(super) fn find(gate: &Gate, overall: &Paired, Parts(parts): &Parts) -> Vec<Ruling> {
    let level = gate.alpha / 2.0;
    let parts =
        Vec::from_iter(parts.iter().map(|(part, scores)| (part, scores, Changes::of(scores))));
    let mut floors = Vec::from_iter(parts.iter().map(|(.., changes)| changes.least_chance()));
    floors.sort_by(f64::total_cmp);
    let shares = (1..)
        .find(|&shares| floors.get(shares).is_none_or(|&floor| floor > level / shares as f64))
        .unwrap_or(1);

    let rule = |what: String, scores: &Paired, chance: f64, level: f64| {
        let (before, after) = scores.means();
        (chance <= level && after - before < gate.allowed_loss().min(-TIE)).then(|| {
            let (from, to, rows) =
                (percent(Some(before)), percent(Some(after)), count(scores.rows(), "row"));
            Ruling {
                gate: GateKind::Regression,
                verdict: GateVerdict::Hold,
                reason: format!(
                    "The {what} fell from {from} to {to} over {rows}, which is more than luck."
                ),
                figures: vec![("baseline", before), ("candidate", after), ("chance", chance)],
            }
        })
    };
    let within = parts.iter().filter_map(|((kind, name), scores, changes)| {
        rule(
            format!("{kind} \"{}\"", clip(name, 80)),
            scores,
            changes.chance(),
            level / shares as f64,
        )
    });
    rule("score".into(), overall, Changes::of(overall).chance(), level)
        .into_iter()
        .chain(within)
        .collect()
}

/// About the smallest overall loss that would show four times in five, amid as much noise as these
/// scores have. A loss of `x` rows adds `x` to the variance, so it solves `x = z √(noise + x)`.
pub fn detectable_loss(scores: &Paired) -> f64 {
    let (groups, z2) = (scores.deltas().len() as f64, DETECTABLE * DETECTABLE);
    ((z2 / 2.0 + (z2 * z2 / 4.0 + z2 * Changes::of(scores).squares()).sqrt()) / groups).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scoring::cell::tests::row;

    /// How many of 200 seeded diffs of 300 rows have a regression. The model is right on 85% of the rows,
    /// and each answer flips with a chance of `noise`. `edit` changes whether the candidate is right, given
    /// the row's class and a draw.
    fn failures(classes: u64, noise: f64, edit: impl Fn(bool, u64, f64) -> bool) -> usize {
        let fails = |&seed: &u64| {
            let (mut rng, mut overall, mut parts) =
                (fastrand::Rng::with_seed(seed), Paired::default(), Parts::default());
            for group in 0..300 {
                let (class, is_right) = (group % classes, rng.f64() < 0.85);
                let arms = [is_right, edit(is_right, class, rng.f64())]
                    .map(|it| it != (rng.f64() < noise));
                let [before, after] = arms.map(|it| {
                    row(&if it { format!("{class}>{class}") } else { format!("{class}>x") })
                });
                overall.push(group, arms[0].into(), arms[1].into());
                parts.push(group, &before, &after);
            }
            !find(&Gate::default(), &overall, &parts).is_empty()
        };
        let failures = (0..200).filter(fails).count();
        println!("{classes} classes, noise {noise}: {failures} of 200");
        failures
    }

    #[test]
    fn a_harmless_edit_on_a_noisy_model_seldom_fails() {
        for (classes, noise) in [(6, 0.04), (20, 0.04), (6, 0.15)] {
            assert!(failures(classes, noise, |is_right, _, _| is_right) <= 10);
        }
    }

    #[test]
    fn a_loss_of_ten_points_fails() {
        assert!(failures(6, 0.04, |is_right, _, draw| is_right && draw > 0.10 / 0.85) >= 180);
    }

    #[test]
    fn a_dead_class_fails_although_the_others_rise() {
        for classes in [6, 12] {
            assert!(failures(classes, 0.04, |_, class, _| class != 0) >= 180);
        }
    }
}
