//! Checking a job against its rows, dividing them, and making the first state of its workflow.

use lathe_domain::{
    invalid::Invalid,
    run::{Kind, State},
    version::Version,
};
use lathe_store::Db;
use lathe_workflows::{
    design::{
        Fields, RowCheck, provisional_judgment,
        survey::{Split, Survey},
    },
    job::{Job, Role, Start},
    start::{Inputs, fusion, written_version},
    workflow::{Machine, Workflow},
};

use crate::{
    engine::{
        rows::files,
        seen::{Seen, sample},
    },
    error::{Result, find_version, unique},
};

/// All that a new run is stored with.
pub struct Prepared {
    /// Absent if the run has no rows, or its split is stored.
    pub split: Option<Split>,
    pub start: Option<Version>,
    pub machine: Machine,
}

pub async fn prepare(db: &mut Db, kind: Kind, job: &Job, fresh: bool) -> Result<Prepared> {
    if kind == Kind::Fusion {
        return Ok(Prepared { split: None, start: None, machine: fusion(job)? });
    } else if job.fusion.as_ref().is_some_and(|it| it.input.is_some()) {
        return Err(Invalid::new("fusion.question", "only KIND_FUSION takes a question").into());
    }
    let files = files(db, job).await?;
    let start = starting_version(db, job).await.map_err(|error| error.about(job.start.field()))?;
    let fields = Fields::resolve(kind, job, &files, start.as_ref())?;
    let check = RowCheck::new(job, &fields, start.as_ref())?;

    let seen = match start.as_ref().filter(|_| kind.searches()) {
        Some(start) => Seen::by_version(db, start, &files, &fields).await?,
        None => None,
    };
    let grouper = sample(db, &files, &fields.likeness()).await?.into_grouper();
    let rows = files.iter().map(|(_, dataset)| dataset.rows).sum();
    let mut survey =
        Survey::new(&job.data, &fields, provisional_judgment(job, start.as_ref())?, grouper, rows);
    for (part, dataset) in &files {
        for page in db.dataset_pages(dataset.id, 0..dataset.rows).await? {
            let mut images = Vec::new();
            for (number, row) in db.dataset_rows(dataset.id, page).await? {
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
    let mut inputs =
        Inputs { kind, job, fields, split: &split, start, reuse: !fresh }.answering()?;
    if let Some(start) = &mut inputs.start {
        // A prompt that the job spells out may have been measured before, on another model.
        let stored = db.stored_version(start.id).await?;
        start.model = stored.map_or(start.model.take(), |stored| stored.model);
    }
    let (machine, start) = inputs.into_workflow()?;
    Ok(Prepared { split: Some(split), start, machine })
}

async fn starting_version(db: &mut Db, job: &Job) -> Result<Option<Version>> {
    Ok(Some(match &job.start {
        Start::Text { .. } | Start::Dataset => return Ok(written_version(job)),
        // By now a route has been pinned to its version.
        Start::Version(id) | Start::Route(id) => find_version(db, id).await?.version,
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
                Workflow::Experiment(it)
                    if theirs.model(Role::answering(it.alternative)).unadapted().behaviour()
                        != job.model.behaviour() =>
                {
                    "it ran on another model; give its version in prompt.version instead"
                }
                Workflow::Experiment(it) => return Ok(Some(db.version(it.version).await?)),
            };
            return Err(Invalid::new(job.start.field(), message).into());
        }
    }))
}
