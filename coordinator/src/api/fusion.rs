//! A fusion as clients see it.

use lathe_domain::run::State;
use lathe_proto::{v1, word::Word};
use lathe_store::{Db, Run};
use lathe_workflows::{
    fusion::{Capability, LABELS, Resolved, Seat, findings, names},
    workflow::{Fusion, fusion::Progress},
};

use crate::error::Result;

pub async fn view(db: &mut Db, run: &Run, fusion: &Fusion) -> Result<v1::Fusion> {
    let artifacts = db.artifacts(run.id).await?;
    let mut seats = Vec::new();
    for (fit, progress) in fusion.fits.iter().zip(&fusion.progress) {
        let seat = fit.allowance.seat;
        let (status, error) = match progress {
            Progress::Pending => ("pending", None),
            Progress::Running if run.state == State::Cancelled => ("aborted", None),
            Progress::Running if run.state == State::Running => ("running", None),
            Progress::Running => ("pending", None),
            Progress::Done => ("completed", None),
            Progress::Failed(cause) => ("failed", Some(cause.message.clone())),
            Progress::Aborted => ("aborted", None),
        };
        let (capability, draft) = match seat.is_slot() {
            true => (fusion.capability, db.artifact(run.id, &seat.output()).await?),
            false => (Capability::Reason, None),
        };
        let own = artifacts.iter().filter(|it| it.name.starts_with(seat.as_str()));
        let label = LABELS.iter().zip(&fusion.labelled).find(|(_, slot)| **slot == seat);
        seats.push(v1::Seat {
            name: seat.to_string(),
            model: fit.allowance.model.clone(),
            capability: v1::Capability::number(capability),
            status: status.into(),
            attempts: own.filter(|it| it.name.ends_with(names::PROMPT)).count() as u32,
            error,
            label: label.map(|(label, _)| label.to_string()),
            draft,
            allowed_input_tokens: fit.allowance.allowed_input,
            worst_input_tokens: fit.worst_input,
        });
    }
    let evaluation = db.artifact(run.id, &Seat::Evaluator.output()).await?.unwrap_or_default();
    Ok(v1::Fusion {
        answer: db.artifact(run.id, &Seat::Merger.output()).await?,
        profile: v1::Profile::number(fusion.profile),
        stage: fusion.stage.to_string(),
        degraded: fusion.is_degraded(),
        findings: findings(&evaluation).into_iter().map(finding).collect(),
        seats,
        failed_seat: fusion.culprit.map(|seat| seat.to_string()),
    })
}

fn finding(Resolved { finding_ids, finding }: Resolved) -> v1::Finding {
    v1::Finding {
        severity: finding.severity.to_string(),
        location: finding.location,
        summary: finding.summary,
        evidence: finding.evidence,
        impact: finding.impact,
        finding_ids,
    }
}
