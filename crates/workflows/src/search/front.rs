//! The Pareto front: which versions are the best on some row.

use std::collections::BTreeMap;

use lathe_domain::scoring::goal::TIE;

/// Folds every version's score, row by row.
#[derive(Default)]
pub struct Fronts {
    sums: Vec<f64>,
    /// Each set of versions that ties for a row's best score, and on how many rows.
    rows: BTreeMap<Vec<usize>, u32>,
}

impl Fronts {
    pub fn push(&mut self, scores: &[Option<f64>]) {
        self.sums.resize(scores.len(), 0.0);
        self.sums.iter_mut().zip(scores).for_each(|(sum, score)| *sum += score.unwrap_or(0.0));
        if let Some(top) = scores.iter().flatten().copied().reduce(f64::max) {
            let tied = (0..scores.len()).filter(|&at| scores[at] >= Some(top - TIE));
            *self.rows.entry(tied.collect()).or_default() += 1;
        }
    }

    /// How many fronts each version is on. Weakest first, one is discarded, and gets none, if
    /// each of its fronts has another survivor.
    pub fn weights(self) -> Vec<u32> {
        let mut weakest: Vec<_> = (0..self.sums.len()).collect();
        weakest.sort_by(|&a, &b| self.sums[a].total_cmp(&self.sums[b]));
        let mut survives = vec![true; weakest.len()];
        let fronts_of = |version| self.rows.iter().filter(move |(it, _)| it.contains(&version));
        for version in weakest {
            let is_alone = |front: &[usize]| front.iter().all(|&it| it == version || !survives[it]);
            survives[version] = fronts_of(version).any(|(front, _)| is_alone(front));
        }
        let weight = |version| fronts_of(version).map(|(_, rows)| rows).sum::<u32>();
        (0..survives.len()).map(|it| if survives[it] { weight(it) } else { 0 }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A word for each version, with a digit for each row; `-` is no score.
    fn weights(versions: &str) -> Vec<u32> {
        let (mut fronts, versions) = (Fronts::default(), versions.split(' ').collect::<Vec<_>>());
        for row in 0..versions[0].len() {
            let score = |it: &&str| it[row..=row].parse::<f64>().ok().map(|it| it / 9.0);
            fronts.push(&versions.iter().map(score).collect::<Vec<_>>());
        }
        fronts.weights()
    }

    #[test]
    fn a_weak_version_survives_by_a_row_of_its_own() {
        assert_eq!(weights("9990 0009 9900"), [3, 1, 0]);
    }

    #[test]
    fn of_equals_one_survives() {
        assert_eq!(weights("909 909"), [0, 3]);
    }

    #[test]
    fn scores_may_be_partial_or_missing() {
        assert_eq!(weights("54- 45- 44-"), [1, 1, 0]);
    }
}
