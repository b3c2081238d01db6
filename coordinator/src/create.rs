//! From a job to its run: the one that it already has, or a new one.

use lathe_domain::{
    Timestamp,
    dataset::{
        Dataset,
        seen::Mark,
        split::Part,
        survey::{Split, Survey},
    },
    design::{Fields, Inputs, RowCheck, fusion, written_version},
    digest::Digest,
    id::RunId,
    invalid::Invalid,
    job::{Job, REVISION, Start},
    prompt::version::Version,
    run::{Kind, State},
    workflow::{Machine, Workflow},
};
use lathe_proto::{command_files, v1, word::Word};
use lathe_store::{Db, NewRun, Run};
use uuid::Uuid;

use crate::{
    Coordinator, adaptations,
    error::{Error, Result, unique},
    query::PAGE,
    seen::{Seen, sample},
    transition::Transition,
};

pub struct Submission {
    pub kind: Kind,
    pub job: Job,
    pub fresh: bool,
    pub request_id: Option<String>,
}

/// All that a new run is stored with.
pub struct Prepared {
    /// Absent if the run has no rows, or its split is stored.
    pub split: Option<Split>,
    pub start: Option<Version>,
    pub machine: Machine,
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
        Ok(Self { kind, job: job.unwrap_or_default().try_into()?, fresh, request_id: None })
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

impl Coordinator {
    /// Returns the run, and whether it is new.
    pub(crate) async fn submit(&self, mut submission: Submission) -> Result<(RunId, bool)> {
        let identity = self.pin(&mut self.store.read().await?, &mut submission).await?;
        self.create(&submission, identity, None).await
    }

    /// Pins what the job leaves open, and returns its identity.
    pub(crate) async fn pin(&self, db: &mut Db, submission: &mut Submission) -> Result<Uuid> {
        let (kind, job) = (submission.kind, &mut submission.job);
        self.outfit(db, kind, job).await?;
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

    /// Derived where it can be, so that a simulation names the same runs each time it is played.
    fn new_id(&self, submission: &Submission, now: Timestamp) -> RunId {
        let derived = |request| Digest::of(&(self.caller.project.to_string(), request, now)).uuid();
        RunId(submission.request_id.as_ref().map_or_else(Uuid::new_v4, derived))
    }

    /// Prepares the run if it is new, unless the caller has.
    pub(crate) async fn create(
        &self,
        submission: &Submission,
        identity: Uuid,
        mut prepared: Option<Prepared>,
    ) -> Result<(RunId, bool)> {
        let mut job = submission.job.clone();
        loop {
            let mut tx = self.store.begin().await?;
            tx.take_turn(&identity.to_string()).await?;
            let (root, new) = match (precedent(&mut tx, submission, identity).await?, prepared) {
                (Some(Precedent::Repeat(root)), _) => return Ok((root, false)),
                (Some(Precedent::SameJob(root)), _) => (root, None),
                (None, Some(prepared)) => {
                    (self.new_id(submission, tx.now().await?), Some(prepared))
                }
                // Reading every row takes too long to hold a lock for, so look again afterwards.
                (None, None) => {
                    drop(tx);
                    let db = &mut self.store.read().await?;
                    let new = prepare(db, submission).await?;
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
                && self.custody.is_driven(root)?
            {
                let message = "this job is running without that limit; stop it, and give it again";
                return Err(Invalid::new("budget", message).into());
            }
            let _keep = self.want(root)?;
            if let Some(Prepared { split, start, machine }) = &new {
                if let Some(split) = split {
                    tx.save_split(split, &job.data).await?;
                }
                if let Some(split) = split.as_ref().filter(|_| submission.kind.searches()) {
                    remember_search(&mut tx, root, job, split, start.as_ref()).await?;
                }
                if let Some(version) = start {
                    tx.freeze(version).await?;
                }
                tx.insert_run(NewRun { id: root, root, origin: None, name: &job.name, machine })
                    .await?;
            }
            let mut transition = Transition::begin(tx, root).await?;
            transition.tx.set_job(root, identity, job).await?;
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

pub async fn prepare(db: &mut Db, submission: &Submission) -> Result<Prepared> {
    let &Submission { kind, ref job, fresh, .. } = submission;
    if kind == Kind::Fusion {
        return Ok(Prepared { split: None, start: None, machine: fusion(job)? });
    } else if job.fusion.as_ref().is_some_and(|it| it.input.is_some()) {
        return Err(Invalid::new("fusion.question", "only KIND_FUSION takes a question").into());
    }
    let files = files(db, job).await?;
    let start = starting_version(db, job).await.map_err(|error| match error {
        Error::NotFound { .. } => Invalid::new(job.start.field(), error).into(),
        Error::Invalid(invalid) => Invalid::new(job.start.field(), invalid.message).into(),
        other => other,
    })?;
    let prompt = start.as_ref().map(|version| &version.prompt);
    let fields = Fields::resolve(kind, job, &files, prompt)?;
    let check = RowCheck::new(job, &fields, prompt)?;

    let seen = match start.as_ref().filter(|_| kind.searches()) {
        Some(start) => Seen::by_version(db, start, &files, &fields).await?,
        None => None,
    };
    let grouper = sample(db, &files, &fields.likeness()).await?.into_grouper();
    let rows = files.iter().map(|(_, dataset)| dataset.rows).sum();
    let mut survey = Survey::new(&job.data, &fields, grouper, rows);
    for (part, dataset) in &files {
        for after in (0..dataset.rows).step_by(PAGE as usize) {
            let mut images = Vec::new();
            for (number, row) in db.dataset_rows(dataset.id, after, PAGE).await? {
                images.extend(check.check(number, &row)?);
                survey.push(
                    *part,
                    number,
                    &row,
                    seen.as_ref().is_some_and(|seen| seen.holds(&row)),
                );
            }
            if let Some(id) = db.missing_images(&images).await?.pop() {
                let message = format!("there is no image {id}; upload it first");
                return Err(Invalid::new("dataset.images", message).into());
            }
        }
    }
    if kind.searches() {
        db.recall_parts(survey.members_mut()).await?;
    }
    let split = survey.finish(kind)?;
    let inputs = Inputs { kind, job, fields, split: &split, start, reuse: !fresh };
    let (machine, start) = inputs.into_workflow()?;
    Ok(Prepared { split: Some(split), start, machine })
}

pub async fn files(db: &mut Db, job: &Job) -> Result<Vec<(Part, Dataset)>> {
    let unnamed = || Invalid::new("dataset.id", "give the id of an uploaded dataset");
    let given = [
        (Part::Train, "dataset.id", Some(job.data.main.ok_or_else(unnamed)?)),
        (Part::Selection, "dataset.selection", job.data.selection),
        (Part::Test, "dataset.test", job.data.test),
    ];
    let mut files = Vec::new();
    for (part, field, id) in given {
        let Some(id) = id else { continue };
        let missing = || Invalid::new(field, format!("there is no dataset {id}; upload it first"));
        files.push((part, db.dataset(id).await?.ok_or_else(missing)?));
    }
    Ok(files)
}

async fn starting_version(db: &mut Db, job: &Job) -> Result<Option<Version>> {
    Ok(Some(match &job.start {
        Start::Text { .. } | Start::Dataset => return Ok(written_version(job)),
        Start::Version(id) => unique("version", id, db.find_versions(id).await?)?.version,
        Start::Series(name) => unique("prompt", name, Vec::from_iter(db.chosen(name).await?))?,
        Start::Experiment(id) => {
            let run = unique("experiment", id, db.find_runs(id).await?)?;
            let theirs = db.job(run.root).await?;
            let message = match db.machine(run.id).await?.workflow {
                Workflow::Optimization(_) => "this is an optimization; give one of its experiments",
                Workflow::Fusion(_) => "this is a fusion; give an experiment",
                Workflow::Comparison(_) | Workflow::External(_) => {
                    "this is a search; give one of its experiments"
                }
                _ if run.state != State::Completed => "it has not completed; resume it first",
                _ if theirs.data.main != job.data.main => {
                    "it ran on another dataset; give its version in prompt.version instead"
                }
                _ if theirs.model.unadapted().behaviour() != job.model.behaviour() => {
                    "it ran on another model; give its version in prompt.version instead"
                }
                Workflow::Experiment(it) => return Ok(Some(db.version(it.version).await?)),
            };
            return Err(Invalid::new(job.start.field(), message).into());
        }
    }))
}
