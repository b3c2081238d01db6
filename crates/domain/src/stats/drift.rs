//! Noticing that the model behind a name has changed between two experiments.

use std::collections::BTreeMap;

use super::sign_test;
use crate::scoring::cell::{Cell, RowCells};

/// A gateway may spread its calls over several models at random, which favours neither experiment.
/// So it takes a change that goes one way, or nearly so by this chance.
const CHANCE: f64 = 0.001;

/// Counts the cells in which two experiments' replies name different models.
#[derive(Default)]
pub struct Drift(BTreeMap<Change, u32>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    /// `None` for the task model.
    judge: Option<String>,
    names: [String; 2],
}

impl Drift {
    pub fn push(&mut self, baseline: &RowCells, candidate: &RowCells) {
        for (before, after) in baseline.iter().zip(candidate.iter()) {
            for (judge, old) in models(before) {
                if let Some((_, new)) = models(after).find(|&(own, new)| own == judge && new != old)
                {
                    let change =
                        Change { judge: judge.cloned(), names: [old, new].map(String::clone) };
                    *self.0.entry(change).or_default() += 1;
                }
            }
        }
    }

    /// The change in words, if there is one. The task model's counts only if `is_one_model` was
    /// asked for by both.
    pub fn finding(&self, is_one_model: bool) -> Option<String> {
        let is_one_way = |&(Change { judge, names: [old, new] }, &cells): &(&Change, &u32)| {
            let back = Change { judge: judge.clone(), names: [new, old].map(String::clone) };
            (is_one_model || judge.is_some())
                && self.0.get(&back).is_none_or(|&back| sign_test(cells, back) < CHANCE)
        };
        let (Change { judge, names: [old, new] }, _) = self.0.iter().find(is_one_way)?;
        let role = judge
            .as_ref()
            .map_or("model".into(), |judge| format!("model of the judge \"{judge}\""));
        Some(format!(
            "the {role} has changed: \"{old}\" answered for the baseline, and \"{new}\" for the \
             candidate"
        ))
    }
}

/// What a cell's replies say of the models that wrote them, by judge.
fn models(cell: &Cell) -> impl Iterator<Item = (Option<&String>, &String)> {
    let judges =
        cell.scores.iter().filter_map(|score| Some((Some(&score.judge), score.model.as_ref()?)));
    cell.model.iter().map(|model| (None, model)).chain(judges)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_drifted(runs: &[(usize, &str, &str)]) -> bool {
        let mut drift = Drift::default();
        let row = |name: &str| {
            let model = (!name.is_empty()).then(|| name.into());
            RowCells::from(Cell { model, ..Cell::failed(0, String::new()) })
        };
        for &(rows, before, after) in runs {
            (0..rows).for_each(|_| drift.push(&row(before), &row(after)));
        }
        assert_eq!(drift.finding(false), None);
        drift.finding(true).is_some()
    }

    #[test]
    fn a_change_is_drift_unless_it_goes_both_ways_or_a_name_is_unknown() {
        assert!(has_drifted(&[(97, "may", "may"), (3, "may", "june")]));
        assert!(has_drifted(&[(60, "may", "june"), (2, "june", "may")]));
        assert!(!has_drifted(&[(30, "east", "west"), (20, "west", "east")]));
        assert!(!has_drifted(&[(100, "", "june")]));
    }
}
