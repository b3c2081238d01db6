//! Who is ahead, with intervals that hold all at once.

use lathe_domain::{
    id::RunId,
    scoring::goal::TIE,
    stats::{
        ALPHA, Bootstrap,
        contrast::{Gain, Terms, Verdict},
        level,
    },
};
use serde::{Deserialize, Serialize};

use super::{Comparison, SearchResult};
use crate::{
    job::method::Charge,
    query::{Query, Question},
    workflow::{
        Need,
        context::{Context, Flow},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standings {
    pub baseline_experiment: RunId,
    pub baseline_score: Option<f64>,
    /// The confidence of each interval.
    pub confidence: f64,
    /// The best first.
    pub places: Vec<Place>,
    /// By the first of them.
    pub goals_met: bool,
    /// How many searches and comparisons these rows have judged, this one included.
    pub looks: u32,
    /// The charge for the test alone.
    pub charge: Charge,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The method's index among the entrants.
    pub entrant: usize,
    pub experiment: RunId,
    pub score: Option<f64>,
    pub over_baseline: Margin,
    /// Over each of the places that follow.
    pub over_rest: Vec<Margin>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Margin {
    pub gain: Option<f64>,
    pub interval: Option<(f64, f64)>,
    pub verdict: Verdict,
}

impl From<&Gain> for Margin {
    fn from(&Gain { gain, interval, verdict, .. }: &Gain) -> Self {
        Self { gain, interval, verdict }
    }
}

impl Comparison {
    /// `experiments` are on test: the baseline's, and then each entrant's.
    pub(super) fn rank(
        &mut self,
        cx: &mut Context,
        results: &[SearchResult],
        experiments: &[RunId],
    ) -> Flow<Standings> {
        let looks = cx.ask("looks", || Need::Query(Query::Look(self.test)))?;
        let (goals, confidence) = (&self.design.goals, confidence(results.len(), looks));
        let bootstrap = Bootstrap { confidence, ..Bootstrap::new(self.design.seed) };
        let mut gain = |from: RunId, to: RunId| {
            let question =
                || Question::Gain { goals: goals.clone(), bootstrap, terms: Terms::default() };
            let gain: Gain =
                cx.scan(&format!("gain/{from}/{to}"), self.test, &[from, to], question)?;
            let Some(drift) = &gain.drift else { return Ok(gain) };
            self.pass += 1;
            Err(cx.stop_for_drift(drift))
        };
        let (baseline, chosen) = (experiments[0], &experiments[1..]);
        let lifts: Vec<_> = chosen.iter().map(|&it| gain(baseline, it)).collect::<Flow<_>>()?;
        let merits = lifts.iter().zip(results).map(|(it, by)| (it.gain, by.charge.exact_cost()));
        let order = order(&merits.collect::<Vec<_>>());
        let mut places = Vec::new();
        for (rank, &entrant) in order.iter().enumerate() {
            let (experiment, lift) = (chosen[entrant], &lifts[entrant]);
            let over = |&other: &usize| Ok(Margin::from(&gain(chosen[other], experiment)?));
            places.push(Place {
                entrant,
                experiment,
                score: goals.score(&lift.contrast.challenger),
                over_baseline: lift.into(),
                over_rest: order[rank + 1..].iter().map(over).collect::<Flow<_>>()?,
            });
        }
        Ok(Standings {
            baseline_experiment: baseline,
            baseline_score: lifts.first().and_then(|it| goals.score(&it.contrast.incumbent)),
            confidence,
            places,
            goals_met: order
                .first()
                .is_some_and(|&at| goals.are_met(&lifts[at].contrast.challenger)),
            charge: cx.ask("charge", || Need::Query(Query::Charge(experiments.to_vec())))?,
            looks,
        })
    }
}

/// Bonferroni's, over each method against the baseline and every pair of methods.
fn confidence(methods: usize, looks: u32) -> f64 {
    1.0 - level(ALPHA, looks) / (methods * (methods + 1) / 2) as f64
}

/// Indices by gain. Equal gains go by cost if all of theirs are exact, and else keep their order.
fn order(merits: &[(Option<f64>, Option<u64>)]) -> Vec<usize> {
    let gain = |at: usize| merits[at].0.unwrap_or(f64::MIN);
    let mut order: Vec<_> = (0..merits.len()).collect();
    order.sort_by(|&a, &b| gain(b).total_cmp(&gain(a)));
    for tied in order.chunk_by_mut(|&a, &b| gain(a) - gain(b) < TIE) {
        let is_priced = tied.iter().all(|&at| merits[at].1.is_some());
        tied.sort_by_key(|&at| (merits[at].1.filter(|_| is_priced), at));
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_is_shared_between_all_contrasts() {
        assert_eq!(confidence(1, 1), 0.95);
        assert!((confidence(3, 1) - 0.99167).abs() < 1e-5);
        assert_eq!(confidence(1, 2), 0.9875);
    }

    #[test]
    fn cost_breaks_a_tie_only_if_every_tied_cost_is_exact() {
        let tied = |costs: [Option<u64>; 3]| {
            let gains = [0.3, 0.1 + 0.2, 0.3].map(Some);
            let mut merits: Vec<_> = gains.into_iter().zip(costs).collect();
            merits.extend([(None, Some(0)), (Some(0.5), None)]);
            order(&merits)
        };
        assert_eq!(tied([Some(2), Some(3), Some(1)]), [4, 2, 0, 1, 3]);
        assert_eq!(tied([Some(2), None, Some(1)]), [4, 0, 1, 2, 3]);
    }
}
