//! A diff's third arm. It is an ordinary experiment, and a root, since the candidate's tree has
//! ended; so it is paid for once, and can be stopped and resumed.

use lathe_domain::{
    digest::Digest,
    gate::placebo,
    id::RunId,
    invalid::Invalid,
    ledger::Budget,
    model::call::Usage,
    run::Kind,
    text::clip,
    version::{Notes, Version},
};
use lathe_store::{Db, Run};
use lathe_workflows::{
    job::{Job, Start},
    workflow::{Machine, Workflow},
};
use uuid::Uuid;

use super::pair::Pair;
use crate::{
    api::ProjectApi,
    engine::{create::Submission, prepare::Prepared},
    error::Result,
};

pub struct Placebo {
    identity: Uuid,
    submission: Submission,
    version: Version,
}

impl Placebo {
    /// None unless the candidate's gate has one, and there is a change to blank out.
    pub fn of(pair: &Pair) -> Option<Self> {
        let Pair { baseline, candidate } = pair;
        candidate.job.gate.filter(|gate| gate.placebo)?;
        let prompt = placebo(&baseline.prompt, &candidate.prompt);
        // A candidate that adds no text is its own placebo.
        if prompt == placebo(&candidate.prompt, &candidate.prompt) {
            return None;
        }
        // A series of its own, lest it be listed among the prompt's versions.
        let name = format!("{} · placebo", clip(&candidate.job.name, 150));
        let judgment = candidate.experiment.scoring.judgment.clone();
        let version =
            Version::first(&name, prompt, judgment, Notes::default()).on(&candidate.job.model);
        let identity = Digest::of(&("placebo", candidate.run.id, version.content())).uuid();
        let start = Start::Version(version.id.to_string());
        let job =
            Job { name, start, gate: None, goals: Default::default(), ..candidate.job.clone() };
        let submission =
            Submission { kind: Kind::Experiment, job, given: None, fresh: false, request_id: None };
        Some(Self { identity, submission, version })
    }

    pub async fn run(&self, db: &mut Db) -> Result<Option<Run>> {
        self.submission.run(db, self.identity).await
    }
}

impl ProjectApi {
    pub async fn start_placebo(&self, baseline: &str, candidate: &str) -> Result<RunId> {
        let mut db = self.store.read().await?;
        let pair = Pair::load(&mut db, baseline, candidate).await?;
        let Some(Placebo { identity, mut submission, version }) = Placebo::of(&pair) else {
            let message =
                "there is no placebo to score: it takes gate.placebo = true, and new text";
            return Err(Invalid::new("candidate", message).into());
        };
        let used: Usage = db.tree(pair.candidate.root.id).await?.iter().map(|it| it.usage()).sum();
        drop(db);

        let Budget { max_cost, max_calls } = &mut submission.job.budget;
        *max_cost = max_cost.map(|cap| cap.saturating_sub(used.cost));
        *max_calls = max_calls.map(|cap| cap.saturating_sub(used.calls));
        let workflow = Workflow::Experiment(pair.candidate.experiment.twin(version.id).into());
        let machine = Machine::new(workflow, Vec::new());
        let prepared = Prepared { split: None, start: Some(version), machine };
        Ok(self.engine.create(&self.store, &submission, identity, Some(prepared)).await?.0)
    }
}
