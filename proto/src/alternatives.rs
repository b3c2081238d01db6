//! How a job's several models have fared, on the wire.

use lathe_domain::{
    id::{RunId, VersionId},
    model::Model,
    money::per_1000,
    summary::Summary,
};
use lathe_workflows::{
    design::Alternative,
    job::{Job, Role},
    workflow::{
        Experiment, Optimization,
        optimization::{Point, Trial},
    },
};

use crate::{v1, word::Word};

impl v1::Point {
    pub fn new(point: &Point, job: &Job) -> Self {
        Self {
            version: point.version.to_string(),
            model: job.model(Role::answering(point.alternative)).public_name().into(),
            score: point.score,
            cost_per_1000_usd: point.cost.map(per_1000),
        }
    }
}

impl v1::Trial {
    pub fn all(search: &Optimization) -> Vec<Self> {
        let trials =
            search.shortlist.iter().flat_map(|list| &list.trials).zip(&search.design.alternatives);
        let view =
            |(Trial { fate, contender, search: child }, alternative): (&Trial, &Alternative)| {
                let contender = contender.as_ref();
                Self {
                    model: alternative.name.clone(),
                    fate: fate.map_or(0, v1::Fate::number),
                    version: contender.map(|it| it.version.to_string()),
                    score: contender.and_then(|it| search.design.goals.score(&it.metrics)),
                    rows: contender.map_or(0, |it| it.rows),
                    cost_per_1000_usd: contender.and_then(|it| it.per_row?.cost).map(per_1000),
                    search: child.map(|id| id.to_string()),
                }
            };
        trials.map(view).collect()
    }
}

impl v1::Lineup {
    pub fn of(run: RunId, own: &Experiment, job: &Job) -> Option<Self> {
        let lineup = own.lineup.as_ref()?;
        let result = |model: &Model, experiment: RunId, version: VersionId, summary: &Summary| {
            v1::ModelResult {
                model: model.name.clone(),
                experiment: experiment.to_string(),
                version: version.to_string(),
                score: lineup.goals.score(&summary.metrics),
                cost_per_1000_usd: summary.per_row.and_then(|it| it.cost).map(per_1000),
                latency: summary.latency.map(Into::into),
                ..Default::default()
            }
        };
        let mut models = vec![result(&job.model, run, own.version, own.summary.as_ref()?)];
        for (rival, model) in lineup.rivals.iter().zip(&job.alternatives) {
            let (gain, (low, high)) = (rival.gain.gain, rival.gain.interval.unzip());
            let (measured, verdict) =
                (&rival.measured, gain.map_or(0, |_| v1::Verdict::number(rival.gain.verdict)));
            let figures = result(model, measured.experiment, rival.version, &measured.summary);
            models.push(v1::ModelResult { gain, low, high, verdict, ..figures });
        }
        Some(Self {
            measure: lineup.goals.headline().0.to_string(),
            models,
            confidence: lineup.rivals.first()?.gain.confidence,
            tolerance: lineup.tolerance,
        })
    }
}
