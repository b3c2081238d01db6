//! From a job to its run: the one that it already has, or a new one.

use lathe_domain::{
    Timestamp,
    digest::Digest,
    id::RunId,
    invalid::Invalid,
    run::{Kind, State},
    seen::Mark,
    version::Version,
};
use lathe_proto::{command_files, v1, word::Word};
use lathe_store::{Db, NewRun, Run, Store};
use lathe_workflows::{
    design::survey::Split,
    job::{Job, REVISION, Start},
};
use prost::Message;
use uuid::Uuid;

use super::{labelled, routes};
use crate::{
    engine::{
        Engine, adaptations,
        prepare::{Prepared, prepare},
        transition::Transition,
    },
    error::Result,
};

pub struct Submission {
    pub kind: Kind,
    pub job: Job,
    /// The same as its client wrote it, if one did.
    pub given: Option<Vec<u8>>,
    pub fresh: bool,
    pub request_id: Option<String>,
}

enum Precedent {
    /// This very request has been carried out before.
    Repeat(RunId),
    SameJob(RunId),
}

impl Submission {
    pub fn new(kind: i32, job: Option<v1::Job>, fresh: bool) -> Result<Self> {
        let kind = v1::Kind::read("kind", kind)?;
        let kind = kind.ok_or_else(|| Invalid::new("kind", "say which kind of run to start"))?;
        let job = job.unwrap_or_default();
        Ok(Self {
            kind,
            given: Some(job.encode_to_vec()),
            job: job.try_into()?,
            fresh,
            request_id: None,
        })
    }

    /// The run that it would go on with.
    pub async fn run(&self, db: &mut Db, identity: Uuid) -> Result<Option<Run>> {
        let files = self.job.files(self.kind);
        for id in db.runs_of(identity).await?.into_iter().filter(|_| !self.fresh) {
            let (run, theirs) = (db.run(id).await?, db.job(id).await?.files(self.kind));
            let is_over = match run.state {
                // A run may have stopped for want of a file that is here now.
                _ if theirs.iter().any(|(name, digest)| files.get(name) != Some(digest)) => {
                    continue;
                }
                State::Completed if theirs != files => continue,
                State::Completed => self.has_outgrown(db, &run).await?,
                State::Cancelled => true,
                State::Running | State::Stopped | State::Failed => false,
            };
            return Ok((!is_over).then_some(run));
        }
        Ok(None)
    }

    /// Whether the job would now start elsewhere than its completed run did, or be scored otherwise.
    async fn has_outgrown(&self, db: &mut Db, run: &Run) -> Result<bool> {
        if self.kind != Kind::Fusion && db.revision_of(run.id).await? < REVISION {
            return Ok(true);
        }
        let Start::Series(name) = &self.job.start else { return Ok(false) };
        let (chosen, workflow) = (db.chosen(name).await?, db.machine(run.id).await?.workflow);
        Ok(![workflow.baseline(), workflow.result()].contains(&chosen.map(|version| version.id)))
    }
}

impl Engine {
    /// Returns the run, and whether it is new.
    pub async fn submit(&self, store: &Store, mut submission: Submission) -> Result<(RunId, bool)> {
        let identity = self.pin(store, &mut submission).await?;
        self.create(store, &submission, identity, None).await
    }

    /// Pins what the job leaves open, and returns its identity.
    pub async fn pin(&self, store: &Store, submission: &mut Submission) -> Result<Uuid> {
        let (kind, job) = (submission.kind, &mut submission.job);
        labelled::add_labels(store, job).await?;
        let db = &mut store.read().await?;
        if let Start::Route(name) = &job.start {
            let route =
                routes::find(db, name).await.map_err(|error| error.about(job.start.field()))?.0;
            job.start = Start::Version(route.production.version.to_string());
        }
        self.resolve_job(db, kind, job).await?;
        // Another choice is another thing to measure. A search chooses its winner itself, and must
        // still be the same job afterwards.
        if let (Kind::Experiment, Start::Series(name)) = (kind, &job.start)
            && let Some(chosen) = db.chosen(name).await?
        {
            job.start = Start::Version(chosen.id.to_string());
        }
        for (command, directory, files) in job.commands_mut() {
            if files.is_empty() {
                *files = command_files::digests(command, directory);
            }
        }
        Ok(job.identity(kind))
    }

    /// Finds the job's run or makes one, and sets it running. Returns it, and whether it is new.
    ///
    /// Callers with the same job take turns, so two at once get one run. A repeated request changes
    /// nothing, and the same job resumes its run under the budget given now. A new run needs every
    /// row read and divided first, unless the caller has `prepared` that. This is too slow to do in
    /// turn, so the loop leaves its transaction, prepares, and looks again: another caller may have
    /// made the run meanwhile.
    pub async fn create(
        &self,
        store: &Store,
        submission: &Submission,
        identity: Uuid,
        mut prepared: Option<Prepared>,
    ) -> Result<(RunId, bool)> {
        let mut job = submission.job.clone();
        loop {
            let mut tx = store.begin().await?;
            tx.take_turn(&identity.to_string()).await?;
            let (root, new) = match (precedent(&mut tx, submission, identity).await?, prepared) {
                (Some(Precedent::Repeat(root)), _) => return Ok((root, false)),
                (Some(Precedent::SameJob(root)), _) => (root, None),
                (None, Some(prepared)) => {
                    (new_id(store, submission, tx.now().await?), Some(prepared))
                }
                // Reading every row takes too long to hold a lock for, so look again afterwards.
                (None, None) => {
                    drop(tx);
                    let db = &mut store.read().await?;
                    let new =
                        prepare(db, submission.kind, &submission.job, submission.fresh).await?;
                    if !submission.fresh {
                        adaptations::inherit(db, &mut job, new.start.as_ref()).await?;
                    }
                    prepared = Some(new);
                    continue;
                }
            };

            let job = &job;
            // Its workers would not know of the limit until their tasks had ended.
            if new.is_none()
                && job.budget.adds_to(tx.budget(root).await?.0)
                && tx.run(root).await?.state == State::Running
                && self.locks.is_driven(root)?
            {
                let message = "this job is running without that limit; stop it, and give it again";
                return Err(Invalid::new("budget", message).into());
            }
            let _lock = self.request_lock(root)?;
            if let Some(Prepared { split, start, machine }) = &new {
                if let Some(split) = split {
                    tx.save_split(split, &job.data).await?;
                }
                if let Some(version) = start {
                    tx.freeze(version).await?;
                }
                if let Some(split) = split.as_ref().filter(|_| submission.kind.searches()) {
                    remember_search(&mut tx, root, job, split, start.as_ref()).await?;
                }
                tx.insert_run(NewRun { id: root, root, origin: None, name: &job.name, machine })
                    .await?;
            }
            let mut transition = Transition::begin(tx, root).await?;
            transition.tx.set_job(root, identity, job).await?;
            if let Some(given) = &submission.given {
                transition.tx.set_given_job(root, given).await?;
            }
            if let Some(request) = &submission.request_id {
                transition.tx.remember_request(request, root).await?;
            }
            match transition.tx.run(root).await?.state {
                State::Running if new.is_some() => transition.start(root, &job.name).await?,
                State::Stopped | State::Failed => transition.resume().await?,
                State::Running | State::Completed | State::Cancelled => {}
            }
            transition.commit(self).await?;
            return Ok((root, new.is_some()));
        }
    }
}

/// Notes each row's part, and all that the search's versions will have seen.
async fn remember_search(
    tx: &mut Db,
    root: RunId,
    job: &Job,
    split: &Split,
    start: Option<&Version>,
) -> Result<()> {
    let own = [Mark::of_search(root)].into();
    tx.remember_parts(&split.members).await?;
    for record in &split.seen {
        tx.add_seen_rows(record, &job.data.datasets(), &own).await?;
    }
    Ok(tx.hand_down(&start.map(Version::marks).unwrap_or_default(), &own).await?)
}

async fn precedent(
    db: &mut Db,
    submission: &Submission,
    identity: Uuid,
) -> Result<Option<Precedent>> {
    if let Some(request) = &submission.request_id
        && let Some(root) = db.run_of_request(request).await?
    {
        return Ok(Some(Precedent::Repeat(root)));
    }
    Ok(submission.run(db, identity).await?.map(|run| Precedent::SameJob(run.id)))
}

/// A new run's id. It is derived where it can be, so that a simulation names the same runs each
/// time it is played.
fn new_id(store: &Store, submission: &Submission, now: Timestamp) -> RunId {
    let derived =
        |request| Digest::of(&(store.project().map(ToString::to_string), request, now)).uuid();
    RunId(submission.request_id.as_ref().map_or_else(Uuid::new_v4, derived))
}
