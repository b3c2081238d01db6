//! The versions that a search chooses among at its end, and the choice: the highest score, or with
//! `minimize` the cheapest that is good enough.

use std::collections::BTreeMap;

use lathe_domain::{
    dataset::split::Span,
    id::VersionId,
    run::Reason,
    scoring::goal::{Goals, TIE},
    stats::contrast::Bar,
    version::Version,
};
use serde::{Deserialize, Serialize};

use super::{Contender, Optimization, Trial, meter};
use crate::{
    query::Question,
    workflow::{Context, Effect, context::Flow},
};

/// A version is good enough at these odds of clearing the bar, which is a margin of one standard
/// error. The cheapest of several that just reach it would most likely owe that to luck.
const MARGIN: f64 = 0.84;

/// Prefixes the keys of what is asked after the rounds.
pub(super) const SCOPE: &str = "shortlist/";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortlist {
    /// Why the rounds on the job's own model ended.
    pub(super) ending: Reason,
    /// One for each alternative, in the job's order.
    pub trials: Vec<Trial>,
    pub(super) finalists: Vec<Finalist>,
    /// The version with the best prompt so far, which the next alternative starts from.
    pub(super) leader: VersionId,
    /// Those that have been made since the rounds, each with the alternative that it is for.
    pub(super) versions: BTreeMap<VersionId, Option<usize>>,
}

/// A version that has been measured on all of selection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Finalist {
    pub contender: Contender,
    /// With a margin.
    pub is_good_enough: bool,
    /// It has been tried behind the neighbours' vote, or is the result of that.
    pub has_met_the_vote: bool,
}

/// A version's place in the picture of score against cost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub version: VersionId,
    pub alternative: Option<usize>,
    pub score: f64,
    /// Of a row, in dollars.
    pub cost: Option<f64>,
    /// No other beats it on both.
    pub is_on_front: bool,
}

impl Contender {
    pub(super) fn cost(&self) -> Option<f64> {
        self.per_row?.cost
    }
}

impl Shortlist {
    pub(super) fn is_good_enough(&self, version: VersionId) -> bool {
        self.finalists.iter().any(|it| it.contender.version == version && it.is_good_enough)
    }

    /// Among equals in cost, the one with the higher score, and then the earlier.
    pub(super) fn cheapest(&self, goals: &Goals) -> Option<&Contender> {
        let good = self.finalists.iter().filter(|it| it.is_good_enough).map(|it| &it.contender);
        good.filter(|it| it.cost().is_some()).reduce(|best, other| {
            let wins_a_tie =
                other.cost() == best.cost() && goals.is_better(&other.metrics, &best.metrics);
            if other.cost() < best.cost() || wins_a_tie { other } else { best }
        })
    }

    /// Among equals in score, the cheaper.
    fn highest(&self, goals: &Goals) -> Option<&Contender> {
        self.finalists.iter().map(|it| &it.contender).reduce(|best, other| {
            let is_cheaper = other.cost().zip(best.cost()).is_some_and(|(new, old)| new < old);
            let wins_a_tie = is_cheaper && !goals.is_better(&best.metrics, &other.metrics);
            if goals.is_better(&other.metrics, &best.metrics) || wins_a_tie { other } else { best }
        })
    }
}

impl Optimization {
    pub(super) fn open_shortlist(
        &mut self,
        cx: &mut Context,
        baseline: &Contender,
        best: &Contender,
        ending: Reason,
    ) -> Flow<()> {
        // Without `minimize` the best has beaten the baseline, by the rules of the race.
        let rival = Some(baseline)
            .filter(|it| it.version != best.version && self.design.search.minimize.is_some());
        let whole = Some(best).filter(|it| it.rows == baseline.rows).or(self.confirmed.as_ref());
        let finalists = whole.into_iter().chain(rival).map(|it| self.finalist(cx, it.clone()));
        self.shortlist = Some(Shortlist {
            ending,
            finalists: finalists.collect::<Flow<_>>()?,
            trials: vec![Trial::default(); self.design.alternatives.len()],
            leader: best.version,
            versions: BTreeMap::new(),
        });
        self.choose(cx);
        Ok(())
    }

    pub(super) fn bar(&self) -> Bar {
        Bar { goals: self.design.goals.clone(), tolerance: self.design.search.tolerance() }
    }

    fn finalist(&self, cx: &mut Context, contender: Contender) -> Flow<Finalist> {
        let arms = [self.baseline.as_ref().unwrap_or(&contender).experiment, contender.experiment];
        let question = || Question::Clearance { bar: self.bar(), seed: self.design.seed };
        let key = format!("{SCOPE}odds/{}", contender.version);
        let odds: f64 = cx.scan(&key, self.design.judged(), &arms, question)?;
        Ok(Finalist { contender, is_good_enough: odds >= MARGIN, has_met_the_vote: false })
    }

    /// Adds a version that has been measured on all of selection, which may make it the best.
    pub(super) fn enlist(
        &mut self,
        cx: &mut Context,
        contender: Contender,
        has_met_the_vote: bool,
    ) -> Flow<()> {
        let finalist = Finalist { has_met_the_vote, ..self.finalist(cx, contender)? };
        let version = finalist.contender.version;
        if let Some(list) = self
            .shortlist
            .as_mut()
            .filter(|list| list.finalists.iter().all(|it| it.contender.version != version))
        {
            list.finalists.push(finalist);
        }
        self.choose(cx);
        Ok(())
    }

    /// If no version is good enough, the one that comes nearest is the best.
    fn choose(&mut self, cx: &mut Context) {
        let Some(list) = &self.shortlist else { return };
        let (goals, minimizes) = (&self.design.goals, self.design.search.minimize.is_some());
        if minimizes && list.finalists.iter().any(|it| it.contender.cost().is_none()) {
            cx.warn(
                "Some versions could not be chosen for their cost, since their server reports no \
                 tokens."
                    .into(),
            );
        }
        self.best = list.cheapest(goals).filter(|_| minimizes).or(list.highest(goals)).cloned();
    }

    /// Stores a version that is made after the rounds.
    pub(super) fn register(
        &mut self,
        cx: &mut Context,
        version: Version,
        alternative: Option<usize>,
    ) -> VersionId {
        let id = version.id;
        if self
            .shortlist
            .as_mut()
            .is_some_and(|list| list.versions.insert(id, alternative).is_none())
        {
            cx.emit(Effect::Freeze(version.into()));
        }
        id
    }

    /// Measures such a version on some of selection, if `max_evaluations` allows.
    pub(super) fn contend(
        &mut self,
        cx: &mut Context,
        version: VersionId,
        span: Span,
        label: &str,
    ) -> Flow<Contender> {
        if !self.meter.admits(&self.design, version, span) {
            return Err(meter::spent());
        }
        let measured = self.experiment(cx, SCOPE, version, span, label)?;
        Ok(Contender::new(version, self.rounds.len() as u32, span, measured))
    }

    /// The index of the job's alternative model that a version is for, unless it is for the task model.
    pub fn alternative_of(&self, version: VersionId) -> Option<usize> {
        let own = self.shortlist.as_ref().and_then(|list| *list.versions.get(&version)?);
        own.or(self.design.alternative)
    }

    pub(super) fn is_batched(&self, version: VersionId) -> bool {
        let alternative =
            self.alternative_of(version).and_then(|it| self.design.alternatives.get(it));
        alternative.map_or(self.design.is_batched, |it| it.is_batched)
    }

    /// Every version that has been measured on all of selection, the cheapest first.
    pub fn points(&self) -> Vec<Point> {
        let finalists =
            self.shortlist.iter().flat_map(|list| &list.finalists).map(|it| &it.contender);
        let known = self.baseline.iter().chain(&self.best).chain(finalists).cloned();
        let all = known.chain(self.past().filter_map(|(round, it)| it.contender(round)));
        let mut points: Vec<Point> = Vec::new();
        for it in all.filter(|it| it.rows == self.design.judged().len()) {
            let (version, cost, alternative) =
                (it.version, it.cost(), self.alternative_of(it.version));
            let score = self
                .design
                .goals
                .score(&it.metrics)
                .filter(|_| points.iter().all(|it| it.version != version));
            points.extend(score.map(|score| Point {
                version,
                alternative,
                score,
                cost,
                is_on_front: true,
            }));
        }
        let direction = self.design.goals.headline().1;
        // Without prices, only one model's versions can be ranked.
        let beats = |one: &Point, other: &Point| {
            let lead = direction * (one.score - other.score);
            match one.cost.zip(other.cost) {
                Some((own, theirs)) => {
                    lead >= -TIE && own <= theirs && (lead > TIE || own < theirs)
                }
                None => one.alternative == other.alternative && lead > TIE,
            }
        };
        let ranked = |point: &Point| Point {
            is_on_front: !points.iter().any(|it| beats(it, point)),
            ..*point
        };
        let mut points = Vec::from_iter(points.iter().map(ranked));
        points.sort_by(|a, b| a.cost.unwrap_or(f64::MAX).total_cmp(&b.cost.unwrap_or(f64::MAX)));
        points
    }
}
