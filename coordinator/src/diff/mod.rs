//! Two experiments compared, and the candidate put to its gates. It is worked out from the stored
//! cells whenever it is asked for.

mod pair;
mod placebo;

use lathe_domain::{
    dataset::split::Part,
    gate::{
        Trial,
        diff::{Diff, warn_of_ties},
        verdict,
    },
    id::{DatasetId, RunId},
    invalid::Invalid,
    run::{Kind, State},
    workflow::Workflow,
};
use lathe_proto::{v1, word::Word};
use lathe_store::Db;

use self::{
    pair::{Pair, Side},
    placebo::Placebo,
};
use crate::{Coordinator, error::Result, query::visit};

impl Coordinator {
    pub(crate) async fn diff(&self, request: v1::DiffRunsRequest) -> Result<v1::Diff> {
        let db = &mut self.store.read().await?;
        let pair = Pair::load(db, &request.baseline, &request.candidate).await?;
        let (Pair { baseline, candidate }, placebo) = (&pair, Placebo::of(&pair));
        let mut third = None;
        if let Some(placebo) = &placebo
            && let Some(run) = placebo.run(db).await?
        {
            third = Some(Side::load(db, "placebo", &run.id.to_string()).await?);
        }

        let sides: Vec<_> = [baseline, candidate].into_iter().chain(&third).collect();
        let experiments: Vec<_> = sides.iter().map(|side| side.run.id).collect();
        let Side { prompt, experiment, job, .. } = candidate;
        let mut diff = Diff::new(prompt, &experiment.scoring, &job.judges, request.limit as usize);
        visit(db, experiment.span, &experiments, true, |record| diff.push(record)).await?;
        if diff.rows == 0 {
            let message = "these experiments only record replies; give their jobs dataset.expected \
                           or a [[judge]], so that there are scores to compare";
            return Err(Invalid::new("candidate", message).into());
        }

        let arm = |index: usize| {
            let (side, missing) = (sides.get(index)?, &diff.arms[index].missing);
            Some(v1::Arm {
                experiment: side.run.id.to_string(),
                name: side.run.name.clone(),
                version: side.experiment.version.to_string(),
                score: diff.score(index),
                missing: missing.count,
                missing_rows: missing.first.clone(),
            })
        };
        let mut view = v1::Diff {
            baseline: arm(0),
            candidate: arm(1),
            placebo: arm(2),
            rows: diff.rows,
            warnings: caveats(db, candidate).await?,
            ..v1::Diff::default()
        };
        let Some(trial) = diff.trial() else { return Ok(view) };
        let gate = job.gate.unwrap_or_default();
        let is_own_placebo = gate.placebo && placebo.is_none() && !pair.is_unchanged();
        let blanked = if is_own_placebo { &view.candidate } else { &view.placebo };
        let trial = Trial {
            placebo: blanked.as_ref().and_then(|arm| arm.score),
            is_unchanged: pair.is_unchanged(),
            is_seen: baseline.is_seen() || candidate.is_seen(),
            ..trial
        };
        let Some((lift, rulings)) = gate.rule(&trial) else { return Ok(view) };

        view.warnings.extend(warn_of_ties(lift.ties()));
        view.lift = Some(v1::Lift::new(&lift, gate.bootstrap().confidence));
        (view.fixed, view.broken) = (diff.fixed.count, diff.broken.count);
        view.fixed_rows = diff.fixed.first.into_iter().map(Into::into).collect();
        view.broken_rows = diff.broken.first.into_iter().map(Into::into).collect();
        if placebo.is_some() && trial.placebo.is_none() {
            view.needs_placebo = third.is_none_or(|it| it.run.state != State::Completed);
        } else {
            view.verdict = verdict(&rulings).map_or(0, v1::GateVerdict::number);
            view.gates = rulings.into_iter().map(Into::into).collect();
        }
        Ok(view)
    }
}

/// What makes a verdict less sure than its figures say.
async fn caveats(db: &mut Db, candidate: &Side) -> Result<Vec<String>> {
    let mut caveats = Vec::new();
    if candidate.job.gate.is_some() && candidate.run.usage().reused > 0 {
        caveats.push(
            "The candidate reuses an earlier run's replies, so its gate may have been set with \
             the scores known."
                .into(),
        );
    }
    if candidate.root.kind == Kind::Experiment
        && let Some(dataset) = candidate.job.data.main
        && let Some(search) = search_that_saw(db, dataset).await?
    {
        caveats.push(format!(
            "The search {search} has seen some of these rows. If the candidate comes from it, the \
             lift is optimistic: diff that search alone, which goes by its test."
        ));
    }
    if let Workflow::Optimization(search) = db.machine(candidate.root.id).await?.workflow
        && let Some(looks @ 2..) = search.test.map(|test| test.looks)
        && candidate.experiment.span.part == Part::Test
    {
        caveats.push(format!(
            "These test rows have judged {looks} searches, so the interval is optimistic."
        ));
    }
    Ok(caveats)
}

/// A file that a search only tested on has taught it nothing.
async fn search_that_saw(db: &mut Db, dataset: DatasetId) -> Result<Option<RunId>> {
    for search in db.searches_over(dataset).await? {
        let data = db.job(search).await?.data;
        if [data.main, data.selection].contains(&Some(dataset)) {
            return Ok(Some(search));
        }
    }
    Ok(None)
}
