//! What is known of a version against the one that a route has in production.

use lathe_domain::{
    dataset::split::{Part, Span},
    id::{RunId, VersionId},
    route::{
        Lane, Route,
        trial::{Finding, Trial},
    },
};
use lathe_proto::{
    v1::{self, Verdict},
    word::Word,
};
use lathe_store::Db;
use lathe_workflows::workflow::Workflow;

use crate::{api::ProjectApi, engine::routes, error::Result};

impl ProjectApi {
    /// A finding on live requests comes first, then a search's test, and then two evaluations.
    pub(super) async fn precedent(
        &self,
        route: &Route,
        version: VersionId,
    ) -> Result<Option<v1::Precedent>> {
        let (mut db, production) = (self.store.read().await?, route.production.version);
        if version == production {
            return Ok(None);
        }
        let live = as_a_canary(&mut db, route, version).await?;
        if live.as_ref().is_some_and(|it| it.verdict() != Verdict::Inconclusive) {
            return Ok(live);
        }
        let [own, theirs] =
            [workflows(&mut db, version).await?, workflows(&mut db, production).await?];
        drop(db);
        if let Some(tested) = own
            .iter()
            .find_map(|(run, workflow)| in_a_search(*run, workflow, [production, version]))
        {
            return Ok(Some(tested));
        }
        for (candidate, span) in evaluations(&own, version) {
            let alike = evaluations(&theirs, production).find(|(_, other)| *other == span);
            let Some((baseline, _)) = alike else { continue };
            let request = v1::DiffRunsRequest {
                baseline: baseline.to_string(),
                candidate: candidate.to_string(),
                limit: 0,
            };
            // Two that cannot be compared tell nothing.
            let diff = Box::pin(self.diff(request)).await;
            if let Ok(v1::Diff { lift: Some(v1::Lift { mean, low, high, .. }), rows, .. }) = diff {
                let (source, run) = ("evaluations".into(), Some(candidate.to_string()));
                return Ok(Some(v1::Precedent {
                    source,
                    run,
                    verdict: verdict(low, high).into(),
                    rows,
                    gain: Some(mean),
                    low,
                    high,
                }));
            }
        }
        Ok(live)
    }
}

fn verdict(low: Option<f64>, high: Option<f64>) -> Verdict {
    match low.zip(high) {
        Some((low, _)) if low > 0.0 => Verdict::Improved,
        Some((_, high)) if high < 0.0 => Verdict::Worse,
        _ => Verdict::Inconclusive,
    }
}

async fn as_a_canary(
    db: &mut Db,
    route: &Route,
    version: VersionId,
) -> Result<Option<v1::Precedent>> {
    let mut trials = Vec::new();
    if route.canary.as_ref().is_some_and(|it| it.deployment.version == version) {
        trials.push(routes::find(db, &route.name).await?.1);
    }
    let ended = db
        .route_events(&route.name, None, 1_000)
        .await?
        .into_iter()
        .filter_map(|(_, event)| event.ended);
    trials.extend(
        ended
            .filter(|it| (it.canary, it.production) == (version, route.production.version))
            .map(|it| it.trial),
    );
    let view = |trial: &Trial| {
        let verdict = match trial.finding {
            Some(Finding::Better) => Verdict::Improved,
            Some(Finding::Worse) => Verdict::Worse,
            None => Verdict::Inconclusive,
        };
        let gain = trial
            .score(Lane::Canary)
            .zip(trial.score(Lane::Production))
            .map(|(new, old)| new - old);
        v1::Precedent {
            source: "canary".into(),
            verdict: verdict.into(),
            rows: trial.labels,
            gain,
            ..Default::default()
        }
    };
    Ok(trials
        .iter()
        .find(|it| it.finding.is_some())
        .or(trials.iter().find(|it| it.labels > 0))
        .map(view))
}

async fn workflows(db: &mut Db, version: VersionId) -> Result<Vec<(RunId, Workflow)>> {
    let mut found = Vec::new();
    for run in db.runs_naming(version).await? {
        found.push((run, db.machine(run).await?.workflow));
    }
    Ok(found)
}

/// Only for a best against its baseline. The other way round, the test's experiments are compared.
fn in_a_search(run: RunId, workflow: &Workflow, pair: [VersionId; 2]) -> Option<v1::Precedent> {
    let Workflow::Optimization(search) = workflow else { return None };
    let tested = [search.baseline.as_ref()?.version, search.best.as_ref()?.version];
    let gain = &search.test.as_ref().filter(|_| tested == pair)?.gain;
    let ((low, high), verdict) = (gain.interval.unzip(), Verdict::number(gain.verdict));
    Some(v1::Precedent {
        source: "search".into(),
        run: Some(run.to_string()),
        verdict,
        rows: gain.contrast.rows,
        gain: gain.gain,
        low,
        high,
    })
}

fn evaluations(
    workflows: &[(RunId, Workflow)],
    version: VersionId,
) -> impl Iterator<Item = (RunId, Span)> {
    workflows.iter().filter_map(move |(run, workflow)| match workflow {
        Workflow::Experiment(it)
            if it.version == version && matches!(it.span.part, Part::Test | Part::All) =>
        {
            Some((*run, it.span))
        }
        _ => None,
    })
}
