//! What a method would have returned, had it been stopped after any number of calls.

use lathe_tests::rehearsal::Effort;

/// One search.
#[derive(Clone, Debug)]
pub struct Curve {
    /// The test score of each best in turn, with what it took to find.
    pub points: Vec<(Effort, f64)>,
    pub calls: u64,
    pub optimizer_calls: u64,
    pub time: u64,
}

impl Curve {
    pub fn score_at(&self, calls: u64) -> f64 {
        self.points.iter().rfind(|(spent, _)| spent.cells <= calls).map_or(0.0, |&(_, score)| score)
    }
}

/// One method on one task, a curve for each seed.
pub struct Curves(pub Vec<Curve>);

impl Curves {
    pub fn score_at(&self, calls: u64) -> f64 {
        self.mean(|curve| curve.score_at(calls))
    }

    pub fn score(&self) -> f64 {
        self.score_at(u64::MAX)
    }

    /// The fewest calls after which the mean score is this high.
    pub fn calls_to_reach(&self, score: f64) -> Option<u64> {
        let steps = self.0.iter().flat_map(|curve| &curve.points).map(|(spent, _)| spent.cells);
        steps.filter(|&calls| self.score_at(calls) >= score).min()
    }

    pub fn mean(&self, value: impl Fn(&Curve) -> f64) -> f64 {
        self.0.iter().map(value).sum::<f64>() / self.0.len() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_score_is_reached_when_the_mean_reaches_it() {
        let point = |&(cells, score): &(u64, f64)| (Effort { cells, time: 0 }, score);
        let curve = |points: &[_]| Curve {
            points: points.iter().map(point).collect(),
            calls: 90,
            optimizer_calls: 1,
            time: 0,
        };
        let curves = Curves(vec![curve(&[(0, 0.5), (10, 1.0)]), curve(&[(0, 0.5), (40, 0.75)])]);
        assert_eq!(
            [0.75, 0.8, 0.9].map(|it| curves.calls_to_reach(it)),
            [Some(10), Some(40), None]
        );
    }
}
