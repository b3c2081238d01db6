//! Two experiments compared, and the candidate put to its gates. It is worked out from the stored
//! cells whenever it is asked for.

mod pair;
mod placebo;

use lathe_domain::{
    gate::{
        Gate, Ruling, Trial,
        diff::{Arm, Diff, warn_of_ties},
        regression::detectable_loss,
        verdict,
    },
    invalid::Invalid,
    money::per_1000,
    run::State,
    scoring::cell::Record,
};
use lathe_proto::{v1, word::Word};

use self::{
    pair::{Pair, Side},
    placebo::Placebo,
};
use crate::{
    api::ProjectApi,
    engine::{rows::visit, seen::Seen},
    error::Result,
};

impl ProjectApi {
    pub async fn diff(&self, request: v1::DiffRunsRequest) -> Result<v1::Diff> {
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
        let (seen, mut seen_rows) = (Seen::by_arms(db, &experiments[..2]).await?, 0);
        let each = |record: Record| match &seen {
            Some(seen) if seen.holds(record.row) => seen_rows += 1,
            _ => diff.push(record),
        };
        visit(db, experiment.span, &experiments, true, each).await?;
        if let Some(drift) = diff.drift.finding(pair.asks_one_model()) {
            let message = format!(
                "{drift}, so a change of prompt is not all that lies between them. Measure the \
                 older of the two again, with --fresh"
            );
            return Err(Invalid::new("candidate", message).into());
        }
        if diff.rows + seen_rows == 0 {
            let message = "these experiments only record replies; give their jobs dataset.expected \
                           or a [[judge]], so that there are scores to compare";
            return Err(Invalid::new("candidate", message).into());
        }

        let arm = |index: usize| {
            let (side, missing) = (sides.get(index)?, &diff.arms[index].missing);
            let summary = side.experiment.summary.as_ref();
            Some(v1::Arm {
                experiment: side.run.id.to_string(),
                name: side.run.name.clone(),
                version: side.experiment.version.to_string(),
                score: diff.score(index),
                model: side.job.model.public_name().into(),
                cost_per_1000_usd: summary.and_then(|it| it.per_row?.cost).map(per_1000),
                latency: summary.and_then(|it| it.latency).map(Into::into),
                missing: missing.count,
                missing_rows: missing.first.clone(),
            })
        };
        let mut view = v1::Diff {
            baseline: arm(0),
            candidate: arm(1),
            placebo: arm(2),
            rows: diff.rows,
            seen_rows,
            warnings: caveat(candidate).into_iter().collect(),
            ..v1::Diff::default()
        };
        let is_awaited = |(side, arm): (&&Side, &Arm)| arm.missing.count > 0 && side.can_go_on();
        if sides.iter().zip(&diff.arms).take(2).any(is_awaited) {
            return Ok(view);
        }
        let looks = match db.machine(candidate.root.id).await?.workflow.looks() {
            Some(looks) => looks,
            // What a person writes by hand is taken to be tried once.
            None if seen.is_none() => 1,
            None => db.looks(experiment.span, diff.rows).await?,
        };
        // What a search chose for its cost is held to that search's terms.
        let usual = match job.search.minimize {
            Some(_) => Gate {
                weighs_cost_and_latency: true,
                threshold: -job.search.tolerance(),
                ..Gate::default()
            },
            None => Gate::default(),
        };
        let gate = job.gate.unwrap_or(usual).after(looks);
        let is_own_placebo = gate.placebo && placebo.is_none() && !pair.is_unchanged();
        let blanked = if is_own_placebo { &view.candidate } else { &view.placebo };
        let trial = Trial {
            placebo: blanked.as_ref().and_then(|arm| arm.score),
            is_unchanged: pair.is_unchanged(),
            is_seen: baseline.is_seen() || candidate.is_seen(),
            ..diff.trial()
        };
        let Some((lift, rulings)) = gate.rule(&trial) else {
            let ruling = Ruling::all_seen();
            let verdict = v1::GateVerdict::number(ruling.verdict);
            return Ok(v1::Diff { verdict, gates: vec![ruling.into()], ..view });
        };

        view.detectable_loss = Some(detectable_loss(&trial.scores));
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

fn caveat(candidate: &Side) -> Option<String> {
    (candidate.job.gate.is_some() && candidate.run.usage().reused > 0).then(|| {
        "The candidate reuses an earlier run's replies, so its gate may have been set with the \
         scores known."
            .into()
    })
}
