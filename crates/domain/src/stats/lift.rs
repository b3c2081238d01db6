//! Two arms' scores on the same rows, and by how much the second is ahead.

use super::{
    bootstrap::{Bootstrap, Grouped, Observation},
    sign_test, with_zero,
};
use crate::scoring::goal::TIE;

/// Each row's score under a baseline and a candidate. A group is one observation.
#[derive(Clone, Debug, Default)]
pub struct Paired(Vec<Pair>);

#[derive(Clone, Copy, Debug)]
struct Pair {
    group: u64,
    baseline: f64,
    candidate: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lift {
    pub rows: u32,
    /// Rows, with each group counted once. So are `median`, `wins` and `losses`.
    pub distinct: u32,
    pub baseline: f64,
    pub candidate: f64,
    /// The mean of candidate less baseline, over rows.
    pub mean: f64,
    /// There is none over fewer than two distinct rows.
    pub interval: Option<(f64, f64)>,
    pub median: f64,
    pub wins: u32,
    pub losses: u32,
    /// Every score is 0 or 1.
    pub is_binary: bool,
}

impl Lift {
    /// The share of distinct rows on which the arms score the same.
    pub fn ties(&self) -> f64 {
        f64::from(self.distinct - self.wins - self.losses) / f64::from(self.distinct)
    }
}

impl Paired {
    pub fn rows(&self) -> u32 {
        self.0.len() as u32
    }

    /// The baseline's and the candidate's, over rows.
    pub fn means(&self) -> (f64, f64) {
        (self.mean(|it| it.baseline), self.mean(|it| it.candidate))
    }

    fn mean(&self, of: fn(&Pair) -> f64) -> f64 {
        self.0.iter().map(of).sum::<f64>() / self.0.len() as f64
    }

    /// Amounts such as costs, brought into the range of scores.
    pub fn scaled(&self) -> Self {
        let top = self
            .0
            .iter()
            .flat_map(|it| [it.baseline, it.candidate])
            .fold(f64::MIN_POSITIVE, f64::max);
        Self(
            self.0
                .iter()
                .map(|it| Pair {
                    baseline: it.baseline / top,
                    candidate: it.candidate / top,
                    ..*it
                })
                .collect(),
        )
    }

    pub fn push(&mut self, group: u64, baseline: f64, candidate: f64) {
        self.0.push(Pair { group, baseline, candidate });
    }

    /// A paired bootstrap. There is no lift over no rows.
    pub fn lift(&self, bootstrap: Bootstrap) -> Option<Lift> {
        let observations = self.by(|group| group);
        let mut deltas: Vec<_> = observations.iter().map(|it| it.mean()).collect();
        deltas.sort_by(f64::total_cmp);
        let middle = deltas.get(deltas.len() / 2)? + deltas[(deltas.len() - 1) / 2];
        let mut scores = self.0.iter().flat_map(|it| [it.baseline, it.candidate]);
        let is_binary = scores.all(|score| score == 0.0 || score == 1.0);
        let wins = deltas.iter().filter(|&&delta| delta >= TIE).count() as u32;
        let losses = deltas.iter().filter(|&&delta| delta <= -TIE).count() as u32;
        let chance = sign_test(wins.max(losses), wins.min(losses));
        let could_be_luck = is_binary && chance > (1.0 - bootstrap.confidence) / 2.0;
        let interval = bootstrap.mean(observations);
        Some(Lift {
            rows: self.0.len() as u32,
            distinct: deltas.len() as u32,
            baseline: self.mean(|it| it.baseline),
            candidate: self.mean(|it| it.candidate),
            mean: self.mean(|it| it.candidate - it.baseline),
            interval: if could_be_luck { interval.map(with_zero) } else { interval },
            median: middle / 2.0,
            wins,
            losses,
            is_binary,
        })
    }

    /// Candidate less baseline for each group, in an order that neither the scores nor the file has
    /// a say in, and that more rows do not upset.
    pub fn deltas(&self) -> Vec<f64> {
        // A group is named by the lowest of its keys, so the name alone would put large ones first.
        self.by(|group| group.wrapping_mul(0x9e37_79b9_7f4a_7c15))
            .into_iter()
            .map(Observation::mean)
            .collect()
    }

    fn by(&self, order: impl Fn(u64) -> u64) -> Vec<Observation> {
        let delta = |pair: &Pair| (order(pair.group), pair.candidate - pair.baseline);
        Grouped(self.0.iter().map(delta).collect()).observations()
    }
}

/// Collects rows that are all distinct, as `(baseline, candidate)`.
impl FromIterator<(f64, f64)> for Paired {
    fn from_iter<T: IntoIterator<Item = (f64, f64)>>(scores: T) -> Self {
        let pair = |(group, (baseline, candidate))| Pair { group, baseline, candidate };
        Self((0..).zip(scores).map(pair).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;

    #[test]
    fn a_lift_has_its_median_and_its_share_of_ties() {
        let paired: Paired =
            [(0.5, 0.5), (0.25, 0.5), (0.0, 1.0), (1.0, 0.75)].into_iter().collect();
        let lift = paired.lift(Bootstrap::new(0)).unwrap();
        assert_eq!((lift.mean, lift.median, lift.ties()), (0.25, 0.125, 0.25));
        assert_eq!((lift.wins, lift.losses, lift.is_binary), (2, 1, false));
        assert_eq!(Paired::default().lift(Bootstrap::new(0)), None);
    }

    #[test]
    fn more_confidence_takes_a_wider_interval() {
        let paired: Paired = repeat_n((0.0, 1.0), 30).chain(repeat_n((1.0, 1.0), 70)).collect();
        let at = |confidence| {
            paired.lift(Bootstrap { confidence, ..Bootstrap::new(0) }).unwrap().interval.unwrap()
        };
        let (narrow, wide) = (at(0.95), at(0.995));
        assert!(wide.0 < narrow.0 && narrow.0 < 0.3 && 0.3 < narrow.1 && narrow.1 < wide.1);
    }

    #[test]
    fn duplicates_are_drawn_together() {
        let mut paired: Paired = repeat_n((1.0, 1.0), 40).collect();
        (0..20).for_each(|_| paired.push(999, 0.0, 1.0));
        let lift = paired.lift(Bootstrap::new(0)).unwrap();
        assert_eq!((lift.rows, lift.distinct, lift.wins), (60, 41, 1));
        assert_eq!(lift.interval.unwrap().0, 0.0);
    }
}
