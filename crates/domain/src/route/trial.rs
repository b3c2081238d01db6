//! A canary's trial: one test of it against production, which is valid however often it is looked at.
//!
//! Each label gives a lead of the canary's between −1 and 1, whose mean has the sign of the true
//! difference. One [`Bet`] is on that lead and one against it, and the first to reach 2/α decides,
//! so that either mistake together has a chance of at most α.
//!
//! In shadow both lanes answered the request, and the lead is the difference of their scores. Otherwise
//! only one did, and its score is weighted by the inverse of the chance that the request had of going
//! there. Taking the mean of the earlier scores off first changes no expectation, and spares most of
//! the variance.

use serde::{Deserialize, Serialize};

use super::{
    Draw, Lane,
    label::Judged,
    record::{Fault, Record},
};
use crate::{
    scoring::Scoring,
    stats::{ALPHA, Bet},
};

/// The evidence that decides.
pub const NEEDED: f64 = 2.0 / ALPHA;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub labels: u32,
    /// The sum and the number of each lane's scores.
    scores: [(f64, u32); 2],
    better: Bet,
    worse: Bet,
    /// The first that was reached stands.
    pub finding: Option<Finding>,
}

crate::words! {
    pub enum Finding {
        Better = "better",
        Worse = "worse",
    }
}

/// One label's worth: the score of production, of the canary, or in shadow of both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    scores: [Option<f64>; 2],
    share: f64,
}

impl Observation {
    /// Nothing if the label says nothing of which is better. `scorings` are production's and the canary's.
    pub fn of(
        record: &Record,
        draw: &Draw,
        label: &Judged,
        scorings: &[Scoring; 2],
    ) -> Option<Self> {
        let is_callers_doing =
            |fault| matches!(fault, Some(Fault::InvalidRequest | Fault::HungUp | Fault::OverCap));
        if record.answers.iter().any(|answer| is_callers_doing(answer.fault)) {
            return None;
        }
        let score = |lane| record.score(lane, &scorings[lane as usize], label);
        let scores = match (draw.is_shadow, draw.is_in_share(), label) {
            (true, _, Judged::Score(_)) => return None,
            (true, ..) => [Some(score(Lane::Production)?), Some(score(Lane::Canary)?)],
            // There is nothing to compare it with.
            _ if draw.share >= 1.0 => return None,
            (false, true, _) => [None, Some(score(Lane::Canary)?)],
            (false, false, _) => [Some(score(Lane::Production)?), None],
        };
        Some(Self { scores, share: draw.share })
    }
}

impl Trial {
    pub fn add(&mut self, Observation { scores, share }: Observation) {
        let (sum, count) =
            self.scores.iter().fold((0.5, 1), |all, own| (all.0 + own.0, all.1 + own.1));
        let (usual, smaller) = (sum / f64::from(count), share.min(1.0 - share));
        let lead = match scores {
            [Some(production), Some(canary)] => canary - production,
            [None, Some(canary)] => (canary - usual) * smaller / share,
            [Some(production), None] => (usual - production) * smaller / (1.0 - share),
            [None, None] => return,
        };
        for (total, score) in self.scores.iter_mut().zip(scores) {
            *total = score.map_or(*total, |score| (total.0 + score, total.1 + 1));
        }
        self.labels += 1;
        self.better.add(lead / 2.0);
        self.worse.add(-lead / 2.0);
        let reached =
            [Finding::Better, Finding::Worse].into_iter().find(|&it| self.evidence(it) >= NEEDED);
        self.finding = self.finding.or(reached);
    }

    pub fn evidence(&self, finding: Finding) -> f64 {
        let bet = if finding == Finding::Better { self.better } else { self.worse };
        bet.wealth().min(f64::MAX)
    }

    pub fn score(&self, lane: Lane) -> Option<f64> {
        let (sum, count) = self.scores[lane as usize];
        (count > 0).then(|| sum / f64::from(count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LABELS: u32 = 5_000;

    /// What 200 streams come to, and after how many labels at the median. Production is 75% right.
    /// Without a share the canary is in shadow, where the two agree on half of the rows for certain.
    fn streams(lead: f64, share: Option<f64>) -> (usize, usize, u32) {
        let stream = |seed| {
            let (mut trial, mut rng) = (Trial::default(), fastrand::Rng::with_seed(seed));
            while trial.finding.is_none() && trial.labels < LABELS {
                let luck = rng.f64();
                let canarys = if rng.bool() { luck } else { rng.f64() };
                let [production, canary] =
                    [luck < 0.75, canarys < 0.75 + lead].map(|it| Some(f64::from(it)));
                let scores = match share {
                    None => [production, canary],
                    Some(share) if rng.f64() < share => [None, canary],
                    Some(_) => [production, None],
                };
                trial.add(Observation { scores, share: share.unwrap_or(1.0) });
            }
            trial
        };
        let mut trials = Vec::from_iter((0..200).map(stream));
        trials.sort_by_key(|trial| trial.labels);
        let found = |finding| trials.iter().filter(|trial| trial.finding == Some(finding)).count();
        let outcome = (found(Finding::Better), found(Finding::Worse), trials[100].labels);
        println!("lead {lead}, share {share:?}: {outcome:?}");
        outcome
    }

    #[test]
    fn a_canary_that_is_no_better_is_promoted_in_at_most_5_percent_of_streams() {
        for share in [None, Some(0.5), Some(0.1)] {
            assert!(streams(0.0, share).0 <= 10, "{share:?}");
        }
    }

    #[test]
    fn ten_points_are_found_either_way() {
        for share in [None, Some(0.5), Some(0.2)] {
            assert!(streams(0.1, share).0 >= 195 && streams(-0.1, share).1 >= 195, "{share:?}");
        }
    }
}
